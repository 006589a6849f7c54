"""Seeded construction, the linear layer and dropout."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from xformer_lab.hashing import derive_seed

_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_FEW_ROWS = 32  # oneDNN builds a kernel for each shape, which so small a product does not repay


def draw_seed() -> int:
    return int(torch.randint(2**62, (), device="cpu"))


@contextmanager
def seeded(name: str | int) -> Iterator[None]:
    """Give what is built inside a random stream of its own, named by the nest of these blocks.

    A parameter's first value then depends on the seed and on its place alone, so two variants
    start alike wherever they are alike.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(torch.initial_seed(), name))
        yield


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Where no gradient is needed, by oneDNN: on AMD's CPUs, torch's choice is half as fast."""
    plain = x.is_cpu and x.dtype == product_dtype(x) == torch.float32
    if plain and not torch.is_grad_enabled() and _ONEDNN and x.numel() > _FEW_ROWS * x.size(-1):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    """Glorot-uniform weights and a zero bias, from the random stream called `name`."""

    def __init__(
        self, name: str, inputs: int, outputs: int, bias: bool = True, gain: float = 1.0
    ) -> None:
        self.gain = gain
        with seeded(name):
            super().__init__(inputs, outputs, bias)

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight, self.gain)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def product_dtype(x: Tensor) -> torch.dtype:
    """The type in which matrix products with `x` are computed here."""
    device = x.device.type
    if not x.is_meta and torch.is_autocast_enabled(device):
        return torch.get_autocast_dtype(device)
    return x.dtype


class Dropout(nn.Module):
    """On a CPU, cuts four 16-bit draws from each random word: stock dropout is far slower there."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        if not x.is_cpu:
            return nn.functional.dropout(x, self.p)
        count, dropped = x.numel(), int(self.p * 2**16)
        draws = np.random.SFC64(draw_seed()).random_raw(-(-count // 4)).view(np.uint16)[:count]
        kept = torch.from_numpy((draws >= dropped).view(np.uint8)).view(x.shape)
        return x * kept.float().mul_(2**16 / (2**16 - dropped))
