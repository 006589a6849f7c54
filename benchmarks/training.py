"""Whole training steps: ours through `fit`, then each peer's, on the same batches."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch

from benchmarks import eole
from benchmarks.harness import PEERS, SIZES, Bench, Ended, model_settings, table, timed
from xformer_lab.data.batching import Plan, padded
from xformer_lab.data.module import TaskData
from xformer_lab.training.module import TransformerModule

TUNED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "16000000000"}


class Timing(NamedTuple):
    rates: list[float]  # target tokens a second, of each step after the first
    first: float  # seconds
    peak_gb: float

    @classmethod
    def of(cls, steps: Sequence[tuple[int, float]], ended: Ended) -> "Timing":
        rates = [tokens / seconds for tokens, seconds in steps[1:]]
        return cls(rates, steps[0][1], ended.peak_gb)


Runner = Callable[[], Timing]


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


def _ours(bench: Bench, settings: dict[str, Any]) -> Timing:
    run, ended = bench.fit(settings | {"trainer.log_every_n_steps": 1})
    rows = [{"tokens": 0}, *(row for row in run.history() if "train/loss" in row)]
    counts = [(b["tokens"] - a["tokens"], b["train/tokens_per_second"]) for a, b in pairwise(rows)]
    return Timing.of([(tokens, tokens / rate) for tokens, rate in counts], ended)


def _peers(bench: Bench, data: TaskData, job: dict[str, Any]) -> dict[str, Callable[..., Timing]]:
    """Each takes a precision and an environment."""
    folder = bench.new_folder()
    torch.save(job, folder / "job.pt")
    eole.write_text(folder, data, 29_000)

    def by_eole(precision: str, env: dict[str, str]) -> Timing:
        config = eole.write_config(folder, job, precision)
        ended = timed(bench.peer_python.with_name("eole"), "train", "-config", config, env=env)
        return Timing.of(eole.logged_steps(ended.log + ended.output), ended)

    def by_loop(how: list[str], precision: str, env: dict[str, str]) -> Timing:
        argv = [PEERS / "train.py", folder / "job.pt", precision, *how]
        ended = timed(bench.peer_python, *argv, env=env)
        return Timing.of(json.loads(ended.output), ended)

    loops = {"`torch.nn.Transformer`": ["Stock"], "Marian": ["Marian"]}
    if bench.device == "cuda":
        loops["`torch.nn.Transformer`, compiled"] = ["Stock", "compiled"]
    return {"eole": by_eole} | {name: partial(by_loop, how) for name, how in loops.items()}


def _race(runners: dict[tuple[str, str], Runner], rounds: int) -> dict[str, Timing]:
    """Each name's faster precision, found in the first round, with its steps of all rounds."""
    first = {key: run() for key, run in runners.items()}
    best = dict(sorted(runners, key=lambda key: median(first[key].rates)))
    for _ in range(rounds - 1):
        for key in best.items():
            first[key].rates.extend(runners[key]().rates)
    return {", ".join(key): first[key] for key in runners if key in best.items()}


def compare(
    bench: Bench, corpus: Path, size: str, vocab_size: int, steps: int, both: bool = True
) -> None:
    """Peers try `both` bf16 and fp32, or only the precision that `fit` chooses."""
    budget, steps = (4096, steps) if bench.device == "cpu" else (25_000, 100)
    config = {"path": str(corpus), "vocab_size": vocab_size, "batch_tokens": budget, "val": "few"}
    data = TaskData(**config)
    settings = {f"data.{key}": value for key, value in config.items()} | model_settings(size)
    settings["trainer.max_steps"] = 1 + steps

    precisions = ["bf16", "fp32"] if bench.precision == "bf16-mixed" else ["fp32"]
    allocators = {"": {}} | ({", tuned allocator": TUNED} if bench.device == "cpu" else {})
    runners = {("`fit`", precisions[0]): partial(_ours, bench, settings)}
    for name, run in _peers(bench, data, _job(data, size, 1 + steps, bench.device)).items():
        for (note, env), precision in product(allocators.items(), precisions[: 1 + both]):
            runners[name + note, precision] = partial(run, precision, env)
    timings = _race(runners, bench.rounds)

    ours = median(next(iter(timings.values())).rates)
    flops = (
        ours * TransformerModule(**SIZES[size], **data.interface()).cost_on(data).flops_per_token
    )
    print(
        f"\n{size}, vocabulary {vocab_size:,}, median of {bench.rounds} x {steps} steps of "
        f"{budget:,} tokens. `fit` makes {flops / 1e9:,.0f} GFLOP/s: "
        f"{flops / bench.peak_flops:.0%} of a large product's {bench.peak_flops / 1e9:,.0f}."
    )
    rows = []
    for name, (rates, first, peak) in timings.items():
        rate = median(rates)
        rows.append(
            [name, f"{rate:,.0f}", f"{ours / rate:.2f}x", f"{first:.1f} s", f"{peak:.2f} GB"]
        )
    table(["", "Target tokens/s", "Ours is", "First step", "Peak host memory"], rows)


def main(bench: Bench) -> None:
    for size in bench.sizes:
        compare(bench, bench.multi30k, size, 8000, 14 if size == "tiny" else 3)
