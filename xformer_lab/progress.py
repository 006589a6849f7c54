"""A progress bar over any iterable."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def progress(items: Iterable[T], doing: str = "", total: int | None = None) -> Iterator[T]:
    """`items`, with a bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        return iter(items)
    from rich.console import Console
    from rich.progress import track

    return iter(track(items, doing, total, console=Console(stderr=True), transient=True))
