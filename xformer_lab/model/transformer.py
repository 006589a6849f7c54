"""The Transformer of Vaswani et al. 2017, with every part a switch."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn

from xformer_lab.errors import require
from xformer_lab.model.basics import Dropout, Linear, draw_seed, linear, product_dtype, seeded
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.mixers import Convolutional, CrossAttention, Recurrent
from xformer_lab.model.parts import build
from xformer_lab.model.positions import Alibi, Positions, Relative, Rotary
from xformer_lab.model.scope import Cache, Scope, Source
from xformer_lab.symbols import PAD


class Sublayer(nn.Module):
    """LayerNorm(x + Dropout(branch(x))), and what the switches make of it."""

    def __init__(self, config: ModelConfig, around: Literal["attention", "ffn"]) -> None:
        super().__init__()
        self.skip, self.scale = config.has_skip(around), config.branch_scale
        self.norm_before = build("normalizer", config) if config.norm == "pre" else None
        self.dropout = Dropout(config.dropout)
        self.norm_after = build("normalizer", config) if config.norm == "post" else None

    def forward(self, x: Tensor, branch: Callable[[Tensor], Tensor]) -> Tensor:
        y = self.dropout(branch(x if self.norm_before is None else self.norm_before(x)))
        y = torch.add(x, y, alpha=self.scale) if self.skip else y * self.scale
        return y if self.norm_after is None else self.norm_after(y)


class Layer(nn.Module):
    def __init__(self, config: ModelConfig, causal: bool, reads_source: bool) -> None:
        super().__init__()
        self.mixer = build("mixer", config, causal)
        self.around_mixer = Sublayer(config, "attention")
        self.cross = CrossAttention(config) if reads_source else None
        if self.cross is not None:
            self.around_cross = Sublayer(config, "attention")
        self.ffn = None if config.ffn == "none" else build("ffn", config)
        if self.ffn is not None:
            self.around_ffn = Sublayer(config, "ffn")

    def forward(
        self, x: Tensor, scope: Scope, source: Source | None = None, cache: Cache | None = None
    ) -> Tensor:
        if cache is None:
            x = self.around_mixer(x, lambda y: self.mixer(y, scope))
        else:
            x = self.around_mixer(x, lambda y: self.mixer.step(y, scope, cache.states[self]))
        if self.cross is not None:
            x = self.around_cross(x, partial(self.cross, source=source))
        return x if self.ffn is None else self.around_ffn(x, self.ffn)


class Stack(nn.Module):
    """The encoder or the decoder: from embeddings to final states, both [B, T, D]."""

    def __init__(self, whole: ModelConfig, name: str) -> None:
        super().__init__()
        config = whole.of_stack(name)
        self.causal = name == "decoder"
        self.layers = nn.ModuleList()
        with seeded(name):
            self.positions: Positions = build("positions", config)
            for depth in range(config.layers):
                with seeded(depth):
                    reads_source = self.causal and "encoder" in whole.stacks
                    self.layers.append(Layer(config, self.causal, reads_source))
            self.final_norm = build("normalizer", config) if config.norm == "pre" else None
        self.token_dropout, self.dropout = config.token_dropout, Dropout(config.dropout)
        require(
            not isinstance(self.positions, Rotary | Alibi | Relative)
            or not isinstance(self.layers[0].mixer, Recurrent | Convolutional),
            f"model.positions={config.positions} acts inside self-attention, "
            f"and model.mixer={config.mixer} has none.",
        )

    def forward(
        self,
        x: Tensor,
        padding: Tensor | None = None,
        source: Source | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        start = 0 if cache is None else cache.length
        length = start + x.size(1)
        self.positions.require_room(length)
        scope = Scope(x.size(1), length, x.device, padding, self.causal, start, self.positions)
        if self.training and self.token_dropout:  # the rest keep their size
            x = x * (torch.rand(*x.shape[:2], 1, device=x.device) >= self.token_dropout)
        x = self.dropout(self.positions.embed(x, scope.query_positions))
        for layer in self.layers:
            x = layer(x, scope, source, cache)
        if cache is not None:
            cache.length = length
        return x if self.final_norm is None else self.final_norm(x)


class Transformer(nn.Module):
    """Token ids are padded on the right with PAD."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.scale = config.d_model**0.5 if config.scale_embeddings else 1.0
        with seeded(draw_seed()):
            # The softmax's matrix, and while they are tied both embeddings too.
            self.output = self._table("output", config.classes or config.vocab_size)
            self.inputs = nn.ParameterDict()
            if config.features is not None:
                self.input_map = nn.Sequential(
                    Linear("features", config.features, config.d_model),
                    nn.ReLU(),
                    Linear("input", config.d_model, config.d_model),
                )
            elif config.classes is not None or not config.tie_embeddings:
                self.inputs.update({s: self._table(s, config.vocab_size) for s in config.stacks})
            if "encoder" in config.stacks:
                self.encoder = Stack(config, "encoder")
            if "decoder" in config.stacks:
                self.decoder = Stack(config, "decoder")

    def _table(self, name: str, rows: int) -> nn.Parameter:
        with seeded(f"{name} table"):
            return nn.Parameter(torch.randn(rows, self.config.d_model) * self.config.d_model**-0.5)

    def embed(self, tokens: Tensor, stack: str) -> Tensor:
        if self.config.features is not None:
            return self.input_map(tokens)
        return nn.functional.embedding(tokens, self.inputs.get(stack, self.output)) * self.scale

    def encode(self, src: Tensor) -> Source:
        """`src` holds ids [B, S], or features [B, S, F] with no padding."""
        padding = None if src.is_floating_point() else src == PAD
        return Source(self.encoder(self.embed(src, "encoder"), padding), padding)

    def decode(self, tgt: Tensor, source: Source | None, cache: Cache | None = None) -> Tensor:
        """With a `cache`, `tgt` is the one token [B, 1] that follows those in it."""
        return self.decoder(self.embed(tgt, "decoder"), source=source, cache=cache)

    def forward(self, src: Tensor | None, tgt: Tensor | None) -> Tensor:
        """The last stack's states [B, T, D]. An input is None where its stack is missing."""
        if src is None:
            assert tgt is not None
            return self.decode(tgt, None)
        source = self.encode(src)
        if tgt is None:
            return source.states
        # Cast once here, not once in every layer.
        source.states = source.states.to(product_dtype(source.states))
        return self.decode(tgt, source)

    def logits(self, states: Tensor) -> Tensor:
        return linear(states, self.output)
