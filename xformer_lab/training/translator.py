"""A trained run as a function from sentences to sentences."""

import numpy as np
import torch

from xformer_lab.data.batching import evaluation_groups, padded
from xformer_lab.data.tasks import encode
from xformer_lab.decoding.beam import beam_search
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.errors import UserError
from xformer_lab.runs.folder import RunFolder
from xformer_lab.training.hardware import default_device
from xformer_lab.training.weights import averaged, model_of, tokenizer_of, trained_checkpoint


class Translator:
    def __init__(self, folder: RunFolder, decode: DecodeConfig | None = None) -> None:
        self.decode = decode or DecodeConfig(**folder.config()["decode"])
        checkpoint = averaged(trained_checkpoint(folder), self.decode.average)
        self.device = default_device()
        self.model, tokenizer = model_of(checkpoint).to(self.device), tokenizer_of(checkpoint)
        if tokenizer is None or len(self.model.config.stacks) < 2:
            raise UserError(f"{folder.path} holds no translation model.")
        self.tokenizer = tokenizer

    @torch.inference_mode()
    def __call__(self, sentences: list[str], first: int = 1) -> list[str]:
        """`first` is the number that a message gives the first sentence."""
        if not sentences:
            return []
        encoded = encode(self.tokenizer, sentences, "the input", first)
        lengths = np.diff(encoded.offsets)
        longest = int(lengths.argmax())
        self.model.encoder.positions.require_room(lengths[longest], f"Line {first + longest}")
        outputs: dict[int, list[int]] = {}
        for rows in evaluation_groups(lengths, self.device):
            src = padded(encoded, rows)[0].to(self.device)
            outputs.update(
                zip(rows.tolist(), beam_search(self.model, src, self.decode), strict=True)
            )
        return self.tokenizer.decode([outputs[row] for row in range(len(sentences))])
