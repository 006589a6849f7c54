"""Our LightningCLI: from a resolved config to the data, the module and the Trainer."""

import logging
import os
import warnings
from collections.abc import Sequence
from typing import Any

from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from xformer_lab.cli.resolve import Config, parser
from xformer_lab.data.module import TaskData
from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.errors import UserError
from xformer_lab.training import hardware
from xformer_lab.training.checkpoints import AtomicIO
from xformer_lab.training.module import TransformerModule, require_supported
from xformer_lab.training.progress import Progress


def quieten_lightning() -> None:
    """Its banners and tips are about choices that are made for the user here."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return value if isinstance(value, list) else [value]


def make_trainer(
    settings: dict[str, Any], callbacks: Sequence[Callback] = (), loggers: Sequence[Logger] = ()
) -> Trainer:
    """A Trainer with the user's `settings`, our additions, and what the hardware decides."""
    settings = dict(settings)
    if settings["accelerator"] == "auto":
        settings["accelerator"] = hardware.default_device().type
    settings["precision"] = settings["precision"] or hardware.native_precision(
        settings["accelerator"]
    )
    if isinstance(settings["val_check_interval"], int):  # steps, across the ends of epochs
        settings["check_val_every_n_epoch"] = None
    if os.environ.get("SLURM_NTASKS") == "1":  # one task was asked for: it starts its own ranks
        del os.environ["SLURM_NTASKS"]
    settings["callbacks"] = [*_listed(settings["callbacks"]), *callbacks]
    settings["logger"] = [*_listed(settings["logger"]), *loggers] or False
    settings["plugins"] = [*_listed(settings["plugins"]), AtomicIO()]
    try:
        trainer = Trainer(**settings)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"trainer: {' '.join(str(error).split())}") from None
    require_supported(trainer)
    return trainer


class LabCLI(LightningCLI):
    """Seeds, and builds `datamodule` and `model`. The Trainer waits for the run's callbacks."""

    model: TransformerModule
    datamodule: TaskData

    def __init__(self, config: Config, tokenizer: Tokenizer | None = None) -> None:
        quieten_lightning()
        hardware.tune_process()
        self.resolved, self.tokenizer = config, tokenizer
        super().__init__(TransformerModule, TaskData, run=False, load_from_checkpoint_support=False)

    def setup_parser(self, *args: Any, **kwargs: Any) -> None:
        self.parser = parser()

    def parse_arguments(self, *args: Any, **kwargs: Any) -> None:
        self.config = self.parser.parse_object(self.resolved)

    def instantiate_classes(self) -> None:
        config = self.resolved
        self.config_init = self.parser.instantiate(self.config)
        self.datamodule = TaskData(self.tokenizer, **config["data"])
        self.model = TransformerModule(
            config["optim"], config["decode"], **config["model"], **self.datamodule.interface()
        )

    def instantiate_trainer(
        self, callbacks: Sequence[Callback] = (), loggers: Sequence[Logger] = (), **changes: Any
    ) -> Trainer:
        settings = self.config_init.trainer.as_dict() | changes
        if settings["enable_progress_bar"] is not False:
            callbacks = [*callbacks, Progress(self.model.monitor)]
        return make_trainer(settings, callbacks, loggers)
