"""Training and scoring a run, and keeping its folder true at every moment."""

import math
import shlex
import sys
import zipfile
from contextlib import nullcontext, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from xformer_lab.data.module import TaskData
from xformer_lab.data.tasks import Split
from xformer_lab.errors import UserError
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.parts import plugins
from xformer_lab.runs.files import replacing
from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.ownership import earlier_result, locked
from xformer_lab.training import hardware
from xformer_lab.training.checkpoints import Checkpoints, Stopped
from xformer_lab.training.config import CheckpointConfig
from xformer_lab.training.module import TransformerModule
from xformer_lab.training.monitor import Diverged
from xformer_lab.training.tracking import History, Tracker, agent_run_id
from xformer_lab.training.weights import averaged

_LIBRARIES = ("xformer-lab", "torch", "lightning", "sentencepiece", "sacrebleu")


def first_result(config: dict[str, Any], model: ModelConfig, data: TaskData) -> Result:
    """What is known of a run before its first step."""
    return Result(
        variant=config["variant"],
        seed=config["seed_everything"],
        data=data.task.description() | {"validation": data.evaluation("val").fingerprint},
        plugins=plugins(model),
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        command=shlex.join(["xformer-lab", *sys.argv[1:]]),
        versions={"python": sys.version.split()[0]} | {name: version(name) for name in _LIBRARIES},
    )


def explain(error: BaseException) -> BaseException:
    """Running out of memory is for the user to mend, not a fault of the program."""
    memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
    if memory or (isinstance(error, RuntimeError) and "can't allocate memory" in str(error)):
        return UserError(
            "Out of memory. Lower data.micro_tokens, which leaves the experiment as it is, or run "
            "fewer jobs at once. The same command then carries on from the last checkpoint."
        )
    return error


def add_scores(result: Result, module: TransformerModule, split: Split) -> None:
    scores, evaluation = module.scores, module.data.evaluation(split)
    assert scores is not None
    result.metrics = {k: v for k, v in result.metrics.items() if not k.startswith(f"{split}/")}
    result.metrics |= {f"{split}/{name}": value for name, value in scores.metrics.items()}
    result.evaluations[split] = {
        "name": evaluation.name,
        "data": evaluation.fingerprint,
        "sentences": len(evaluation.examples),
        "signatures": scores.signatures,
        "decode": {k: v for k, v in asdict(module.decode).items() if k != "while_training"},
    }


def write_texts(folder: RunFolder, module: TransformerModule, split: Split) -> None:
    scores, text = module.scores, module.data.evaluation(split).text
    if text and scores and scores.hypotheses:
        folder.write_text(split, "src", text.sources)
        folder.write_text(split, "ref", text.references)
        folder.write_text(split, "hyp", scores.hypotheses)


class Run(Callback):
    """One `fit`. Every rank goes through it, and rank 0 alone writes."""

    def __init__(self, config: dict[str, Any], module: TransformerModule, data: TaskData) -> None:
        self.config, self.module, self.data = config, module, data
        self.folder = RunFolder(config["run_dir"])
        self.result = first_result(config, module.model.config, data)
        self.tracker = Tracker(self.folder, config)
        saving = CheckpointConfig(**config["checkpoint"])
        self.checkpoints = Checkpoints(self.folder, saving, saving.keep or module.decode.average)
        self.loggers = [History(self.folder), self.tracker]
        self.callbacks = [self, self.checkpoints]

    def fit(self, trainer: Trainer) -> Result:
        """Start, continue or skip the run, as its folder requires."""
        self.writes = trainer.is_global_zero
        with locked(self.folder) if self.writes else nullcontext():
            earlier = earlier_result(self.folder, self.config, self.result)
            if earlier and earlier.status in ("finished", "diverged"):
                self._show_to_agent(earlier)
                return earlier
            if earlier:
                self.result.started, self.result.wandb = earlier.started, earlier.wandb
                self.result.steps = earlier.steps
            with self.checkpoints.catching_signals(trainer):
                self._attempt(trainer)
        return self.result

    def _attempt(self, trainer: Trainer) -> None:
        result, code = self.result, 0
        try:
            self._begin(trainer)
            self._train_and_score(trainer)
            result.status = "finished"
        except Diverged as error:  # a result like any other: an agent must not count it a failure
            result.status, result.error = "diverged", str(error)
        except Stopped as stop:
            code = stop.code
            raise
        except Exception as error:
            cause, code = explain(error), 1
            result.status = "failed"
            plain = isinstance(cause, UserError | OSError)
            result.error = str(cause) if plain else f"{type(cause).__name__}: {cause}"
            raise cause from cause.__cause__
        finally:
            if self.writes:
                with suppress(OSError) if code else nullcontext():  # keep the first cause in view
                    self._write_result()
                self.tracker.close(result, code)

    def _begin(self, trainer: Trainer) -> None:
        self.result.parameters = self.module.cost_on(self.data).parameters
        self.result.hardware = hardware.describe(trainer)
        if not self.writes:
            return
        self._set_aside_if_damaged(self.folder.last_checkpoint)
        self.folder.write_config(self.config)
        self.tracker.open(self.result)
        self._write_result()
        if tokenizer := self.data.task.tokenizer:
            with replacing(self.folder.tokenizer_file) as stream:
                stream.write(tokenizer.model)

    def _set_aside_if_damaged(self, checkpoint: Path) -> None:
        if checkpoint.exists() and not zipfile.is_zipfile(checkpoint):
            aside = checkpoint.replace(checkpoint.with_suffix(".damaged"))
            raise UserError(
                f"{checkpoint} is cut short, and is now {aside.name}. Put back a whole copy, or "
                "run the same command to train from the start."
            )

    def _train_and_score(self, trainer: Trainer) -> None:
        last, module = self.folder.last_checkpoint, self.module
        start = last if last.exists() else self.config["ckpt_path"]
        trainer.fit(module, self.data, ckpt_path=start, weights_only=True)
        if not last.exists():  # `ckpt_path` had no steps left to make
            trainer.save_checkpoint(last, weights_only=False)
        if module.decode.average > 1:
            module.load_state_dict(averaged(last, module.decode.average)["state_dict"])

        trainer.limit_val_batches = 1.0
        trainer.validate(module, self.data, verbose=False)
        if module.scores is None or not math.isfinite(module.scores.metrics["ppl"]):
            raise Diverged("The validation loss was not finite after the last step.")
        if self.writes:
            add_scores(self.result, module, "val")
            write_texts(self.folder, module, "val")
            self.tracker.upload_requested("val")

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.writes:  # forget what was logged after the checkpoint that this starts from
            rows = self.folder.history()
            self.folder.write_history([row for row in rows if row["step"] <= trainer.global_step])

    def on_save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        if self.writes:
            self._write_result()

    def _write_result(self) -> None:
        monitor, result = self.module.monitor, self.result
        if monitor.steps:
            result.steps, result.target_tokens = monitor.steps, monitor.tokens
            result.train_seconds = round(monitor.seconds, 3)
            result.train_flops = monitor.tokens * self.module.cost_on(self.data).flops_per_token
        self.folder.write_result(result)

    def _show_to_agent(self, result: Result) -> None:
        """A cell that is handed out again gets the history that its folder already holds."""
        if self.writes and agent_run_id():
            known = agent_run_id() == result.wandb.get("id")
            self.tracker.open(result)
            for row in [] if known else self.folder.history():
                self.tracker.log_metrics(row)
            self.tracker.close(result, 0)
