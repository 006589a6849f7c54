"""From a part's name or class path to the part. Built-in parts and plug-ins come the same way."""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from xformer_lab.errors import UserError, require, suggestion
from xformer_lab.hashing import fingerprint
from xformer_lab.model.basics import seeded
from xformer_lab.model.config import PART_KINDS, ModelConfig, PartSpec

# kind: (its module, the base class, the built-in classes by name)
_KINDS = {
    "positions": (
        "positions",
        "Positions",
        {
            "sinusoidal": "Sinusoidal",
            "learned": "Learned",
            "rotary": "Rotary",
            "alibi": "Alibi",
            "relative": "Relative",
            "none": "Positions",
        },
    ),
    "attention": (
        "attention",
        "Attention",
        {
            "scaled_dot": "ScaledDot",
            "dot": "Dot",
            "additive": "Additive",
            "cosine": "Cosine",
            "window": "Window",
        },
    ),
    "mixer": (
        "mixers",
        "Mixer",
        {"attention": "SelfAttention", "recurrent": "Recurrent", "convolutional": "Convolutional"},
    ),
    "ffn": ("feed_forward", "FeedForward", {"relu": "Relu", "gelu": "Gelu", "swiglu": "SwiGlu"}),
    "normalizer": ("norms", "Normalizer", {"layer": "LayerNorm", "rms": "RmsNorm"}),
}


def built_in(kind: str) -> list[str]:
    return [*_KINDS[kind][2], *(["none"] if kind == "ffn" else [])]


def unpack(kind: str, spec: PartSpec) -> tuple[str, dict[str, Any]]:
    """A part's name or class path, and its options."""
    if isinstance(spec, str):
        return spec, {}
    require(
        isinstance(spec, dict)
        and isinstance(spec.get("class_path"), str)
        and isinstance(spec.get("init_args", {}), dict)
        and set(spec) <= {"class_path", "init_args"},
        f"model.{kind} is a name, or a mapping of class_path and init_args, not {spec!r}.",
    )
    return spec["class_path"], spec.get("init_args", {})


def part_class(kind: str, name: str) -> type:
    module_name, base_name, classes = _KINDS[kind]
    module = importlib.import_module(f"{__package__}.{module_name}")
    if name in classes:
        return getattr(module, classes[name])
    require(
        "." in name,
        f"model.{kind} is {', '.join(built_in(kind))} or a class path, not {name!r}."
        + suggestion(name, built_in(kind)),
    )
    require(
        name.partition(".")[0] not in sys.stdlib_module_names and "__main__" not in name,
        f"model.{kind}: {name} is in a module of Python's own. Give your file another name.",
    )
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise UserError(f"model.{kind}: cannot import {name}: {error}") from None
    # Nothing else is ever called: a run folder may come from anyone.
    require(
        isinstance(found, type) and issubclass(found, getattr(module, base_name)),
        f"model.{kind}: {name} is no subclass of {module.__name__}.{base_name}.",
    )
    return found


def build(kind: str, config: ModelConfig, *args: Any) -> Any:
    name, options = unpack(kind, getattr(config, kind))
    cls = part_class(kind, name)
    try:
        with seeded(kind):
            return cls(config, *args, **options)
    except TypeError as error:
        raise UserError(f"model.{kind}={name} with init_args {options}: {error}") from error


def plugins(config: ModelConfig) -> dict[str, str]:
    """The user's own parts, each with a fingerprint of the files that define it."""
    stacks = [config.of_stack(stack) for stack in config.stacks]
    used = {(kind, unpack(kind, getattr(c, kind))[0]) for c in stacks for kind in PART_KINDS}
    return {
        name: _source_fingerprint(part_class(kind, name))
        for kind, name in sorted(used)
        if name not in built_in(kind)
    }


def _source_fingerprint(cls: type) -> str:
    """Covers the class's file, and the files in its folder that it imports from, in turn."""
    module = inspect.getmodule(cls)
    folder = Path(inspect.getfile(cls)).parent
    sources: dict[Path, str] = {}
    pending = [module]
    while pending:
        module = pending.pop()
        file = Path(getattr(module, "__file__", None) or "/")
        installed = "site-packages" in file.parts and "site-packages" not in folder.parts
        ours = module is not None and module.__name__.startswith("xformer_lab")
        if file.is_relative_to(folder) and not (installed or ours or file in sources):
            sources[file] = file.read_text(errors="replace")
            pending += map(inspect.getmodule, vars(module).values())
    return fingerprint(sorted(sources.values()))
