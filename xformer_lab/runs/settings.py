"""Settings as flat dotted keys, and which of them make two runs different experiments."""

from collections.abc import Mapping
from typing import Any

Settings = dict[str, Any]

# Every other `trainer.*` key says where and how visibly a run happens, not what it computes.
_TRAINER_RECIPE = {
    "max_steps",
    "max_epochs",
    "min_steps",
    "min_epochs",
    "max_time",
    "limit_train_batches",
    "fast_dev_run",
    "precision",
    "callbacks",
    "gradient_clip_val",
    "gradient_clip_algorithm",
}


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def recipe(config: Mapping[str, Any]) -> Settings:
    """The settings that define the experiment, the seed aside.

    `data.path` is not one of them: data is known by its fingerprint, wherever it lies.
    """

    def counts(key: str) -> bool:
        section, _, name = key.partition(".")
        if section == "trainer":
            return name.partition(".")[0] in _TRAINER_RECIPE
        placement = ("data.path", "data.micro_tokens", "decode.while_training")
        return section in ("model", "data", "optim", "decode") and key not in placement

    return {key: value for key, value in flatten(config).items() if counts(key)}


def differences(settings: Settings, baseline: Settings) -> Settings:
    """What `settings` changes. A key that only the baseline has reads as None."""
    keys = {**baseline, **settings}
    return {key: settings.get(key) for key in keys if settings.get(key) != baseline.get(key)}


def spell(value: Any) -> str:
    """A value as one types it on the command line."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe(settings: Settings) -> str:
    return " ".join(f"{key}={spell(value)}" for key, value in settings.items())
