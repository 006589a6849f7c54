"""What `xformer-lab sweep` adds to a run, and how fast each row of Table 3 and each part is."""

from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness import OURS, Bench, table, timed
from xformer_lab.model.config import PART_KINDS, ModelConfig
from xformer_lab.model.parts import built_in
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.layout import Manifest, run_path
from xformer_lab.shipped import SHIPPED

_DEFAULT = ModelConfig(vocab_size=0)
SWITCHES = [
    *(
        f"model.{kind}={name}"
        for kind in PART_KINDS
        for name in built_in(kind)
        if name != getattr(_DEFAULT, kind)
    ),
    "model.residual=false",
    "model.norm=pre",
    "model.norm=none",
    "model.branch_scale=0.5",
    "model.attention_dropout=0.1",
    "model.activation_dropout=0.1",
    "model.token_dropout=0.1",
    "model.tie_embeddings=false",
    "model.scale_embeddings=false",
    "data.task=language_model",
]


def sweep(bench: Bench, file: object, steps: int, *argv: str) -> tuple[Path, float]:
    """One run at a time, each with next to nothing to score."""
    out = bench.new_folder()
    settings = {
        "data.path": bench.multi30k,
        "data.val": "few",
        "decode.extra_length": 0,
        "trainer.max_steps": steps,
        "trainer.log_every_n_steps": 5,
    }
    argv += tuple(f"--set={key}={value}" for key, value in settings.items())
    return out, timed(*OURS, "sweep", file, "--out", out, "--jobs", 1, *argv).seconds


def variation(bench: Bench, **parameters: Any) -> Path:
    """The Table 3 sweep with other rows or seeds."""
    document = yaml.safe_load((SHIPPED / "sweeps/table3_multi30k.yaml").read_text())
    document["parameters"] = {key: {"values": values} for key, values in parameters.items()}
    file = bench.new_folder() / "sweep.yaml"
    file.write_text(yaml.safe_dump(document | {"name": "benchmark"}))
    return file


def cost_per_run(bench: Bench) -> float:
    """What each further run of one step adds, less that step. Its scoring is not taken off."""
    totals = []
    for runs in (1, 1, 21):  # the first prepares the data
        out, seconds = sweep(bench, variation(bench, seed_everything=list(range(runs))), 1)
        results = (RunFolder(file.parent).result() for file in out.rglob("result.json"))
        totals.append(seconds - sum(result.train_seconds for result in results))
    return (totals[2] - totals[1]) / 20


def flop_rates(bench: Bench, file: object) -> None:
    out, _ = sweep(bench, file, 20, "--set=seed_everything=1")
    rates = {}
    for row in Manifest.read(out).rows:
        run = RunFolder(run_path(out, row.label, 1))
        tokens = max(line.get("train/tokens_per_second", 0) for line in run.history())
        rates[row.label] = tokens, tokens * run.result().train_flops / run.result().target_tokens
    table(
        ["Row", "Target tokens/s", "GFLOP/s", "Of the baseline's"],
        (
            [label, f"{tokens:,.0f}", f"{flops / 1e9:,.0f}", f"{flops / rates['base'][1]:.2f}"]
            for label, (tokens, flops) in rates.items()
        ),
    )


def main(bench: Bench) -> None:
    print(f"\nEach further run costs {cost_per_run(bench):.2f} s beyond its training.")
    flop_rates(bench, "table3_multi30k")
    flop_rates(bench, variation(bench, variant=["base", *SWITCHES], seed_everything=[1]))
