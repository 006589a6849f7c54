"""Running a planned sweep on this machine."""

import json
import os
import signal
import sys
import time
from contextlib import suppress

import torch

from xformer_lab.cli.lab import make_trainer, quieten_lightning
from xformer_lab.cli.main import main
from xformer_lab.cli.planning import Planned, blaming
from xformer_lab.cli.resolve import model_config, parser
from xformer_lab.cli.train import check_feasible
from xformer_lab.data.module import TaskData
from xformer_lab.errors import UserError
from xformer_lab.hashing import fingerprint
from xformer_lab.runs.folder import Result
from xformer_lab.runs.ownership import earlier_result, locked
from xformer_lab.studies.launch import Job, Machine, run_jobs
from xformer_lab.training.hardware import cores
from xformer_lab.training.run import first_result

_SMALL = 20_000_000  # parameters: up to this, one run leaves most of a GPU idle
_SMALL_RUNS_PER_GPU = 4


def unfinished(runs: list[Planned]) -> list[tuple[Planned, Job, Result]]:
    """Prepare the data, and check every run against it, its folder and this machine."""
    quieten_lightning()
    datasets: dict[str, TaskData] = {}
    rows: dict[str, tuple[int, bool, Result]] = {}
    pending = []
    for run in runs:
        config = run.config
        if run.label not in rows:
            with blaming(run.label):
                data = datasets.setdefault(fingerprint(config["data"]), TaskData(**config["data"]))
                check_feasible(config, data)
                built = parser().instantiate(parser().parse_object(config))
                trainer = make_trainer(built.trainer.as_dict())
                fresh = first_result(config, model_config(config, data.interface()), data)
            rows[run.label] = (
                trainer.num_devices,
                trainer.strategy.root_device.type == "cuda",
                fresh,
            )
        devices, gpus, fresh = rows[run.label]
        earlier = earlier_result(run.folder, config, fresh)
        if earlier is None or earlier.status not in ("finished", "diverged"):
            job = Job(["fit", "--config", json.dumps(config)], run.folder.log_file, devices, gpus)
            pending.append((run, job, fresh))
    return pending


def _visible_gpus() -> list[str]:
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def _machine(runs: list[Planned], jobs: list[Job], wanted: int | None) -> Machine:
    gpus = _visible_gpus() if any(job.gpus for job in jobs) else []
    devices = max(job.devices for job in jobs)
    largest = max(run.cost.parameters for run in runs)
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


def _record_crash(run: Planned, fresh: Result, code: int) -> str:
    """The cause of a failure, written to the folder if the run could not do that itself."""
    folder = run.folder
    if code < 0:
        cause = f"Killed by {signal.Signals(-code).name}."
        cause += " The machine may have run out of memory." if code == -signal.SIGKILL else ""
    else:
        lines = folder.log_file.read_text(errors="replace").strip().splitlines()
        cause = (lines or [f"Exit code {code}."])[-1].removeprefix("error: ")
    with suppress(UserError, OSError), locked(folder):
        result = folder.result() if folder.exists() else fresh
        if result.status != "failed" or code < 0:
            result.status, result.error, result.seed = "failed", cause, run.seed
            folder.write_config(run.config)
            folder.write_result(result)
        return result.error or cause
    return cause


def run_all(
    runs: list[Planned], pending: list[tuple[Planned, Job, Result]], jobs: int | None
) -> int:
    """Returns how many failed."""
    done, failed, start = len(runs) - len(pending), 0, time.monotonic()
    if not pending:
        print(f"All {len(runs)} runs have ended.", file=sys.stderr)
        return 0
    by_log = {job.log: (run, fresh) for run, job, fresh in pending}
    queue = [job for _, job, _ in pending]
    machine = _machine(runs, queue, jobs)
    print(f"{len(pending)} of {len(runs)} runs to do, {machine.jobs} at a time.", file=sys.stderr)
    for count, (job, code) in enumerate(run_jobs(queue, machine, main), 1):
        run, fresh = by_log[job.log]
        if code:
            failed += 1
            outcome = f"failed: {_record_crash(run, fresh, code)} See {job.log}"
        else:
            result = run.folder.result()
            shown = {k: v for k, v in result.metrics.items() if k != "val/bleu_compound"}
            outcome = "  ".join([result.status, *(f"{k} {v:.2f}" for k, v in shown.items())])
        left = (time.monotonic() - start) / max(count, machine.jobs) * (len(pending) - count)
        progress = f"[{done + count}/{len(runs)}, {left / 60:.1f} min left]"
        print(progress, f"{run.label} seed {run.seed}: {outcome}", file=sys.stderr)
    return failed
