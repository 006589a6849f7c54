"""decode.py CHECKPOINT PEER PRECISION DEVICE EXTRA_LENGTH < source

Beam-4 search with the weights of one of our checkpoints. Prints the seconds and the outputs.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable

import models
import sentencepiece
import torch

path, peer, precision, device, extra = sys.argv[1:]
checkpoint = torch.load(path, weights_only=True)
size = checkpoint["hyper_parameters"]
weights = {name.removeprefix("model."): x for name, x in checkpoint["state_dict"].items()}
tokenizer = sentencepiece.SentencePieceProcessor(model_proto=checkpoint["tokenizer"])

Search = Callable[[list[list[int]]], list[list[int]]]


def affine(*names: str) -> tuple[torch.Tensor, torch.Tensor]:
    """The weight and bias of these of our modules, stacked. Our keys have no bias."""
    matrices = [weights[f"{name}.weight"] for name in names]
    biases = [
        weights.get(f"{name}.bias", torch.zeros(len(matrix)))
        for name, matrix in zip(names, matrices, strict=True)
    ]
    return torch.cat(matrices), torch.cat(biases)


def ctranslate2_search() -> Search:
    import ctranslate2

    spec = ctranslate2.specs.TransformerSpec.from_config(
        size["layers"], size["heads"], pre_norm=False
    )
    spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = weights["output"]
    spec.decoder.projection.weight = weights["output"]
    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = models.sinusoids(size["d_model"])
        for depth, layer in enumerate(stack.layer):
            own, ffn = layer.self_attention, layer.ffn
            linear = {"mixer.heads.query mixer.heads.key mixer.heads.value": own.linear[0]}
            linear |= {"mixer.heads.output": own.linear[1]}
            linear |= {"ffn.inner": ffn.linear_0, "ffn.outer": ffn.linear_1}
            norms = {"mixer": own, "ffn": ffn}
            if side == "decoder":
                ours = ("cross.heads.query", "cross.heads.key cross.heads.value")
                linear |= zip((*ours, "cross.heads.output"), layer.attention.linear, strict=True)
                norms["cross"] = layer.attention
            at = f"{side}.layers.{depth}"
            for names, part in linear.items():
                part.weight, part.bias = affine(*(f"{at}.{name}" for name in names.split()))
            for name, part in norms.items():
                part.layer_norm.gamma, part.layer_norm.beta = affine(
                    f"{at}.around_{name}.norm_after"
                )
    pieces = [tokenizer.id_to_piece(i) for i in range(len(tokenizer))]
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.validate()
    spec.optimize()
    with tempfile.TemporaryDirectory() as folder:
        spec.save(folder)
        translator = ctranslate2.Translator(
            folder, device, compute_type=precision, intra_threads=len(os.sched_getaffinity(0))
        )

    def search(batch: list[list[int]]) -> list[list[int]]:
        found = translator.translate_batch(
            [[pieces[i] for i in ids] for ids in batch],
            beam_size=4,
            length_penalty=0.6,
            max_decoding_length=len(batch[-1]) + int(extra),
        )
        return [tokenizer.piece_to_id(one.hypotheses[0]) for one in found]

    return search


def generate_search() -> Search:
    model = models.Marian(size).core
    renamed = {"fc1": "ffn.inner", "fc2": "ffn.outer", "final_layer_norm": "around_ffn.norm_after"}
    for theirs, ours in (("self_attn", "mixer"), ("encoder_attn", "cross")):
        renamed[f"{theirs}_layer_norm"] = f"around_{ours}.norm_after"
        for short, long in (("q", "query"), ("k", "key"), ("v", "value"), ("out", "output")):
            renamed[f"{theirs}.{short}_proj"] = f"{ours}.heads.{long}"
    model.model.shared.weight.data = weights["output"]
    for side in ("encoder", "decoder"):
        stack = getattr(model.model, side)
        stack.embed_positions.weight.data = models.sinusoids(size["d_model"])
        for depth, layer in enumerate(stack.layers):
            for name, part in layer.named_modules():
                if name in renamed:
                    part.weight.data, part.bias.data = affine(
                        f"{side}.layers.{depth}.{renamed[name]}"
                    )
    model.to(device, getattr(torch, precision)).eval()

    def search(batch: list[list[int]]) -> list[list[int]]:
        src = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, batch)), True).to(device)
        return model.generate(
            src,
            attention_mask=src != models.PAD,
            num_beams=4,
            length_penalty=0.6,
            max_new_tokens=src.size(1) + int(extra),
        ).tolist()

    return search


def translate(search: Search, lines: list[str]) -> list[str]:
    """Sorted by length, in batches of at most 4,096 tokens (8,192 on a GPU), like ours."""
    sources = [[*ids, models.EOS] for ids in tokenizer.encode(lines)]
    batches: list[list[int]] = [[]]
    for row in sorted(range(len(lines)), key=lambda row: len(sources[row])):
        if (len(batches[-1]) + 1) * len(sources[row]) > (4096 if device == "cpu" else 8192):
            batches.append([])
        batches[-1].append(row)
    outputs = {}
    for rows in batches:
        outputs.update(zip(rows, search([sources[row] for row in rows]), strict=True))
    return [tokenizer.decode(outputs[row]) for row in range(len(lines))]


lines = sys.stdin.read().split("\n")[:-1]
search = ctranslate2_search() if peer == "CTranslate2" else generate_search()
translate(search, lines[:1])
start = time.perf_counter()
outputs = translate(search, lines)
print(json.dumps([time.perf_counter() - start, outputs]))
