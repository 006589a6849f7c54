"""Running jobs side by side, each in a process of its own, and leaving none behind."""

import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import FrameType
from typing import Any

_GRACE = 60.0  # seconds for a run to reach its next step and save
_CONTEXT = multiprocessing.get_context("forkserver")


@dataclass(frozen=True)
class Job:
    arguments: list[str]  # of xformer-lab
    log: Path
    devices: int = 1
    gpus: bool = False


@dataclass(frozen=True)
class Machine:
    gpus: Sequence[str]  # as CUDA_VISIBLE_DEVICES names them
    jobs: int
    threads: int  # for each job


def preload(module: str) -> None:
    """Import `module` once, in the background, for all jobs: they are forked from that process."""
    _CONTEXT.set_forkserver_preload([module])
    multiprocessing.forkserver.ensure_running()


def least_busy(gpus: Sequence[str], taken: Sequence[Sequence[str]], count: int) -> list[str]:
    load = Counter(gpu for group in taken for gpu in group)
    return sorted(gpus, key=load.__getitem__)[:count]


def run_jobs(
    jobs: Sequence[Job], machine: Machine, main: Callable[[list[str]], None]
) -> Iterator[tuple[Job, int]]:
    """Yield each job with its exit code as it ends. A signal stops them all, and then exits."""
    waiting = deque(jobs)
    running: dict[Any, tuple[BaseProcess, Job, list[str]]] = {}

    def stop(signum: int, frame: FrameType | None) -> None:
        sys.exit(128 + signum)

    signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {s: signal.signal(s, stop) for s in signals if signal.getsignal(s) != signal.SIG_IGN}
    try:
        while waiting or running:
            while waiting and len(running) < machine.jobs:
                job = waiting.popleft()
                taken = [gpus for _, _, gpus in running.values()]
                gpus = least_busy(machine.gpus, taken, job.devices) if job.gpus else []
                threads = str(max(1, machine.threads // job.devices))
                env = {"OMP_NUM_THREADS": threads, **os.environ}
                env["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
                env.pop("SLURM_NTASKS", None)  # the job starts its own ranks
                process: BaseProcess = _CONTEXT.Process(target=_child, args=(job, env, main))
                process.start()
                running[process.sentinel] = process, job, gpus
            for sentinel in multiprocessing.connection.wait(running):
                process, job, _ = running.pop(sentinel)
                process.join()
                _kill_group(process)
                yield job, process.exitcode or 0
    finally:
        try:
            _stop([process for process, _, _ in running.values()])
        finally:
            for signum, handler in before.items():
                signal.signal(signum, handler)


def _stop(processes: list[BaseProcess]) -> None:
    """Ask them to save and end. A second signal cuts the wait short."""
    deadline = time.monotonic() + _GRACE
    try:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
    finally:
        for process in processes:
            process.kill()
            _kill_group(process)


def _kill_group(process: BaseProcess) -> None:
    """Whatever the job started, its other ranks above all."""
    assert process.pid is not None
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _child(job: Job, env: dict[str, str], main: Callable[[list[str]], None]) -> None:
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    job.log.parent.mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    if job.gpus or job.devices > 1:
        # CUDA does not survive a fork, and Lightning starts further ranks from the command line.
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        os.execv(sys.executable, [sys.executable, "-m", "xformer_lab", *job.arguments])
    threading.Thread(target=_follow_parent, daemon=True).start()
    sys.argv = ["xformer-lab", *job.arguments]
    main(job.arguments)


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
