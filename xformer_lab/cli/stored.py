"""The settings that a checkpoint was trained with, and what they forbid."""

from typing import Any

from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.resolve import Config, resolve
from xformer_lab.errors import require
from xformer_lab.model.config import DATA_FIELDS
from xformer_lab.runs.settings import Settings, describe, differences, flatten


def stored_settings(checkpoint: dict[str, Any]) -> Settings:
    model = {k: v for k, v in checkpoint["hyper_parameters"].items() if k not in DATA_FIELDS}
    return flatten({"optim": model.pop("optim"), "model": model, "data": checkpoint["data"]})


def require_same_model(config: Config, checkpoint: dict[str, Any]) -> None:
    """A setting that the checkpoint would overrule is refused, never ignored."""
    stored = resolve(Arguments([stored_settings(checkpoint)]))
    fixed = [
        flatten({"model": c["model"], "optim": c["optim"]})
        | {f"data.{key}": c["data"][key] for key in ("task", "src", "tgt", "vocab_size")}
        for c in (stored, config)
    ]
    clash = differences(*fixed)
    require(not clash, f"The checkpoint was trained with {describe(clash)}, which cannot change.")
