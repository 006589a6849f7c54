"""The LightningModule."""

import json
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from xformer_lab.data.batching import Batch, Step
from xformer_lab.data.module import Scored, TaskData, run_seed
from xformer_lab.data.splits import MissingSplit
from xformer_lab.data.tasks import Split
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.errors import require
from xformer_lab.hashing import derive_seed
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.cost import Cost, cost
from xformer_lab.model.parts import build, plugins
from xformer_lab.model.transformer import Transformer
from xformer_lab.training.config import OptimConfig
from xformer_lab.training.evaluation import Scores, Tally, score, tally
from xformer_lab.training.loss import projected_loss
from xformer_lab.training.monitor import Monitor
from xformer_lab.training.rank import RankProbe


def require_supported(trainer: Trainer) -> None:
    require(
        trainer.precision in ("32-true", "bf16-mixed"),
        f"trainer.precision is 32-true or bf16-mixed, not {trainer.precision}.",
    )
    require(
        trainer.accumulate_grad_batches == 1,
        "trainer.accumulate_grad_batches must be 1: data.batch_tokens is the size of a step, "
        "and data.micro_tokens divides it.",
    )


def require_fit(config: ModelConfig, data: TaskData, stage: str) -> None:
    """Refuse data that such a model could not get through, before any of it is used."""
    for key, value in data.interface().items():
        mine = getattr(config, key)
        require(mine == value, f"The model has {key}={mine}, and the data needs {value}.")
    sets = {}
    if stage != "test":
        sets["validation"] = data.evaluation("val").examples
    if stage != "validate":
        with suppress(MissingSplit) if stage == "fit" else nullcontext():
            sets["test"] = data.evaluation("test").examples
    if stage == "fit":
        sets["training"] = data.task.training
    for stack in config.stacks:
        with torch.device("meta"):
            positions = build("positions", config.of_stack(stack))
        for name, examples in sets.items():
            longest = int(examples.lengths[stack == "decoder"].max())
            positions.require_room(longest, f"A {name} sentence")


class TransformerModule(LightningModule):
    """Takes the fields of `ModelConfig`, and mappings of those of `OptimConfig` and `DecodeConfig`.

    It trains on a `TaskData`, whose `interface()` gives the fields that follow from the data.
    """

    def __init__(
        self,
        optim: Mapping[str, Any] | None = None,
        decode: Mapping[str, Any] | None = None,
        **model: Any,
    ) -> None:
        super().__init__()
        self.optim, self.decode = OptimConfig(**optim or {}), DecodeConfig(**decode or {})
        self.model = Transformer(ModelConfig(**model))
        # Plain data only, so that a checkpoint loads with weights_only=True.
        settings = asdict(self.model.config) | {"optim": asdict(self.optim)}
        plain = json.loads(json.dumps(settings, default=lambda number: number.item()))
        self.save_hyperparameters(plain, logger=False)
        self.plugins = plugins(self.model.config)
        self.monitor = Monitor()
        self.scores: Scores | None = None  # of the latest evaluation
        self._tallies: list[Tally] = []
        self._cost: Cost | None = None

    @property
    def data(self) -> TaskData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def cost_on(self, data: TaskData) -> Cost:
        """At the training data's mean lengths."""
        if self._cost is None:
            src, tgt = (round(float(side.mean())) for side in data.task.training.lengths)
            self._cost = cost(self.model.config, src, tgt)
        return self._cost

    def configure_callbacks(self) -> list[Callback]:
        return [self.monitor, RankProbe()]

    def setup(self, stage: str) -> None:
        require_supported(self.trainer)
        require_fit(self.model.config, self.data, stage)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        tokenizer = self.data.task.tokenizer
        checkpoint["tokenizer"] = None if tokenizer is None else tokenizer.model
        checkpoint["data"] = asdict(self.data.config)
        checkpoint["plugins"] = self.plugins

    # Training

    def training_step(self, step: Step, index: int) -> Tensor:
        # Dropout is a function of these three, so a resumed run needs no saved random state.
        seed = derive_seed("dropout", run_seed(), self.global_step, self.global_rank)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

        # DDP averages over ranks, so this makes it the mean over the tokens of the whole step.
        scale = self.trainer.world_size / step.tokens
        earlier: Tensor | float = 0.0
        for batch in step.batches[:-1]:
            # Inside DDP's forward pass these gradients stay local. They are exchanged once, with
            # those of the last micro-batch, which Lightning differentiates.
            loss = self._loss(batch) * scale
            with torch.autocast(self.device.type, enabled=False):
                loss.backward()
            earlier += loss.detach()
        return self._loss(step.batches[-1]) * scale + earlier

    def _loss(self, batch: Batch) -> Tensor:
        states = self.model(batch.src, batch.tgt).flatten(0, 1).index_select(0, batch.scored)
        smoothing = self.model.config.label_smoothing
        return projected_loss(states, self.model.output, batch.labels, smoothing)

    def optimizer_zero_grad(self, *args: Any, **kwargs: Any) -> None:
        """Lightning calls this after `training_step`, where it would erase the micro-batches."""

    def on_train_batch_start(self, step: Step, index: int) -> None:
        self.trainer.optimizers[0].zero_grad()

    def configure_gradient_clipping(
        self,
        optimizer: torch.optim.Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Lightning's own refuses fused Adam under mixed precision."""
        if gradient_clip_val and gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
        elif gradient_clip_val:
            torch.nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val, foreach=True)

    def configure_optimizers(self) -> Any:
        config, last_step = self.optim, self.trainer.estimated_stepping_batches
        require(
            config.schedule != "linear" or 0 < last_step < float("inf"),
            "optim.schedule=linear needs trainer.max_steps or trainer.max_epochs.",
        )
        matrices = [p for p in self.parameters() if p.dim() > 1]
        vectors = [p for p in self.parameters() if p.dim() <= 1]
        groups: list[dict] = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
        adam = torch.optim.AdamW(
            groups,
            lr=config.peak(self.model.config.d_model),
            betas=(config.beta1, config.beta2),
            eps=config.eps,
            weight_decay=config.weight_decay,
            fused=True,
        )
        rate = torch.optim.lr_scheduler.LambdaLR(adam, lambda i: config.factor(i + 1, last_step))
        return {"optimizer": adam, "lr_scheduler": {"scheduler": rate, "interval": "step"}}

    # Evaluation

    def validation_step(self, share: list[Scored], index: int) -> None:
        final = self.trainer.state.fn != TrainerFn.FITTING
        wanted = final or (self.decode.while_training and not self.trainer.sanity_checking)
        self._tallies += [tally(self.model, one, self.decode if wanted else None) for one in share]

    def test_step(self, share: list[Scored], index: int) -> None:
        self.validation_step(share, index)

    def on_validation_epoch_end(self) -> None:
        self._score("val")

    def on_test_epoch_end(self) -> None:
        self._score("test")

    def _score(self, split: Split) -> None:
        tallies, self._tallies = self._tallies, []
        self.scores = score(tallies, self.data, split, self.decode)
        # For callbacks, and for what `validate` returns. The monitor logs them with their axes.
        metrics = {f"{split}/{name}": value for name, value in self.scores.metrics.items()}
        self.log_dict(metrics, sync_dist=True)
