"""The options of `fit`, `validate` and `test`, other than Lightning's own. Needs no torch."""

from jsonargparse import ArgumentParser

from xformer_lab.data.config import DataConfig
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.model.config import DATA_FIELDS, ModelConfig
from xformer_lab.training.config import CheckpointConfig, OptimConfig, WandbConfig

SECTIONS = {
    "model": ModelConfig,
    "data": DataConfig,
    "optim": OptimConfig,
    "decode": DecodeConfig,
    "checkpoint": CheckpointConfig,
    "wandb": WandbConfig,
}

# Where we depart from the defaults of Lightning's Trainer.
TRAINER_DEFAULTS = {
    "max_steps": 100_000,
    "devices": 1,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "use_distributed_sampler": False,
    "default_root_dir": "runs",
}


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seed_everything", type=int, default=1, help="Seeds weights, batches and dropout."
    )
    parser.add_argument(
        "--variant",
        type=str,
        default="base",
        help="A name, then overrides of the config files: 'A1 model.heads=1'.",
    )
    parser.add_argument(
        "--run_dir",
        type=str | None,
        help="The run folder; unset, fit derives one in trainer.default_root_dir from the config.",
    )
    parser.add_argument(
        "--ckpt_path", type=str | None, help="A checkpoint to start from, or to score."
    )
    for name, section in SECTIONS.items():
        skip = set(DATA_FIELDS) if section is ModelConfig else set()
        parser.add_class_arguments(section, name, skip=skip, instantiate=False)
    parser.add_argument(
        "--model.match_parameters",
        type=bool,
        default=False,
        help="Adjust d_ff so that the model has the baseline's parameter count.",
    )


def help_parser(command: str, description: str) -> ArgumentParser:
    defaults = ", ".join(f"{key}={value}" for key, value in TRAINER_DEFAULTS.items())
    parser = ArgumentParser(
        prog=f"xformer-lab {command}",
        usage="%(prog)s [--config FILE]... [--KEY VALUE]...",
        description=description,
        epilog="--trainer.KEY takes every argument of Lightning's Trainer; --print_config lists "
        f"them. These have other defaults: {defaults}. precision follows the hardware.",
        print_config=None,
    )
    parser.add_argument(
        "-c", "--config", help="A YAML file, a shipped experiment's name, or JSON. Later ones win."
    )
    parser.add_argument(
        "--print_config", action="store_true", help="Print the resolved config and exit."
    )
    add_options(parser)
    return parser
