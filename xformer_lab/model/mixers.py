"""The sublayers that move information between tokens."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from xformer_lab.errors import require
from xformer_lab.model.basics import Linear, product_dtype, seeded
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.parts import build
from xformer_lab.model.scope import Scope, Source, State, extend


class Mixer(nn.Module):
    """Stands in self-attention's place. It must honour `scope.causal` and `scope.padding`."""

    def __init__(self, config: ModelConfig, causal: bool) -> None:
        super().__init__()

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        """[B, T, D] -> [B, T, D]"""
        raise NotImplementedError

    def step(self, x: Tensor, scope: Scope, state: State) -> Tensor:
        """Decode one more token [B, 1, D]. This default runs the whole prefix again."""
        prefix = extend(state, "inputs", x)
        return self(prefix, replace(scope, queries=scope.keys, start=0))[:, -1:]


class MultiHead(nn.Module):
    """Concat(head_1, ..., head_h) W^O, where head_i = Attention(Q W_i^Q, K W_i^K, V W_i^V)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        keys, values = config.heads * config.key_width, config.heads * config.value_width
        # The gain is that of one Glorot matrix for all three. A key's bias would shift every score
        # of a row alike, which the softmax undoes, so there is none.
        self.query = Linear("query", config.d_model, keys, gain=0.5**0.5)
        self.key = Linear("key", config.d_model, keys, bias=False, gain=0.5**0.5)
        self.value = Linear("value", config.d_model, values, gain=0.5**0.5)
        self.output = Linear("output", values, config.d_model, gain=config.output_gain)
        self.attention = build("attention", config)

    def split(self, x: Tensor) -> Tensor:
        """[B, T, H * width] -> [B, H, T, width]"""
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def keys_and_values(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.split(self.key(x)), self.split(self.value(x))

    def forward(self, q: Tensor, k: Tensor, v: Tensor, scope: Scope) -> Tensor:
        return self.output(self.attention(q, k, v, scope).transpose(1, 2).flatten(2))


class SelfAttention(Mixer):
    def __init__(self, config: ModelConfig, causal: bool) -> None:
        super().__init__(config, causal)
        self.heads = MultiHead(config)

    def _project(self, x: Tensor, scope: Scope) -> tuple[Tensor, Tensor, Tensor]:
        x = x.to(product_dtype(x))  # once, not once for each projection
        q, (k, v) = self.heads.split(self.heads.query(x)), self.heads.keys_and_values(x)
        at = scope.query_positions
        return scope.positions.rotate(q, at), scope.positions.rotate(k, at), v

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        return self.heads(*self._project(x, scope), scope)

    def step(self, x: Tensor, scope: Scope, state: State) -> Tensor:
        if type(self).forward is not SelfAttention.forward:
            return super().step(x, scope, state)
        q, k, v = self._project(x, scope)
        return self.heads(q, extend(state, "keys", k), extend(state, "values", v), scope)


class CrossAttention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        with seeded("cross"):
            self.heads = MultiHead(config)

    def forward(self, x: Tensor, source: Source) -> Tensor:
        if self not in source.projected:
            k, v = self.heads.keys_and_values(source.states)
            source.projected[self] = k.contiguous(), v.contiguous()
        # A sentence's hypotheses stand in adjacent rows, and share its keys as one row of queries.
        q = self.heads.split(self.heads.query(x.reshape(len(source.states), -1, x.size(-1))))
        return self.heads(q, *source.projected[self], source.scope).view(x.shape)


class Recurrent(Mixer):
    """A GRU. Where the future is visible, a second one reads backwards, each at half the width."""

    def __init__(self, config: ModelConfig, causal: bool) -> None:
        super().__init__(config, causal)
        width = config.d_model if causal else -(-config.d_model // 2)
        self.forwards = nn.GRU(config.d_model, width, batch_first=True)
        self.backwards = None if causal else nn.GRU(config.d_model, width, batch_first=True)
        self.output = Linear(
            "output", width if causal else 2 * width, config.d_model, gain=config.output_gain
        )

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        y = self.forwards(x)[0]
        if self.backwards is not None:
            # Mirror each sentence within its own length, so that its padding is still read last.
            pads = 0 if scope.padding is None else scope.padding.sum(dim=1, keepdim=True)
            mirror = ((scope.keys - 1 - pads - scope.query_positions) % scope.keys)[..., None]
            mirror = mirror.expand(len(x), -1, 1)
            back = self.backwards(x.take_along_dim(mirror, dim=1))[0]
            y = torch.cat([y, back.take_along_dim(mirror, dim=1)], dim=-1)
        return self.output(y)

    def step(self, x: Tensor, scope: Scope, state: State) -> Tensor:
        before = state["hidden"].transpose(0, 1).contiguous() if state else None
        state["hidden"] = self.forwards(x, before)[0]
        return self.output(state["hidden"])


class Convolutional(Mixer):
    """Gehring et al. 2017: a convolution over `kernel` tokens, and a gated linear unit."""

    def __init__(self, config: ModelConfig, causal: bool, kernel: int = 3) -> None:
        super().__init__(config, causal)
        require(kernel > 0, f"convolutional needs a kernel above 0, not {kernel}.")
        self.kernel = kernel
        self.before = kernel - 1 if causal else (kernel - 1) // 2
        self.taps = Linear(
            "taps", config.d_model * kernel, 2 * config.d_model, gain=config.output_gain
        )

    def _convolve(self, padded: Tensor) -> Tensor:
        return nn.functional.glu(self.taps(padded.unfold(1, self.kernel, 1).flatten(2)))

    def forward(self, x: Tensor, scope: Scope) -> Tensor:
        if scope.padding is not None:
            x = x.masked_fill(scope.padding[..., None], 0)
        after = self.kernel - 1 - self.before
        return self._convolve(nn.functional.pad(x, (0, 0, self.before, after)))

    def step(self, x: Tensor, scope: Scope, state: State) -> Tensor:
        state.setdefault("inputs", x.new_zeros(len(x), self.before, x.size(-1)))
        window = extend(state, "inputs", x)
        state["inputs"] = window[:, 1:]
        return self._convolve(window)
