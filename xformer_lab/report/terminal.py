"""The report in a terminal. A table too wide for it is continued below, and nothing is cut."""

from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from xformer_lab.report.document import Document
from xformer_lab.report.table import Cell, Column, Table, printable, rows_of

_STYLES = {"better": "bold blue", "worse": "bold dark_orange3", "chosen": "bold"}
_GAP = 2
_WRAP = 22  # text beyond this width may be wrapped, to keep columns together


def show(document: Document, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style))

    console.print()
    say(document.title, "bold")
    say(document.subtitle)
    if document.warning:
        say(document.warning, "bold")
    # The other breakdowns are for reference, and stand in the files.
    for table in (document.table, *(table for table in document.breakdowns if table.headline)):
        if table is not document.table:
            console.print()
            say(table.title, "bold")
        for columns in _blocks(table, console.width):
            console.print()
            console.print(_grid(columns, console.width))
        console.print()
        for line in (table.caption, *table.footnotes):
            say(line, "dim")
    bullets = Grid.grid(padding=(0, 1))
    bullets.add_column()
    bullets.add_column(overflow="fold")
    for finding in document.findings:
        lead = (printable(finding.lead), _STYLES.get(finding.tone, "bold"))
        bullets.add_row("-", Text.assemble(lead, " ", printable(finding.text)))
    for note in document.notes:
        bullets.add_row("-", Text(printable(note)))
    console.print()
    console.print(bullets)


def _text(cell: Cell) -> Text:
    text = Text(printable(cell.text), _STYLES.get(cell.tone, ""))
    if cell.detail:
        # A remark in words goes below, where it does not widen the column.
        below = " " in cell.detail and cell.text
        text.append(("\n" if below else " ") + cell.detail.replace(", ", ",\n"), "dim")
    return text


def _width(column: Column) -> int:
    texts = [printable(column.title), *(_text(cell).plain for cell in column.cells)]
    return max(cell_len(line) for text in texts for line in text.split("\n"))


def _least_width(column: Column) -> int:
    return _width(column) if column.kind == "number" else min(_width(column), _WRAP)


def _blocks(table: Table, width: int) -> Iterator[list[Column]]:
    """The columns in as few groups as fit, each led by the rows' names."""
    names, *rest = table.without("setting")
    block = [names]
    for column in sorted(rest, key=lambda column: column.kind == "changes"):
        needed = sum(_least_width(c) + _GAP for c in block) + _least_width(column)
        if needed > width and len(block) > 1:
            yield block
            block = [names]
        block.append(column)
    yield block


def _grid(columns: Sequence[Column], width: int) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0))
    spare = max(width + _GAP - sum(_least_width(column) + _GAP for column in columns), 0)
    for column in columns:
        extra = min(_width(column) - _least_width(column), spare)
        spare -= extra
        grid.add_column(
            Text(printable(column.title)),
            justify="right" if column.kind == "number" else "left",
            overflow="fold",
            max_width=_least_width(column) + extra,
        )
    for row in rows_of(columns):
        grid.add_row(*map(_text, row))
    return grid
