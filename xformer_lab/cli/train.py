"""`xformer-lab fit`"""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch import Trainer

from xformer_lab.cli import agent
from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.evaluate import print_scores
from xformer_lab.cli.lab import LabCLI
from xformer_lab.cli.resolve import Config, model_config, resolve
from xformer_lab.cli.stored import require_same_model, stored_settings
from xformer_lab.data.module import TaskData
from xformer_lab.errors import require
from xformer_lab.hashing import fingerprint
from xformer_lab.runs.documents import dump
from xformer_lab.runs.layout import folder_name
from xformer_lab.runs.settings import recipe
from xformer_lab.training.checkpoints import Stopped
from xformer_lab.training.module import require_fit
from xformer_lab.training.run import Run
from xformer_lab.training.tracking import agent_run_id
from xformer_lab.training.weights import read_checkpoint, tokenizer_of


def last_step(config: Config, data: TaskData) -> int:
    """-1 if there is none. Epochs become steps here, as Lightning miscounts them on a resume."""
    trainer, epoch = config["trainer"], len(data.plan)
    if (limit := trainer["limit_train_batches"]) is not None:
        epoch = min(epoch, limit) if isinstance(limit, int) else int(epoch * limit)
        require(epoch > 0, f"trainer.limit_train_batches={limit} leaves no step to make.")
    limits = [trainer["max_steps"], (trainer["max_epochs"] or -1) * epoch]
    return min((steps for steps in limits if steps > 0), default=-1)


def check_feasible(config: Config, data: TaskData) -> None:
    """Refuse now what would otherwise stop the run after some training."""
    require_fit(model_config(config, data.interface()), data, "fit")
    steps, average = last_step(config, data), config["decode"]["average"]
    every = config["checkpoint"]["every"]
    require(
        average == 1 or (average - 1) * every < steps,
        f"decode.average={average} with checkpoint.every={every} needs more than "
        f"{(average - 1) * every} steps, and this run makes {steps}.",
    )


def _config(arguments: Arguments) -> Config:
    if agent_run_id():
        return agent.cell_config(arguments)
    if start := arguments.get("ckpt_path"):
        stored = stored_settings(read_checkpoint(Path(start)))
        arguments = replace(arguments, documents=[stored, *arguments.documents])
    return resolve(arguments)


def train(arguments: Arguments) -> None:
    config = _config(arguments)
    if arguments.print_config:
        print(dump(config), end="")
        return
    if config["run_dir"] is None:
        # The same command finds the same folder again, and any other config gets its own.
        unique = fingerprint(recipe(config), config["data"]["path"], config["seed_everything"])
        name = f"{folder_name(config['variant'])}-{unique[:8]}"
        config["run_dir"] = str(Path(config["trainer"]["default_root_dir"], name))

    cli = LabCLI(config)
    check_feasible(config, cli.datamodule)
    if config["ckpt_path"]:
        checkpoint = read_checkpoint(Path(config["ckpt_path"]))
        require_same_model(config, checkpoint)
        theirs, mine = tokenizer_of(checkpoint), cli.datamodule.task.tokenizer
        require(
            (theirs and theirs.model) == (mine and mine.model),
            f"{config['ckpt_path']} was trained with another tokenizer than this data gives.",
        )
    run = Run(config, cli.model, cli.datamodule)
    steps = last_step(config, cli.datamodule)
    trainer = cli.instantiate_trainer(run.callbacks, run.loggers, max_steps=steps, max_epochs=-1)
    if trainer.is_global_zero:
        data = run.result.data
        dropped = "".join(
            f", {n:,} dropped as {why}" for why, n in data.get("dropped", {}).items() if n
        )
        print(
            f"{config['run_dir']}: {data['label']}, {data['pairs']:,} examples{dropped}",
            file=sys.stderr,
        )
    try:
        result = run.fit(trainer)
    except Stopped as stop:
        _leave(trainer, stop)
    if trainer.is_global_zero:
        outcome = result.error or f"{result.steps:,} steps in {result.train_seconds:,.0f} s."
        print(f"{config['run_dir']}: {result.status}. {outcome}")
        if "val" in result.evaluations:
            print_scores(result, "val")


def _leave(trainer: Trainer, stop: Stopped) -> None:
    # A launcher kills all ranks once one exits with an error, so they wait for rank 0's records.
    if torch.distributed.is_initialized():
        trainer.strategy.barrier()
    if trainer.is_global_zero:
        print(
            f"Stopped at step {trainer.global_step}. The same command continues.", file=sys.stderr
        )
    launcher = getattr(trainer.strategy, "cluster_environment", None)
    ours = isinstance(launcher, LightningEnvironment) and trainer.local_rank > 0
    sys.exit(0 if ours else stop.code)
