"""Writing checkpoints: at intervals, at the end, and when a signal stops the run."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.trainer.states import TrainerFn

from xformer_lab.runs.files import replacing
from xformer_lab.runs.folder import RunFolder
from xformer_lab.training.config import CheckpointConfig
from xformer_lab.training.weights import read_checkpoint


class Stopped(BaseException):
    """A signal ended the run, after a checkpoint. The process exits with `code`."""

    def __init__(self, signum: int) -> None:
        self.code = 128 + signum


class AtomicIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as stream:
            try:
                torch.save(checkpoint, stream)
            except RuntimeError as error:  # torch's writer buries the cause, such as a full disk
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


class Checkpoints(Checkpoint):
    """`last.ckpt` to resume from, and the weights of some steps before the end, to average."""

    def __init__(self, folder: RunFolder, config: CheckpointConfig, keep: int) -> None:
        self.folder, self.config, self.keep = folder, config, keep
        self.signum = 0
        self._saved_at = time.monotonic()

    @contextmanager
    def catching_signals(self, trainer: Trainer) -> Iterator[None]:
        """SIGTERM and Ctrl-C only set a flag. A second Ctrl-C acts at once."""

        def note(signum: int, frame: FrameType | None) -> None:
            self.signum = signum
            signal.signal(signal.SIGINT, signal.default_int_handler)

        # Lightning's handler starts a broadcast wherever the signal lands, which can hang ranks.
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        before = {s: signal.signal(s, note) for s in (signal.SIGTERM, signal.SIGINT)}
        try:
            yield
        finally:
            for signum, handler in before.items():
                signal.signal(signum, handler)

    def _agree(self, trainer: Trainer, *own: int) -> list[int]:
        """The largest of each value over the ranks: a signal may reach only one of them."""
        if trainer.world_size == 1:
            return list(own)
        values = torch.tensor(own, device=trainer.strategy.root_device)
        return trainer.strategy.reduce(values, reduce_op="max").tolist()

    def on_train_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        step, last = trainer.global_step, trainer.estimated_stepping_batches
        back, rest = divmod(last - step, self.config.every)
        if rest == 0 and 0 < back < self.keep:
            path = self.folder.checkpoints / f"step-{step:09d}.ckpt"
            trainer.save_checkpoint(path, weights_only=True)

        overdue = time.monotonic() - self._saved_at >= 60 * self.config.minutes
        signum, due = self._agree(trainer, self.signum, int(overdue))
        if step == last:
            trainer.limit_val_batches = 0  # the final scoring follows; spare it a twin
        elif signum or due:
            self._save(trainer)
            if signum:
                raise Stopped(signum)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save(trainer)

    def on_validation_batch_end(self, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
        if trainer.state.fn != TrainerFn.FITTING:  # all is saved by then
            [signum] = self._agree(trainer, self.signum)
            if signum:
                raise Stopped(signum)

    def _save(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.folder.last_checkpoint, weights_only=False)
        self._saved_at = time.monotonic()
