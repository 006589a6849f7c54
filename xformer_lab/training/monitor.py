"""Counts what training has done, hands rows to the loggers, and notices divergence."""

import math
import time
from typing import TYPE_CHECKING, Any, cast

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from xformer_lab.data.batching import Step

if TYPE_CHECKING:
    from xformer_lab.training.module import TransformerModule


class Diverged(FloatingPointError):
    """The loss is no longer finite."""


class Monitor(Callback):
    """The loss is summed on the device, and read once every `trainer.log_every_n_steps`."""

    def __init__(self) -> None:
        self.steps, self.tokens, self.seconds = 0, 0, 0.0  # time in training steps alone
        self.latest: dict[str, float] = {}
        # Since the last row: the summed loss, and the totals as they stood then.
        self._loss: Tensor | float = 0.0
        self._tokens_before, self._seconds_before = 0, 0.0
        self._grad_norm: Tensor | float = 0.0
        self._rate, self._clock = 0.0, 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "tokens": self.tokens, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.tokens, self.seconds = state["steps"], state["tokens"], state["seconds"]
        self._tokens_before, self._seconds_before = self.tokens, self.seconds

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._flops(trainer)  # the first count is slow, and no part of a step
        self._clock = time.perf_counter()

    def _due(self, trainer: Trainer, step: int) -> bool:
        every = trainer.log_every_n_steps or 50  # type: ignore[attr-defined]
        return step % every == 0 or step in (1, trainer.estimated_stepping_batches)

    def on_before_optimizer_step(
        self, trainer: Trainer, module: LightningModule, optimizer: torch.optim.Optimizer
    ) -> None:
        if self._due(trainer, trainer.global_step + 1):
            gradients = [p.grad for p in module.parameters() if p.grad is not None]
            self._grad_norm = torch.nn.utils.get_total_norm(gradients)
            self._rate = optimizer.param_groups[0]["lr"]

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, step: Step, index: int
    ) -> None:
        self.steps, self.tokens = trainer.global_step, self.tokens + step.tokens
        self._loss = self._loss + outputs["loss"] * step.tokens
        due = self._due(trainer, self.steps)
        # Reading the loss waits for the device, so it comes before reading the clock.
        loss = float(trainer.strategy.reduce(self._loss, reduce_op="mean")) if due else 0.0
        now = time.perf_counter()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        if not due:
            return
        if not math.isfinite(loss):
            raise Diverged(f"The loss was no longer finite by step {self.steps}.")
        tokens = self.tokens - self._tokens_before
        self.latest = {
            "train/loss": loss / tokens,
            "train/lr": self._rate,
            "train/grad_norm": float(self._grad_norm),
            "train/tokens_per_second": tokens / (self.seconds - self._seconds_before),
        }
        self._loss, self._tokens_before, self._seconds_before = 0.0, self.tokens, self.seconds
        self.report(trainer, self.latest)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        scores = cast("TransformerModule", module).scores
        if scores is not None and self.steps and not trainer.sanity_checking:
            self.report(trainer, {f"val/{name}": x for name, x in scores.metrics.items()})
        self._clock = time.perf_counter()

    def _flops(self, trainer: Trainer) -> float:
        module = cast("TransformerModule", trainer.lightning_module)
        return self.tokens * module.cost_on(module.data).flops_per_token

    def report(self, trainer: Trainer, values: dict[str, float]) -> None:
        """Log `values` against the steps, target tokens and FLOPs so far."""
        row = {"step": self.steps, "tokens": self.tokens, "flops": self._flops(trainer)}
        row |= {name: value for name, value in values.items() if math.isfinite(value)}
        for logger in trainer.loggers if trainer.is_global_zero else []:
            logger.log_metrics(row, self.steps)
