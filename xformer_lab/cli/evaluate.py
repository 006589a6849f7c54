"""`xformer-lab validate` and `xformer-lab test`"""

import math
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.lab import LabCLI
from xformer_lab.cli.resolve import resolve
from xformer_lab.cli.stored import require_same_model, stored_settings
from xformer_lab.data.tasks import Split
from xformer_lab.errors import UserError, require
from xformer_lab.runs.documents import dump
from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.ownership import locked
from xformer_lab.runs.settings import Settings, flatten
from xformer_lab.training.run import add_scores, write_texts
from xformer_lab.training.tracking import Tracker
from xformer_lab.training.weights import (
    averaged,
    read_checkpoint,
    require_same_plugins,
    tokenizer_of,
    trained_checkpoint,
)

_NAMES = {
    "ppl": "perplexity",
    "bleu": "BLEU",
    "chrf": "chrF",
    "bleu_compound": "compound-split BLEU, the paper's; not comparable with sacreBLEU",
}


def print_scores(result: Result, split: Split) -> None:
    evaluation = result.evaluations[split]
    print(f"{result.data['label']}, {evaluation['name']}, {evaluation['sentences']:,} examples")
    for key, value in result.metrics.items():
        if key.startswith(f"{split}/"):
            name = key.partition("/")[2]
            signature = evaluation["signatures"].get(name, "")
            digits = 4 if name == "accuracy" else 2
            print(f"{key:<19}{value:9.{digits}f}  {_NAMES.get(name, name)}  {signature}".rstrip())


def _checkpoint_path(arguments: Arguments) -> Path:
    if path := arguments.get("ckpt_path"):
        return Path(path)
    if folder := arguments.get("run_dir"):
        return trained_checkpoint(RunFolder(folder))
    raise UserError("Which model? Give --run_dir DIR, or --ckpt_path FILE.")


def _own_settings(folder: RunFolder) -> Settings:
    """What a run folder may decide: nothing of the Trainer's, and no upload."""
    config = folder.config()
    kept = {key: config[key] for key in ("seed_everything", "variant", "data", "decode", "wandb")}
    return flatten(kept) | {"wandb.samples": 0, "wandb.artifact": False}


def evaluate(arguments: Arguments, split: Split) -> None:
    path = _checkpoint_path(arguments)
    checkpoint, folder = read_checkpoint(path), RunFolder(path.resolve().parent.parent)
    stored = [stored_settings(checkpoint), *([_own_settings(folder)] if folder.exists() else [])]
    config = resolve(replace(arguments, documents=stored + arguments.documents))
    if arguments.print_config:
        print(dump(config), end="")
        return
    require_same_model(config, checkpoint)

    cli = LabCLI(config, tokenizer_of(checkpoint))
    whole = {"limit_val_batches": None, "limit_test_batches": None, "enable_checkpointing": False}
    module, trainer = cli.model, cli.instantiate_trainer((), (), **whole)
    require_same_plugins(module.model.config, checkpoint)
    module.load_state_dict(averaged(path, module.decode.average, checkpoint)["state_dict"])

    # The validation scores of a run are those that its own `fit` ended with.
    final = folder.exists() and path.resolve() == folder.last_checkpoint
    records = split == "test" and final and folder.result().status == "finished"
    with locked(folder) if records and trainer.is_global_zero else nullcontext():
        (trainer.test if split == "test" else trainer.validate)(
            module, cli.datamodule, verbose=False
        )
        if not trainer.is_global_zero:
            return
        label = {"label": cli.datamodule.task.label}
        result = folder.result() if records else Result()
        add_scores(result, module, split)
        require(math.isfinite(result.metrics[f"{split}/ppl"]), "This model's loss is not finite.")
        print(f"{path}, step {checkpoint['global_step']:,}")
        print_scores(replace(result, data=label), split)
        if records:
            write_texts(folder, module, split)
            tracker = Tracker(folder, folder.config() | {"wandb": config["wandb"]})
            tracker.open(result)
            folder.write_result(result)
            scores = {k: v for k, v in result.metrics.items() if k.startswith("test/")}
            axes = {"tokens": result.target_tokens, "flops": result.train_flops}
            tracker.log_metrics(axes | scores, result.steps)
            tracker.upload_requested(split)
            tracker.close(result, 0)
