"""The progress bar."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.trainer.states import TrainerFn
from rich import progress
from rich.console import Console

from xformer_lab.training.monitor import Monitor


class Progress(ProgressBar):
    """One bar for the whole run. In a log file, a line each time the loss is read.

    Each validation during training leaves a line of its scores.
    """

    def __init__(self, monitor: Monitor) -> None:
        super().__init__()
        self.monitor, self.enabled = monitor, True
        self.console = Console(stderr=True)
        self.bar = progress.Progress(
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TextColumn("{task.description}"),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=self.console,
            refresh_per_second=2,
            speed_estimate_period=120,
        )
        self._shown: dict[str, float] = {}

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        total = trainer.estimated_stepping_batches
        self.total = total if 0 < total < float("inf") else None
        self.task = self.bar.add_task("", total=self.total, completed=trainer.global_step)
        if self.enabled and self.console.is_terminal:
            self.bar.start()

    # Not at the end of a step, when the monitor has yet to count it.
    def on_train_batch_start(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        self.bar.update(self.task, completed=trainer.global_step)
        if self.monitor.latest is self._shown or not self.monitor.latest:
            return
        self._shown = self.monitor.latest
        loss, speed = self._shown["train/loss"], self._shown["train/tokens_per_second"]
        text = f"loss {loss:.3f}  {speed:,.0f} tokens/s"
        self.bar.update(self.task, description=text)
        if self.enabled and not self.console.is_terminal:
            left = progress.TimeRemainingColumn().render(self.bar.tasks[-1])
            self._print(f"{text}  {left} left")

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.enabled and trainer.state.fn == TrainerFn.FITTING and not trainer.sanity_checking:
            scores = (f"{k} {x:.2f}" for k, x in trainer.callback_metrics.items() if "val/" in k)
            self._print("  ".join(scores))

    def _print(self, text: str) -> None:
        self.console.print(f"step {self.monitor.steps}/{self.total}  {text}", soft_wrap=True)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_train_batch_start(trainer)
        self._stop()

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        self._stop()

    def _stop(self) -> None:
        if self.bar.live.is_started:
            self.bar.stop()
