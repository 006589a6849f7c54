"""What every renderer draws: tables of plain text, and the spelling of numbers in them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Literal

from xformer_lab.runs.settings import Settings, describe
from xformer_lab.studies.metrics import Metric


@dataclass(frozen=True)
class Cell:
    text: str = ""
    value: float | None = None  # to sort by
    detail: str = ""  # a remark in smaller type
    tone: str = ""  # "better", "worse", ...: a renderer may add a colour


@dataclass(frozen=True)
class Column:
    """`changes` sums up the `setting` columns, for where there is no room for them."""

    title: str
    cells: list[Cell]
    kind: Literal["text", "number", "setting", "changes"] = "number"


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    columns: list[Column]  # the first names the rows
    footnotes: list[str] = field(default_factory=list)
    headline: bool = False  # whether it belongs in a short summary

    def without(self, kind: str) -> list[Column]:
        return [column for column in self.columns if column.kind != kind]


def rows_of(columns: Sequence[Column]) -> list[tuple[Cell, ...]]:
    return list(zip(*(column.cells for column in columns), strict=True))


def words(title: str, texts: Sequence[str]) -> Column:
    return Column(title, [Cell(text) for text in texts], "text")


def printable(text: str) -> str:
    """One line with no control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+", " ", text)


def number(value: float, metric: Metric, signed: bool = False, like: float = 0) -> str:
    """To the metric's decimals, or fewer if the value, or the one that it is `like`, is large."""
    sign, size = "+" if signed else "", max(abs(value), abs(like))
    if size >= 1e6:
        return f"{value:{sign}.1e}"
    digits = metric.digits if size < 10 else min(metric.digits, 2 if size <= 100 else 1)
    return f"{value:{sign}z.{digits}f}"


def between(interval: tuple[float, float], metric: Metric) -> str:
    return " to ".join(number(end, metric, signed=True) for end in interval)


def number_cell(value: float | None, metric: Metric, signed: bool = False) -> Cell:
    return Cell() if value is None else Cell(number(value, metric, signed), value)


def interval_cell(interval: tuple[float, float] | None, metric: Metric) -> Cell:
    return Cell(between(interval, metric), float(interval[0])) if interval else Cell()


def spread_cell(scores: Sequence[float], metric: Metric) -> Cell:
    if not scores:
        return Cell()
    spread = f" ± {number(stdev(scores), metric, like=fmean(scores))}" if len(scores) > 1 else ""
    return Cell(number(fmean(scores), metric) + spread, fmean(scores))


def p_cell(p: float | None) -> Cell:
    """Rounded up, so that one just over 0.05 does not read as 0.050."""
    if p is None:
        return Cell()
    return Cell("<0.001" if p < 0.0009 else f"{math.ceil(p * 1000) / 1000:.3f}", float(p))


def quantity(value: float) -> str:
    """Three digits and a metric prefix: 65.1M, 3.30E."""
    mantissa, exponent = f"{value:.2e}".split("e")
    thousands, extra = divmod(int(exponent), 3)
    if not 1 <= thousands <= 8:
        return f"{value:.3g}"
    return f"{float(mantissa) * 10**extra:.{2 - extra}f}{'kMGTPEZY'[thousands - 1]}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def short(key: str) -> str:
    return re.sub(r"^(model|trainer)\.", "", key)


def spelt(settings: Settings) -> str:
    return describe({short(key): value for key, value in settings.items()})


def listed(items: Sequence[str]) -> str:
    comma = "; " if any(re.search(r",\D", item) for item in items) else ", "
    return f"{comma.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
