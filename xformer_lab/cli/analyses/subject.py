"""What `analyze` looks at: a trained run, an untrained config or BERT."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch

from xformer_lab.analysis import bert
from xformer_lab.analysis.samples import sample
from xformer_lab.cli.arguments import read_arguments
from xformer_lab.cli.resolve import Config, model_config, resolve
from xformer_lab.data.batching import Batch, Examples
from xformer_lab.data.module import TaskData
from xformer_lab.data.readers import read_aligned
from xformer_lab.data.tasks import Task
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.errors import require
from xformer_lab.model.transformer import Transformer
from xformer_lab.runs.folder import RunFolder
from xformer_lab.training.hardware import default_device
from xformer_lab.training.weights import averaged, model_of, tokenizer_of, trained_checkpoint


@dataclass
class Subject:
    name: str
    model: Transformer
    examples: Callable[[], Examples]  # not yet read: a sentence of the user's needs no corpus
    out: Path
    task: Task | None = None
    decode: DecodeConfig = field(default_factory=DecodeConfig)

    def __post_init__(self) -> None:
        self.device = default_device()
        self.model.to(self.device).eval()

    def batches(self, count: int | None) -> list[Batch]:
        return sample(self.examples(), count, self.device)


def open_subject(options: Namespace) -> Subject:
    require(
        bool(options.run_dir or options.settings),
        "Which model? Give RUN_DIR, or --config FILE for an untrained one.",
    )
    return _run(options) if options.run_dir else _untrained(options)


def _name(config: Config, age: str) -> str:
    task = config["data"]["task"].replace("_", " ").capitalize()
    return f"{task}, {config['variant']}, seed {config['seed_everything']}, {age}"


def _validation(task: Task) -> Callable[[], Examples]:
    return lambda: task.evaluation("val").examples


def _run(options: Namespace) -> Subject:
    folder, changes = RunFolder(options.run_dir), {}
    for setting in options.settings:
        flag, _, value = setting.partition("=")
        require(
            flag in ("--data.path", "--data.val"),
            f"{flag} is for an untrained model, and {folder.path} holds a trained one.",
        )
        changes[flag.removeprefix("--data.")] = value
    path, result, config = trained_checkpoint(folder), folder.result(), folder.config()
    decode = DecodeConfig(**config["decode"])
    # The weights that the run was scored with, or the latest of a run that has not finished.
    checkpoint = averaged(path, decode.average if result.status == "finished" else 1)
    task = TaskData(tokenizer_of(checkpoint), **config["data"] | changes).task
    name = _name(config, f"step {checkpoint['global_step']:,}")
    out = options.out or folder.analysis
    return Subject(name, model_of(checkpoint), _validation(task), out, task, decode)


def _out(options: Namespace) -> Path:
    require(options.out is not None, "With no RUN_DIR to write into, give --out DIR.")
    return options.out


def _untrained(options: Namespace) -> Subject:
    out, config = _out(options), resolve(read_arguments(options.settings))
    task = TaskData(**config["data"]).task
    torch.manual_seed(config["seed_everything"])  # the weights that `fit` would start from
    model = Transformer(model_config(config, task.interface()))
    name = _name(config, "untrained")
    return Subject(name, model, _validation(task), out, task, DecodeConfig(**config["decode"]))


def open_pretrained(options: Namespace, passages: int) -> Subject:
    require(
        not options.run_dir and not options.settings,
        "--pretrained goes with neither RUN_DIR nor a config.",
    )
    require(options.text is not None, "--pretrained needs --text FILE to measure on.")
    require(options.text.exists(), f"There is no file {options.text}.")
    out = _out(options)
    torch.manual_seed(1)
    model, tokenizer = bert.load(options.pretrained, options.untrained)
    lines = (line for line, _ in read_aligned(options.text, options.text))
    examples = bert.passages(model, tokenizer, lines, passages)
    name = options.pretrained + ", untrained" * options.untrained
    return Subject(name, model, lambda: examples, out)
