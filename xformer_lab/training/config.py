"""Settings of the optimizer, the checkpoints and W&B."""

from dataclasses import dataclass
from typing import Literal

from xformer_lab.errors import require, require_at_least, require_fraction, require_positive


@dataclass(frozen=True)
class OptimConfig:
    """Adam and its schedule. The defaults are the paper's.

    Args:
        lr: The peak rate; unset, the paper's (d_model * warmup) ^ -0.5.
        warmup: Steps over which the rate rises to its peak.
        schedule: How it then falls: as 1 / sqrt(step), or in a line to 0 after the last step.
        beta1: Decay of the mean gradient.
        beta2: Decay of the mean squared gradient.
        eps: Added to the denominator.
        weight_decay: Decoupled decay of matrices, as in AdamW.
    """

    lr: float | None = None
    warmup: int = 4000
    schedule: Literal["inverse_sqrt", "linear"] = "inverse_sqrt"
    beta1: float = 0.9
    beta2: float = 0.98
    eps: float = 1e-9
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        require_at_least(1, "optim", self, "warmup")
        require_at_least(0, "optim", self, "weight_decay")
        require_fraction("optim", self, "beta1", "beta2")
        require_positive("optim", self, "lr", "eps")
        require(
            self.schedule in ("inverse_sqrt", "linear"),
            f"optim.schedule is inverse_sqrt or linear, not {self.schedule!r}.",
        )

    def peak(self, d_model: int) -> float:
        return self.lr or (d_model * self.warmup) ** -0.5

    def factor(self, step: int, last_step: float) -> float:
        """The share of the peak rate at `step`, which counts from 1."""
        if step <= self.warmup:
            return step / self.warmup
        if self.schedule == "linear":
            return max(0, last_step + 1 - step) / max(1, last_step + 1 - self.warmup)
        return (self.warmup / step) ** 0.5


@dataclass(frozen=True)
class CheckpointConfig:
    """Checkpoints.

    Args:
        minutes: Time between two checkpoints to resume from.
        every: Steps between two kept checkpoints, counted back from the last step.
        keep: Checkpoints kept for averaging, the final one included; unset, decode.average.
    """

    minutes: float = 5.0
    every: int = 1500
    keep: int | None = None

    def __post_init__(self) -> None:
        require_at_least(0, "checkpoint", self, "minutes")
        require_at_least(1, "checkpoint", self, "every", "keep")


@dataclass(frozen=True)
class WandbConfig:
    """Weights & Biases.

    Args:
        mode: Unset, WANDB_MODE; without that, online if you are logged in, and otherwise offline.
        project: The project; unset, WANDB_PROJECT, and without that xformer-lab.
        entity: The team or user; unset, your default.
        sweep: The name of the study that the run belongs to; a sweep sets it.
        samples: Upload a table of this many translations. It holds corpus text.
        artifact: Upload the final checkpoint and the tokenizer.
    """

    mode: Literal["online", "offline", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None
    sweep: str | None = None
    samples: int = 0
    artifact: bool = False

    def __post_init__(self) -> None:
        require_at_least(0, "wandb", self, "samples")
