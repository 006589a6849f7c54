"""Where an analysis's numbers go: a CSV, a figure of the same stem, and the terminal."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table

from xformer_lab.report.analysis_figures import Row
from xformer_lab.report.drawing import DPI, house_style
from xformer_lab.report.spreadsheet import as_csv
from xformer_lab.runs.files import replacing, write_text


def save(stem: Path, rows: Sequence[Row], draw: Callable[[], Figure]) -> None:
    write_text(stem.with_suffix(".csv"), as_csv(rows))
    with house_style(), replacing(stem.with_suffix(".png")) as stream:
        draw().savefig(stream, format="png", dpi=DPI)
    print(f"Wrote {stem}.csv and {stem}.png")


def show(rows: Sequence[Row], *columns: str) -> None:
    table = Table(*(name.replace("_", " ") for name in columns), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_cell(row[name]) for name in columns))
    Console(markup=False, highlight=False).print(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if math.isfinite(value) else "not finite"
    return "" if value is None else str(value)
