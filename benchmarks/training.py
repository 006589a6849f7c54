"""Whole training steps: ours through `fit`, then each peer's, on the same batches."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import eole
from benchmarks.harness import PEERS, SIZES, Bench, model_settings, table, timed
from xformer_lab.data.batching import Plan, padded
from xformer_lab.data.module import TaskData

WARM_UP = 2  # steps that are left out of a rate
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "16000000000"}


class Timing(NamedTuple):
    steps: Sequence[tuple[int, float]]  # target tokens and seconds
    peak_gb: float

    @property
    def rate(self) -> float:
        tokens, seconds = map(sum, zip(*self.steps[WARM_UP:], strict=True))
        return tokens / seconds


def _job(data: TaskData, size: str, steps: int, device: str) -> dict[str, Any]:
    """The batches that `fit` trains on."""
    examples, budget = data.task.training, data.config.batch_tokens
    plan = Plan(examples, budget, seed=1)
    return {
        "size": SIZES[size] | {"vocab_size": data.interface()["vocab_size"]},
        "device": device,
        "batch_tokens": budget,
        "batches": [
            (*examples.batch(plan[step])[:2], padded(examples.labels, plan[step])[0])
            for step in range(steps)
        ],
    }


def _peers(bench: Bench, data: TaskData, job: dict[str, Any]) -> Iterator[tuple[str, Timing]]:
    folder = bench.new_folder()
    torch.save(job, folder / "job.pt")
    eole.write_text(folder, data, 29_000)

    def run(how: list[str], precision: str, env: dict[str, str]) -> Timing:
        if not how:
            config = eole.write_config(folder, job, precision)
            ended = timed(bench.peer_python.with_name("eole"), "train", "-config", config, env=env)
            return Timing(eole.logged_steps(ended.log + ended.output), ended.peak_gb)
        argv = [PEERS / "train.py", folder / "job.pt", how[0], precision, *how[1:]]
        ended = timed(bench.peer_python, *argv, env=env)
        return Timing(json.loads(ended.output), ended.peak_gb)

    peers = {"eole": [], "`torch.nn.Transformer`": ["Stock"], "Marian": ["Marian"]}
    if bench.device == "cuda":
        peers["`torch.nn.Transformer`, compiled"] = ["Stock", "compiled"]
    precisions = ["fp32", "bf16"] if bench.precision == "bf16-mixed" else ["fp32"]
    for name, how in peers.items():
        tried = {precision: run(how, precision, {}) for precision in precisions}
        best = max(tried, key=lambda precision: tried[precision].rate)
        yield f"{name}, {best}", tried[best]
        if bench.device == "cpu":
            yield f"{name}, {best}, tuned allocator", run(how, best, TUNED_ALLOCATOR)


def compare(bench: Bench, corpus: Path, size: str, vocab_size: int, steps: int) -> None:
    budget, steps = (4096, steps) if bench.device == "cpu" else (25_000, 100)
    data = {"path": str(corpus), "vocab_size": vocab_size, "batch_tokens": budget, "val": "few"}
    prepared = TaskData(**data)
    job = _job(prepared, size, WARM_UP + steps, bench.device)
    settings = {f"data.{key}": value for key, value in data.items()} | model_settings(size)
    run, ended = bench.fit(
        settings | {"trainer.max_steps": WARM_UP + steps, "trainer.log_every_n_steps": 1}
    )
    rows = [{"tokens": 0}, *(row for row in run.history() if "train/loss" in row)]
    counts = [(b["tokens"] - a["tokens"], b["train/tokens_per_second"]) for a, b in pairwise(rows)]
    ours = Timing([(tokens, tokens / rate) for tokens, rate in counts], ended.peak_gb)

    flops = ours.rate * run.result().train_flops / run.result().target_tokens
    print(
        f"\n{size}, vocabulary {vocab_size:,}, {steps} steps of {budget:,} tokens: "
        f"{flops / 1e9:,.0f} GFLOP/s, {flops / bench.peak_flops:.0%} of a large product's "
        f"{bench.peak_flops / 1e9:,.0f}."
    )

    def line(name: str, timing: Timing) -> list[str]:
        first, ratio = timing.steps[0][1], ours.rate / timing.rate
        cells = f"{timing.rate:,.0f}", f"{ratio:.2f}x", f"{first:.1f} s", f"{timing.peak_gb:.2f} GB"
        return [name, *cells]

    table(
        ["", "Target tokens/s", "Ours is", "First step", "Peak host memory"],
        (
            line(*one)
            for group in ([("`fit`", ours)], _peers(bench, prepared, job))
            for one in group
        ),
    )


def main(bench: Bench) -> None:
    for size in bench.sizes:
        compare(bench, bench.multi30k, size, 8000, 20 if size == "tiny" else 4)
