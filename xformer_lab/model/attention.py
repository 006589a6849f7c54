"""Attention functions: from queries, keys and values to each head's output."""

import math

import torch
from torch import Tensor, nn

from xformer_lab.errors import require
from xformer_lab.model.basics import Dropout
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.scope import Scope

# On a CPU, plain batched products beat the fused kernel. Beyond this many keys, its memory wins.
_SHORT = 256
_VECTOR = 16  # floats in a CPU's widest register


def softmax(scores: Tensor) -> Tensor:
    """Over the last axis. On a CPU it is ten times slower on rows that fill no register."""
    keys = scores.size(-1)
    if not scores.is_cpu or keys >= _VECTOR:
        return scores.softmax(dim=-1)
    return nn.functional.pad(scores, (0, _VECTOR - keys), value=-torch.inf).softmax(-1)[..., :keys]


class Attention(nn.Module):
    """softmax(scores(Q, K) + mask) V. A subclass overrides `scores`, `weights` or `forward`."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.dropout = Dropout(config.attention_dropout)

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        """[B, H, T, K], [B, H, S, K] -> [B, H, T, S]"""
        raise NotImplementedError

    def weights(self, q: Tensor, k: Tensor, scope: Scope) -> Tensor:
        return softmax(self.scores(q, k) + scope.mask)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, scope: Scope) -> Tensor:
        """... and [B, H, S, V] -> [B, H, T, V]"""
        return self.dropout(self.weights(q, k, scope)) @ v


class ScaledDot(Attention):
    """Q K^T / sqrt(d_k), or times another `scale`."""

    def __init__(self, config: ModelConfig, scale: float | None = None) -> None:
        super().__init__(config)
        self.scale = config.key_width**-0.5 if scale is None else scale

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        return q @ k.contiguous().mT * self.scale

    def forward(self, q: Tensor, k: Tensor, v: Tensor, scope: Scope) -> Tensor:
        # The fused kernel would pass over what a subclass changes.
        mine = type(self).scores is ScaledDot.scores and type(self).weights is Attention.weights
        if not mine or q.is_meta or (q.is_cpu and scope.keys <= _SHORT):
            return super().forward(q, k, v, scope)
        mask = scope.mask.to(q.dtype).contiguous()
        dropout = self.dropout.p if self.training else 0.0
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout, scale=self.scale)


class Dot(ScaledDot):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, scale=1.0)


class Additive(Attention):
    """Bahdanau et al. 2015: w^T tanh(q + k), with a w for each head."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.w = nn.Parameter(torch.randn(config.heads, config.key_width) * config.key_width**-0.5)

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        hidden = (q[:, :, :, None] + k[:, :, None]).tanh_()  # [B, H, T, S, K]
        return (hidden.flatten(2, 3) @ self.w[:, :, None]).view(hidden.shape[:-1])


class Cosine(Attention):
    """cos(q, k) times a learned factor for each head, which starts at sqrt(d_k)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        start = math.log(config.key_width) / 2
        self.log_scale = nn.Parameter(torch.full((config.heads, 1, 1), start))

    def scores(self, q: Tensor, k: Tensor) -> Tensor:
        q, k = (nn.functional.normalize(x, dim=-1) for x in (q, k))
        return q @ k.mT * self.log_scale.exp()


class Window(ScaledDot):
    """Self-attention to tokens at most `radius` away. Cross-attention sees the whole source."""

    def __init__(self, config: ModelConfig, radius: int = 4) -> None:
        super().__init__(config)
        require(radius > 0, f"window needs a radius above 0, not {radius}.")
        self.radius = radius

    def _near(self, scores: Tensor, queries: Tensor, keys: Tensor, scope: Scope) -> Tensor:
        outside = ((keys - queries).abs() > self.radius) | (keys < 0) | (keys >= scope.keys)
        mask = scope.mask_between(queries, keys.clamp(0, scope.keys - 1))
        # A padding token may see only padding, and a row of -inf would give NaN.
        mask = mask.masked_fill(outside, -torch.inf).clamp(min=-1e30)
        return softmax(scores + mask)

    def weights(self, q: Tensor, k: Tensor, scope: Scope) -> Tensor:
        if scope.cross:
            return super().weights(q, k, scope)
        keys = torch.arange(scope.keys, device=q.device)
        return self._near(self.scores(q, k), keys[scope.start :, None], keys[None], scope)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, scope: Scope) -> Tensor:
        block = max(self.radius, 16)
        span = block + 2 * self.radius
        if scope.cross or scope.start or scope.keys <= span:
            return super().forward(q, k, v, scope)
        # Each block of queries meets only the span of keys around it: the cost is linear in T.
        queries = torch.arange(-(-scope.keys // block) * block, device=q.device).view(-1, block)
        keys = queries[:, :1] - self.radius + torch.arange(span, device=q.device)
        q, k, v = (
            x.index_select(2, at.clamp(0, scope.keys - 1).flatten()).unflatten(2, at.shape)
            for x, at in ((q, queries), (k, keys), (v, keys))
        )
        weights = self._near(self.scores(q, k), queries[:, :, None], keys[:, None], scope)
        return (self.dropout(weights) @ v).flatten(2, 3)[:, :, : scope.keys]
