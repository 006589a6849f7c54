"""The loggers: one for the run folder's history, and one for W&B."""

import os
import queue
import shlex
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import wandb
from lightning.pytorch.loggers import Logger

from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.settings import flatten
from xformer_lab.training.config import WandbConfig

PATIENCE = 20.0  # seconds that W&B's server gets to answer, at the start and at the end


class _RowLogger(Logger):
    name, version = "xformer-lab", ""

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """The resolved config is logged instead, once."""


class History(_RowLogger):
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        # Only the monitor's rows have the axes.
        if "tokens" in metrics:
            self.folder.append_history(dict(metrics))


def agent_run_id() -> str | None:
    """Set if `wandb agent` started this process."""
    return os.environ.get("WANDB_RUN_ID") if os.environ.get("WANDB_SWEEP_ID") else None


def fetch_sweep_file() -> str | None:
    """The file of the sweep whose agent started this process, if the server answers in time."""
    found: list[str] = []

    def ask() -> None:
        with suppress(Exception):
            # The request that the agent has just made itself, so it needs no further rights.
            from wandb.apis.public.sweeps import _sweep_with_runs

            api = wandb.Api(timeout=int(PATIENCE))
            found.append(_sweep_with_runs(api, os.environ["WANDB_SWEEP_ID"], "{}")["config"])

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return found[0] if found else None


def _say(message: str) -> None:
    print(f"W&B: {message}", file=sys.stderr)


class Tracker(_RowLogger):
    """Every call to W&B is made by a thread of its own, so none can stall or stop training."""

    def __init__(self, folder: RunFolder, config: dict[str, Any]) -> None:
        self.folder, self.config, self.options = folder, config, WandbConfig(**config["wandb"])
        self._calls: queue.SimpleQueue[Callable[[wandb.Run], object] | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def open(self, result: Result) -> None:
        """Start the W&B run that `result` names, or continue it. A new one is noted there."""
        mode = self.options.mode or os.environ.get("WANDB_MODE")
        if mode == "disabled":
            return
        project = self.options.project or os.environ.get("WANDB_PROJECT") or "xformer-lab"
        entity = self.options.entity or os.environ.get("WANDB_ENTITY") or ""
        if agent_run_id():
            project, entity = (os.environ.get(f"WANDB_{key}", "") for key in ("PROJECT", "ENTITY"))
        if agent_run_id() or not result.wandb:
            run_id = agent_run_id() or os.urandom(6).hex()
            result.wandb = {"id": run_id, "project": project, "entity": entity}
        identity = {key: value or None for key, value in result.wandb.items()}
        self._thread = threading.Thread(target=self._work, args=(mode, identity), daemon=True)
        self._thread.start()

    def _work(self, mode: str | None, identity: dict[str, Any]) -> None:
        try:
            run = self._connect(mode, identity)
            while call := self._calls.get():
                call(run)
            wandb.teardown()
        except Exception as error:
            _say(f"logging stopped ({error}). The run folder has the whole history.")

    def _connect(self, mode: str | None, identity: dict[str, Any]) -> wandb.Run:
        run = None
        if mode not in ("offline", "dryrun"):
            try:
                wandb.setup(wandb.Settings(silent=True))
                if wandb.login(prompt=False, verify=False):
                    run = self._init("online", identity)
                    _say(str(run.url))
            except Exception as error:
                _say(f"no connection ({str(error).splitlines()[0]})")
                wandb.teardown()  # or the attempt would keep hold of the run's id
        if run is None:
            if "WANDB_ERROR_REPORTING" not in os.environ:
                os.environ["WANDB_ERROR_REPORTING"] = "false"  # offline, nothing is sent at all
            run = self._init("offline", identity)
            where = shlex.quote(run.settings.sync_dir)
            _say(f"offline. To upload this run: wandb sync {where}")

        # An agent's keys are locked, and a change to one makes a grid hand the cell out again.
        swept = flatten(dict(run.config))
        nested = tuple(f"{key}." for key in swept)
        run.config.update(
            {
                key: value
                for key, value in flatten(self.config).items()
                if key not in swept and key not in run.config and not key.startswith(nested)
            }
        )
        # Not W&B's own step, which drops what a resumed run logs again.
        run.define_metric("*", step_metric="step")
        return run

    def _init(self, mode: Any, identity: dict[str, Any]) -> wandb.Run:
        label, offline = self.config["variant"], mode == "offline"
        # System metrics include a request to a cloud's metadata service.
        quiet: dict[str, Any] = {"x_disable_stats": True, "x_disable_machine_info": True}
        settings = wandb.Settings(
            silent=True,
            console="off",
            save_code=False,
            init_timeout=PATIENCE,
            finish_timeout=PATIENCE,
            finish_timeout_raises=True,
            **(quiet if offline else {}),
        )
        return wandb.init(
            **identity,
            mode=mode,
            resume=None if offline else "allow",
            dir=self.folder.path,
            name=f"{label}-seed{self.config['seed_everything']}",
            group=self.options.sweep,
            job_type=label[:64],
            settings=settings,
        )

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        # Lightning sends the scores again, without the monitor's axes.
        if "tokens" in metrics or "val/ppl" not in metrics:
            row = {"step": step, **metrics}
            self._calls.put(lambda run: run.log(row))

    def upload_requested(self, split: str) -> None:
        """Corpus text and weights leave the machine only if the config asks for it."""
        folder, count = self.folder, self.options.samples
        if count and folder.text_file(split, "hyp").exists():
            sides = (folder.text(split, kind)[:count] for kind in ("src", "ref", "hyp"))
            rows = [list(row) for row in zip(*sides, strict=True)]
            table = wandb.Table(columns=["source", "reference", "hypothesis"], data=rows)
            self._calls.put(lambda run: run.log({f"{split}/samples": table}))
        if self.options.artifact and split == "val":  # the checkpoint holds the tokenizer too
            path = str(folder.last_checkpoint)
            self._calls.put(lambda run: run.log_artifact(path, f"model-{run.id}", "model"))

    def close(self, result: Result, exit_code: int) -> None:
        if self._thread is None:
            return

        def finish(run: wandb.Run) -> None:
            facts = ("status", "parameters", "train_flops", "train_seconds")
            run.summary.update({key: getattr(result, key) for key in facts} | result.metrics)
            if result.status == "interrupted":
                run.mark_preempting()  # with an exit code, this has the sweep hand it out again
            try:
                run.finish(exit_code)
            except TimeoutError:
                where = shlex.quote(run.settings.sync_dir)
                _say(f"the server did not answer. To upload the rest: wandb sync {where}")

        self._calls.put(finish)
        self._calls.put(None)
        self._thread.join(3600 if self.options.artifact else 3 * PATIENCE)
