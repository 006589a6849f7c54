"""A run folder belongs to one experiment, and to one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout

from xformer_lab.errors import UserError, require
from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.settings import differences, recipe, spell

_ADVICE = "Nothing was changed. Choose another folder, or delete this one."


@contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder.path / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another process is writing to {folder.path}.") from None
    with lock:
        yield


def earlier_result(folder: RunFolder, config: dict[str, Any], fresh: Result) -> Result | None:
    """What the folder holds of this very experiment. Anything else there is refused."""
    if not (folder.exists() or folder.config_file.exists()):
        require(
            not any(folder.checkpoints.glob("*.ckpt")),
            f"{folder.path} holds checkpoints, and is not a run folder. {_ADVICE}",
        )
        return None
    stored, wanted = (
        recipe(c) | {"seed_everything": c.get("seed_everything")} for c in (folder.config(), config)
    )
    changes = [
        f"{key} is {spell(stored.get(key))} there and {spell(value)} here"
        for key, value in differences(wanted, stored).items()
    ]
    require(
        not changes, f"{folder.path} holds a different config: {'; '.join(changes[:4])}. {_ADVICE}"
    )
    if not folder.exists():
        return None

    result = folder.result()
    for key, what in (
        ("fingerprint", "different training data"),
        ("validation", "different validation data"),
        ("tokenizer", "a different tokenizer"),
    ):
        require(
            result.data.get(key) == fresh.data.get(key),
            f"{folder.path} holds a run with {what}. {_ADVICE}",
        )
    edited = ", ".join(differences(fresh.plugins, result.plugins))
    require(
        not edited or result.steps == 0,
        f"{folder.path} is out of date: the source of {edited} has changed. {_ADVICE}",
    )
    return result
