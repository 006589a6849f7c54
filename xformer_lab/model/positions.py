"""How a model learns where a token stands. Each stack has one of these."""

import math

import torch
from torch import Tensor, nn

from xformer_lab.errors import require
from xformer_lab.model.config import ModelConfig


class Positions(nn.Module):
    """No positions at all. A subclass overrides one or more of the three ways to add them."""

    limit: int | None = None  # the most positions that it can tell apart

    def __init__(self, config: ModelConfig | None = None) -> None:
        super().__init__()

    def embed(self, x: Tensor, positions: Tensor) -> Tensor:
        """Mark the embeddings [B, T, D] with their positions [T]."""
        return x

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        """Mark self-attention's queries or keys [B, H, T, K] with their positions [T]."""
        return x

    def bias(self, offsets: Tensor) -> Tensor | None:
        """What to add to self-attention's scores, [H, ...], for key minus query positions [...]."""
        return None

    def require_room(self, length: int, what: str = "A sentence") -> None:
        require(
            self.limit is None or length <= self.limit,
            f"{what} has {length} tokens, and the position table has {self.limit} rows. "
            "Train with a larger model.positions.init_args.length.",
        )


def _angles(positions: Tensor, width: int, base: float, like: Tensor) -> Tensor:
    """pos / base^(2i / width), [T, ceil(width / 2)], in at least single precision."""
    dtype = torch.promote_types(like.dtype, torch.float32)
    exponents = torch.arange(0, width, 2, dtype=dtype, device=like.device) / width
    return positions[:, None] * base**-exponents


class Sinusoidal(Positions):
    def __init__(self, config: ModelConfig, base: float = 10_000.0) -> None:
        super().__init__()
        self.base = base

    def embed(self, x: Tensor, positions: Tensor) -> Tensor:
        angles = _angles(positions, x.size(-1), self.base, x)
        return x + torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, : x.size(-1)]


class Learned(Positions):
    def __init__(self, config: ModelConfig, length: int = 256) -> None:
        super().__init__()
        require(length > 0, f"A learned position table needs a length above 0, not {length}.")
        self.limit = length
        # As large as the sinusoids that it replaces, so that row E changes one thing only.
        self.table = nn.Parameter(torch.randn(length, config.d_model) * 0.5**0.5)

    def embed(self, x: Tensor, positions: Tensor) -> Tensor:
        return x + nn.functional.embedding(positions, self.table)


class Rotary(Positions):
    """Su et al. 2021: turn each pair of neighbouring channels by its position's angle."""

    def __init__(self, config: ModelConfig, base: float = 10_000.0) -> None:
        super().__init__()
        require(config.key_width % 2 == 0, f"rotary needs an even d_k, not {config.key_width}.")
        self.base = base

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        angles = _angles(positions, x.size(-1), self.base, x)
        pairs = torch.view_as_complex(x.to(angles.dtype).unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * (1j * angles).exp()).flatten(-2).to(x.dtype)


class Alibi(Positions):
    """Press et al. 2022: each head's scores fall with distance, alike in both directions."""

    slopes: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        # Heads beyond a power of two take the slopes that lie between the others.
        whole = 2 ** int(math.log2(config.heads))
        ranks = [*range(1, whole + 1), *(i + 0.5 for i in range(config.heads - whole))]
        self.register_buffer("slopes", 2 ** (-8 * torch.tensor(ranks) / whole), persistent=False)

    def bias(self, offsets: Tensor) -> Tensor:
        return (-offsets.abs()[..., None] * self.slopes).movedim(-1, 0)


class Relative(Positions):
    """Raffel et al. 2020 (T5): a learned bias for each head and bucket of offsets.

    Half of the buckets face each way. Of those, half hold one offset each, and the rest widen
    logarithmically up to `distance`.
    """

    def __init__(self, config: ModelConfig, buckets: int = 32, distance: int = 128) -> None:
        super().__init__()
        require(
            4 <= buckets < 4 * distance,
            f"relative needs 4 <= buckets < 4 * distance, not {buckets} and {distance}.",
        )
        self.side, self.distance = buckets // 2, distance
        self.table = nn.Parameter(torch.randn(buckets, config.heads))

    def bias(self, offsets: Tensor) -> Tensor:
        exact, far = self.side // 2, offsets.abs()
        share = (far.clamp(min=exact) / exact).log() / math.log(self.distance / exact)
        wide = (exact + (share * (self.side - exact)).long()).clamp(max=self.side - 1)
        bucket = torch.where(far < exact, far, wide) + self.side * (offsets > 0)
        return nn.functional.embedding(bucket, self.table).movedim(-1, 0)
