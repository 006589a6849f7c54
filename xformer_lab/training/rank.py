"""Logs each layer's distance from rank 1 while a model trains."""

from typing import TYPE_CHECKING, cast

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from xformer_lab.analysis.rank import SENTENCES, by_layer, relative_residual
from xformer_lab.analysis.samples import sample

if TYPE_CHECKING:
    from xformer_lab.training.module import TransformerModule


class RankProbe(Callback):
    """At each validation, logs rank/<stack>/<layer> for the same few validation sentences."""

    # This hook comes before the one in which the monitor restarts its clock of training time.
    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        ours = cast("TransformerModule", module)
        if trainer.sanity_checking or not trainer.is_global_zero or not ours.monitor.steps:
            return
        batches = sample(ours.data.evaluation("val").examples, SENTENCES, module.device)
        with torch.autocast(module.device.type, enabled=False):
            residuals = by_layer(ours.model, batches, relative_residual)
        values = {
            f"rank/{stack}/{layer}": value
            for stack, found in residuals.items()
            for layer, value in enumerate(found[0].mean(dim=1).tolist())
        }
        ours.monitor.report(trainer, values)
