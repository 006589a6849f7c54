"""The LightningDataModule."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from lightning.pytorch import LightningDataModule

from xformer_lab.data.batching import Batch, Plan, Step, evaluation_groups
from xformer_lab.data.config import DataConfig
from xformer_lab.data.puzzles import ConvexHull, Sorting
from xformer_lab.data.tasks import LanguageModel, Memorization, Split, Task, Translation
from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.errors import require

TASKS: dict[str, type[Task]] = {
    "translation": Translation,
    "language_model": LanguageModel,
    "sorting": Sorting,
    "convex_hull": ConvexHull,
    "memorization": Memorization,
}


def run_seed() -> int:
    """What `seed_everything` was given; Lightning hands it to every rank."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class Scored(NamedTuple):
    """A batch of an evaluation set, and its sentences' places there."""

    rows: list[int]
    batch: Batch


@dataclass
class _Steps:
    """An epoch, as Lightning counts it. Each item is made when it is asked for."""

    length: int
    current: Callable[[], Step]

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Step]:
        while True:
            yield self.current()

    # With these two, Lightning knows that a resume continues where it left off. The step is all
    # the state there is, and Lightning keeps it.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


@dataclass
class _Share:
    """One rank's evaluation batches. Not a list, which Lightning would take for many loaders."""

    items: list[list[Scored]]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[list[Scored]]:
        return iter(self.items)


class TaskData(LightningDataModule):
    """Takes the fields of `DataConfig`. A run's `tokenizer` is for scoring that run."""

    def __init__(self, tokenizer: Tokenizer | None = None, **settings: Any) -> None:
        super().__init__()
        if isinstance(settings.get("path"), os.PathLike):
            settings["path"] = os.fspath(settings["path"])
        self.config = DataConfig(**settings)
        require(self.config.task in TASKS, f"data.task is one of {', '.join(TASKS)}.")
        self.task = TASKS[self.config.task](self.config, tokenizer)
        self.evaluation = cache(self.task.evaluation)
        self._plans = cache(self._draw_plan)

    def interface(self) -> dict[str, Any]:
        """The model's settings that follow from the data. This prepares the data."""
        return self.task.interface()

    @property
    def plan(self) -> Plan:
        return self._plans(run_seed())

    def _draw_plan(self, seed: int) -> Plan:
        longest, budget = int(self.task.training.widths.max()), self.config.batch_tokens
        require(
            longest <= budget,
            f"data.batch_tokens is {budget}, and one training sentence has {longest} tokens. "
            "Raise it, or lower data.max_length.",
        )
        return Plan(self.task.training, budget, seed)

    def train_dataloader(self) -> _Steps:
        trainer, plan, examples = self.trainer, self.plan, self.task.training
        assert trainer is not None
        micro_tokens = self.config.micro_tokens or _fitting_tokens(trainer.strategy.root_device)
        share = trainer.global_rank, trainer.world_size, micro_tokens
        return _Steps(len(plan), lambda: examples.step(plan[trainer.global_step], *share))

    def val_dataloader(self) -> _Share:
        return self._share("val")

    def test_dataloader(self) -> _Share:
        return self._share("test")

    def _share(self, split: Split) -> _Share:
        """Whole batches are dealt out, so each is the same on any number of ranks.

        Every rank gets equally many items, each a list of one batch or of none.
        """
        trainer, examples = self.trainer, self.evaluation(split).examples
        assert trainer is not None
        groups = evaluation_groups(examples.lengths[0], trainer.strategy.root_device)
        turns = range(trainer.global_rank, len(groups) + trainer.global_rank, trainer.world_size)
        return _Share(
            [[Scored(g.tolist(), examples.batch(g)) for g in groups[i : i + 1]] for i in turns]
        )


def _fitting_tokens(device: torch.device) -> int:
    """Sized for the paper's big model. On a CPU, larger batches are no faster."""
    if device.type != "cuda":
        return 4096
    return 512 * round(torch.cuda.get_device_properties(device).total_memory / 2**30)
