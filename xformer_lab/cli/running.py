"""Running a planned sweep on this machine."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import torch

from xformer_lab.cli.checking import Checked
from xformer_lab.cli.main import main
from xformer_lab.data.tasks import Split
from xformer_lab.errors import UserError
from xformer_lab.runs.folder import Result
from xformer_lab.runs.ownership import locked
from xformer_lab.studies.launch import Job, Machine, run_jobs
from xformer_lab.studies.metrics import METRICS
from xformer_lab.training.hardware import cores

_SMALL = 20_000_000  # parameters: up to this, one run leaves most of a GPU idle
_SMALL_RUNS_PER_GPU = 4


def _visible_gpus() -> list[str]:
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def _machine(runs: list[Checked], wanted: int | None) -> Machine:
    gpus = _visible_gpus() if any(run.gpus for run in runs) else []
    devices = max(run.devices for run in runs)
    largest = max(run.plan.cost.parameters for run in runs)
    if gpus:
        sharing = _SMALL_RUNS_PER_GPU if largest <= _SMALL and devices == 1 else 1
        fitting = min(len(gpus) * sharing, max(len(gpus), cores())) // devices
    else:
        # A process, its weights with Adam's state, and the activations of a micro-batch.
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        fitting = min(cores(), memory // (2**30 + 64 * largest)) // devices
    # Of all runs, not of those that are left: the thread count decides the last bits of a result.
    count = min(wanted or max(1, fitting), len(runs))
    return Machine(gpus, count, max(1, cores() // count))


def _cause(job: Job, code: int) -> str:
    if code < 0:
        memory = " The machine may have run out of memory." if code == -signal.SIGKILL else ""
        return f"Killed by {signal.Signals(-code).name}.{memory}"
    lines = job.log.read_text(errors="replace").strip().splitlines()
    return (lines or [f"Exit code {code}."])[-1].removeprefix("error: ")


def _record_crash(run: Checked, job: Job, code: int) -> str:
    """Write the cause to the folder, unless the run could give its own."""
    folder, cause, killed = run.plan.folder, _cause(job, code), code < 0
    with suppress(UserError, OSError), locked(folder):
        result = folder.result() if folder.exists() else run.fresh
        if result.status != "failed" or killed:
            result.status, result.error, result.seed = "failed", cause, run.plan.seed
            folder.write_config(run.plan.config)
            folder.write_result(result)
        return result.error or cause
    return cause


def _scores(result: Result, split: Split) -> str:
    keys = (f"{split}/{name}" for name in METRICS if name != "bleu_compound")
    shown = [f"{key} {result.metrics[key]:.2f}" for key in keys if key in result.metrics]
    return "  ".join([result.status, *shown])


def _run_all(
    runs: list[Checked],
    wanted: list[Job | None],
    split: Split,
    jobs: int | None,
    explain: Callable[[Checked, Job, int], str],
) -> int:
    """Do each run's job, if it has one, and say how it ended. Returns how many failed."""
    pending = [(job, run) for job, run in zip(wanted, runs, strict=True) if job]
    if not pending:
        return 0
    machine, command = _machine(runs, jobs), pending[0][0].arguments[0]
    plan = f"{len(pending)} of {len(runs)} runs to {command}, {machine.jobs} at a time."
    print(plan, file=sys.stderr)
    by_log = {job.log: run for job, run in pending}
    done, failed, start = len(runs) - len(pending), 0, time.monotonic()
    for count, (job, code) in enumerate(run_jobs([job for job, _ in pending], machine, main), 1):
        run = by_log[job.log]
        if code:
            failed += 1
            outcome = f"failed: {explain(run, job, code)} See {job.log}"
        else:
            outcome = _scores(run.plan.folder.result(), split)
        left = (time.monotonic() - start) / max(count, machine.jobs) * (len(pending) - count)
        progress = f"[{done + count}/{len(runs)}, {left / 60:.1f} min left]"
        print(progress, f"{run.plan.label} seed {run.plan.seed}: {outcome}", file=sys.stderr)
    return failed


def train_all(runs: list[Checked], jobs: int | None) -> int:
    """Train the runs that have not ended. Returns how many failed."""
    if all(run.ended for run in runs):
        print(f"All {len(runs)} runs have ended.", file=sys.stderr)
    return _run_all(runs, [run.training() for run in runs], "val", jobs, _record_crash)


def score_all(runs: list[Checked], jobs: int | None) -> int:
    """Score the finished runs on the test set. One that fails at this stays finished."""
    wanted = [run.testing() for run in runs]
    return _run_all(runs, wanted, "test", jobs, lambda run, job, code: _cause(job, code))
