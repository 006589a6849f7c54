"""The paper's model as the peers build it, with dropout in the paper's places alone."""

from typing import Any

import torch
from torch import Tensor, nn

PAD, BOS, EOS = 0, 2, 3


def sinusoids(width: int, length: int = 512) -> Tensor:
    angles = torch.arange(length)[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class Stock(nn.Module):
    """torch.nn.Transformer"""

    def __init__(self, size: dict[str, Any]) -> None:
        super().__init__()
        width, layers = size["d_model"], size["layers"]
        self.core = nn.Transformer(
            width, size["heads"], layers, layers, size["d_ff"], 0.1, batch_first=True
        )
        self.core.encoder.norm = self.core.decoder.norm = None
        for module in self.core.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
            elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                module.dropout = nn.Identity()
        self.table = nn.Parameter(torch.randn(size["vocab_size"], width) * width**-0.5)
        self.register_buffer("positions", sinusoids(width))
        self.dropout = nn.Dropout(0.1)

    def embed(self, ids: Tensor) -> Tensor:
        x = nn.functional.embedding(ids, self.table) * self.table.size(1) ** 0.5
        return self.dropout(x + self.positions[: ids.size(1)])

    def forward(self, src: Tensor, tgt: Tensor) -> Tensor:
        future = self.core.generate_square_subsequent_mask(tgt.size(1), tgt.device)
        states = self.core(
            self.embed(src),
            self.embed(tgt),
            tgt_mask=future,
            tgt_is_causal=True,
            src_key_padding_mask=src == PAD,
            memory_key_padding_mask=src == PAD,
        )
        return states @ self.table.T


class Marian(nn.Module):
    def __init__(self, size: dict[str, Any]) -> None:
        from transformers import MarianConfig, MarianMTModel

        super().__init__()
        stack = {
            "layers": size["layers"],
            "attention_heads": size["heads"],
            "ffn_dim": size["d_ff"],
        }
        config = MarianConfig(
            vocab_size=size["vocab_size"],
            d_model=size["d_model"],
            activation_function="relu",
            scale_embedding=True,
            max_position_embeddings=512,
            pad_token_id=PAD,
            decoder_start_token_id=BOS,
            eos_token_id=EOS,
            forced_eos_token_id=EOS,
            **{f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in stack.items()},
        )
        self.core = MarianMTModel(config)

    def forward(self, src: Tensor, tgt: Tensor) -> Tensor:
        return self.core(src, src != PAD, tgt, use_cache=False).logits
