"""Check the CUDA path against the CPU. With --device cpu, this checks only the check itself."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO

import torch

from benchmarks.harness import OURS, Bench, table, timed
from benchmarks.sweeps import SWITCHES
from xformer_lab.cli.main import main as xformer_lab
from xformer_lab.runs.folder import RunFolder
from xformer_lab.training.weights import read_checkpoint

QUICK = ["fit", "--config=quickstart", "--wandb.mode=disabled", "--trainer.log_every_n_steps=1"]
Check = Callable[[], tuple[float, float]]  # a difference, and the most that it may be


def fit(bench: Bench, device: str, *settings: str) -> RunFolder:
    run = RunFolder(bench.new_folder())
    flags = [f"--{s}" for s in (f"run_dir={run.path}", f"trainer.accelerator={device}", *settings)]
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        xformer_lab([*QUICK, *flags])
    return run


def apart(one: RunFolder, other: RunFolder) -> float:
    """The largest relative difference in any loss, gradient norm or perplexity."""
    keys = ("train/loss", "train/grad_norm", "val/ppl")
    a, b = (
        torch.tensor([row[key] for row in run.history() for key in keys if key in row])
        for run in (one, other)
    )
    return float((a / b - 1).abs().max())


def parity(bench: Bench, precision: str, *settings: str) -> tuple[float, float]:
    """Dropout is off, as each device draws its own."""
    short = ("trainer.max_steps=4", "decode.extra_length=0", "model.dropout=0", *settings)
    reference = fit(bench, "cpu", "trainer.precision=32-true", *short)
    tried = fit(bench, bench.device, f"trainer.precision={precision}", *short)
    loose = precision != "32-true" or any("dropout" in setting for setting in settings)
    return apart(tried, reference), 0.1 if loose else 1e-3


def decoding(bench: Bench) -> tuple[float, float]:
    """The share of sentences that `fit` on the device and `translate` on the CPU differ on."""
    run = fit(bench, bench.device)
    text = run.text_file("val", "src").read_text()
    found = timed(*OURS, "translate", run.path, env={"CUDA_VISIBLE_DEVICES": ""}, text=text).output
    same = [a == b for a, b in zip(found.split("\n")[:-1], run.text("val", "hyp"), strict=True)]
    return 1 - sum(same) / len(same), 0.01


def resume(bench: Bench) -> tuple[float, float]:
    """The relative distance between the weights of a stopped run and a whole one, dropout on."""
    run, whole = RunFolder(bench.new_folder()), RunFolder(bench.new_folder())
    settings = {"accelerator": bench.device, "precision": "32-true", "max_steps": 60}
    argv = [*OURS, *QUICK, "--config", json.dumps({"trainer": settings}), "--run_dir"]
    timed(*argv, run.path, until=lambda: len(run.history()) >= 10)
    vectors = []
    for folder in (run, whole):
        timed(*argv, folder.path)
        weights = read_checkpoint(folder.last_checkpoint)["state_dict"].values()
        vectors.append(torch.nn.utils.parameters_to_vector(weights))
    return float((vectors[0] - vectors[1]).norm() / vectors[1].norm()), 1e-3


def checks(bench: Bench) -> Iterator[tuple[str, Check]]:
    for setting in ("model.layers=2", "model.d_k=4", "data.micro_tokens=128", *SWITCHES):
        for precision in ("32-true", "bf16-mixed"):
            yield f"{setting}, {precision}", partial(parity, bench, precision, setting)
    yield "decoding", partial(decoding, bench)
    yield "resume", partial(resume, bench)


def main(bench: Bench) -> None:
    failed = []

    def row(name: str, check: Check) -> list[str]:
        found, limit = check()
        failed.extend([] if found <= limit else [name])
        return [name, f"{found:.1e}", f"{limit:.0e}", "FAILED" if name in failed else "ok"]

    table(["Check", "Difference", "Limit", ""], (row(*one) for one in checks(bench)))
    if failed:
        sys.exit(f"Failed: {'; '.join(failed)}")
