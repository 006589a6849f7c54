"""Table 1 of Vaswani et al.: one layer of each type, forward and backward, on one sequence."""

import math
from dataclasses import replace

import torch

from benchmarks.harness import Bench, table
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.parts import build
from xformer_lab.model.scope import Scope

LENGTHS = (64, 256, 1024, 4096, 8192)
TYPES = {
    "Self-attention, n² d": {},
    "Recurrent, n d²": {"mixer": "recurrent"},
    "Convolutional, k n d²": {"mixer": "convolutional"},
    "Restricted self-attention, r n d": {"attention": "window"},
}


def seconds(bench: Bench, config: ModelConfig, length: int) -> float:
    mixer = build("mixer", config, False).to(bench.device)
    x = torch.randn(1, length, config.d_model, device=bench.device, requires_grad=True)

    def step() -> None:
        with torch.autocast(bench.device, torch.bfloat16, bench.precision == "bf16-mixed"):
            y = mixer(x, Scope(length, length, x.device))
        y.backward(torch.ones_like(y))

    return bench.fastest(step, 2 if length > 1024 else 5)


def row(bench: Bench, name: str) -> list[str]:
    config = replace(ModelConfig(vocab_size=0), **TYPES[name])
    times = [seconds(bench, config, length) for length in LENGTHS]
    exponent = math.log(times[-1] / times[-3]) / math.log(LENGTHS[-1] / LENGTHS[-3])
    return [name, *(f"{1000 * t:,.1f}" for t in times), f"{exponent:.2f}"]


def main(bench: Bench) -> None:
    header = ["Milliseconds at n =", *(f"{n:,}" for n in LENGTHS), f"Exponent from {LENGTHS[-3]:,}"]
    table(header, (row(bench, name) for name in TYPES))
