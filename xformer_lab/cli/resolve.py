"""From what was asked for to a complete, checked config of plain data."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentError
from lightning.pytorch import Trainer
from lightning.pytorch.cli import LightningArgumentParser

from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.options import SECTIONS, TRAINER_DEFAULTS, add_options
from xformer_lab.data.module import TaskData
from xformer_lab.errors import UserError, require, suggestion
from xformer_lab.model.config import PART_KINDS, ModelConfig
from xformer_lab.model.cost import matching_d_ff
from xformer_lab.model.parts import built_in, part_class, unpack
from xformer_lab.runs.settings import flatten

Config = dict[str, Any]


@cache
def parser() -> LightningArgumentParser:
    made = LightningArgumentParser(allow_abbrev=False, exit_on_error=False, print_config=None)
    add_options(made)
    made.add_lightning_class_args(Trainer, "trainer")
    made.set_defaults({f"trainer.{key}": value for key, value in TRAINER_DEFAULTS.items()})
    return made


@cache
def _defaults() -> Config:
    return json.loads(parser().dump(parser().get_defaults(), format="json", skip_unset=False))


def _require_known(key: str) -> None:
    known = [
        f"{name}.{inner}" if inner else name
        for name, section in _defaults().items()
        for inner in (section if isinstance(section, dict) else [""])
    ]
    head = ".".join(key.removesuffix("+").split(".")[:2])
    require(head in known, f"There is no setting {key}.{suggestion(head, known)}")


def _parse(given: Config, flags: list[str]) -> Config:
    for key in [*flatten(given), *(flag[2:].partition("=")[0] for flag in flags)]:
        _require_known(key)
    for key, value in given.get("model", {}).items():
        if key in ("norm", *PART_KINDS):
            require(
                value not in (None, False, "None"),
                f'model.{key} cannot be null or false: "off" is the word none.',
            )
    try:
        parsed = parser().parse_args(flags, parser().parse_object(given))
    except ArgumentError as error:
        raise UserError(_one_line(str(error))) from None
    config = json.loads(parser().dump(parsed, format="json", skip_unset=False))
    for key, value in flatten({name: config[name] for name in _defaults()}).items():
        required = key.partition(".")[0] != "trainer" and flatten(_defaults()).get(key) is not None
        require(value is not None or not required, f"{key} needs a value, and is null.")
    return config


def _one_line(message: str) -> str:
    """jsonargparse lists every branch of a union, each on lines of its own."""
    key = re.search(r'key "([^"]+)"', message)
    value = re.search(r"(?:Given|Got) value: (.*)", message)
    wanted = re.findall(r"Expected an? (?:<class '(\w+)'>|typing\.Literal\[(.*?)\])", message)
    if not (key and value and wanted):
        return " ".join(message.split())
    words = {"int": "a whole number", "float": "a number", "str": "text", "bool": "true or false"}
    kinds = [words.get(kind, kind) or f"one of {among}" for kind, among in wanted]
    kinds = [kind for kind in dict.fromkeys(kinds) if kind != "NoneType"]
    return f"{key[1]} must be {' or '.join(kinds)}, not {value[1]}."


def model_config(config: Config, interface: dict[str, Any]) -> ModelConfig:
    return ModelConfig(**config["model"], **interface)


def _settle_parts(settings: Config) -> None:
    """Give each part one spelling, so that equal models have equal configs."""
    for kind in PART_KINDS:
        if kind in settings:
            spec = settings[kind]
            if isinstance(spec, dict):  # options alone are those of the default part
                spec = {"class_path": _defaults()["model"][kind]} | spec
            name, options = unpack(kind, spec)
            if name not in built_in(kind):
                part_class(kind, name)
            settings[kind] = {"class_path": name, "init_args": options} if options else name


def _settle_model(config: Config, interface: dict[str, Any]) -> None:
    settings = config["model"]
    _settle_parts(settings)
    model = model_config(config, interface)
    for stack in model.stacks:
        typed = _parse({"model": settings[stack]}, [])["model"] if settings[stack] else {}
        settings[stack] = {key: typed[key] for key in settings[stack]}
        for kind in PART_KINDS:
            if isinstance(spec := settings[stack].get(kind), dict):
                settings[stack][kind] = {"class_path": unpack(kind, settings[kind])[0]} | spec
        _settle_parts(settings[stack])
        own = replace(model, **{stack: settings[stack]}).of_stack(stack)
        settings[stack] |= {"d_k": own.key_width, "d_v": own.value_width}
    settings |= {"d_k": model.key_width, "d_v": model.value_width}
    for stack in model.stacks:
        settings[stack] = {k: v for k, v in settings[stack].items() if v != settings[k]}


def _check_trainer(config: Config) -> None:
    trainer = config["trainer"]
    require(
        trainer["max_steps"] > 0
        or (trainer["max_steps"] == -1 and bool(trainer["max_epochs"] or trainer["max_time"])),
        "trainer.max_steps must be above 0, or -1 with trainer.max_epochs or trainer.max_time.",
    )
    require(trainer["max_epochs"] != 0, "trainer.max_epochs must be above 0.")
    for key, why in (
        ("overfit_batches", "train on a small data.train instead"),
        ("barebones", "a run needs its callbacks"),
        ("use_distributed_sampler", "the batch plan divides the data itself"),
    ):
        require(not trainer[key], f"trainer.{key} is not supported: {why}.")
    require(trainer["enable_checkpointing"] is not False, "A run cannot do without checkpoints.")
    saving, average = config["checkpoint"], config["decode"]["average"]
    require(
        average <= (saving["keep"] or average),
        f"decode.average is {average}, and checkpoint.keep only {saving['keep']}.",
    )


def resolve(arguments: Arguments, baseline: Arguments | None = None, dry: bool = False) -> Config:
    """`baseline` is what `model.match_parameters` matches; if `dry`, no data is read for that."""
    config = _parse(*arguments.merged())
    match_parameters = config["model"].pop("match_parameters")
    require(0 <= config["seed_everything"] < 2**32, "seed_everything must be from 0 to 2^32 - 1.")
    for name, section in SECTIONS.items():
        if section is not ModelConfig:
            section(**config[name])
    _check_trainer(config)
    path = config["data"]["path"]
    if path and Path(path).expanduser().is_dir():
        config["data"]["path"] = str(Path(path).expanduser().resolve())

    _settle_model(config, TaskData(**config["data"]).task.interface(nominal=True))
    if match_parameters:
        baseline = baseline or replace(arguments, flags=[*arguments.flags, ("variant", "base")])
        plain = replace(baseline, flags=[*baseline.flags, ("model.match_parameters", "false")])
        mine, theirs = (
            model_config(c, TaskData(**c["data"]).task.interface(nominal=dry))
            for c in (config, resolve(plain))
        )
        config["model"]["d_ff"] = matching_d_ff(mine, theirs)
    return config
