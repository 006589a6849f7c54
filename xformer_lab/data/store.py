"""The cache folder: entries that are built once, by one process, and are whole or absent."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from xformer_lab.errors import UserError
from xformer_lab.hashing import fingerprint

FORMAT = 1  # raise it when the same files and settings would give another entry
_SIZES = "sizes.json"


def root() -> Path:
    chosen = os.environ.get("XFORMER_LAB_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path("xformer-lab")


def entry(
    kind: str,
    key: Any,
    build: Callable[[Path], object],
    usable: Callable[[Path], bool] = lambda _: True,
) -> Path:
    """The folder for `key`. If it is absent or damaged, `build` fills an empty one first."""
    folder = root() / f"{kind}-{fingerprint(FORMAT, key)}"
    if _whole(folder) and usable(folder):
        return folder  # with no lock, so a read-only cache serves what it has
    try:
        root().mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not (_whole(folder) and usable(folder)):  # another process may have built it
                _build(folder, build)
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache folder {root()}: {error.strerror or error}. Mend that, or "
            "set XFORMER_LAB_CACHE to another folder, and run the same command again."
        ) from None
    return folder


def remember(
    kind: str, key: Any, compute: Callable[[], Any], usable: Callable[[Any], bool] = lambda _: True
) -> Any:
    """An entry that is one JSON value."""

    def write(folder: Path) -> None:
        (folder / "value.json").write_text(json.dumps(compute()))

    def read(folder: Path) -> Any:
        return json.loads((folder / "value.json").read_text())

    return read(entry(kind, key, write, lambda folder: usable(read(folder))))


def _whole(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / _SIZES).read_text())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def _build(folder: Path, build: Callable[[Path], object]) -> None:
    partial = folder.with_suffix(".partial")
    for stale in (folder, partial):  # damaged, or left by a process that was killed
        shutil.rmtree(stale, ignore_errors=True)
    try:
        partial.mkdir()
        build(partial)
        sizes = {file.name: file.stat().st_size for file in partial.iterdir()}
        (partial / _SIZES).write_text(json.dumps(sizes))
        for file in partial.iterdir():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
