"""report.md"""

import html
import re
from collections.abc import Iterator, Mapping

from xformer_lab.report.document import Document
from xformer_lab.report.drawing import Picture
from xformer_lab.report.findings import Finding
from xformer_lab.report.table import Cell, Table, printable, rows_of

# An underscore inside a word is plain text already. A leading mark could open a list or a heading.
_SPECIAL = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?!\d)")


def escape(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", html.escape(printable(text).strip(), quote=False))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", escaped)


def render(document: Document, figures: Mapping[str, Picture]) -> str:
    """`figures` are by the path of their image."""
    blocks = [f"# {escape(document.title)}", escape(document.subtitle)]
    if document.warning:
        blocks.append(f"**{escape(document.warning)}**")
    blocks.append("\n".join(map(_finding, document.findings)))
    blocks += _section(document.table)
    if document.notes:
        blocks += ["## Notes", "\n".join(f"- {escape(note)}" for note in document.notes)]
    for table in document.breakdowns:
        blocks += _section(table)
    for path, picture in figures.items():
        blocks += [f"## {picture.title}", picture.caption, f"![{picture.title}]({path})"]
    blocks.append("## To repeat this study")
    for name, lines in document.provenance.items():
        blocks += [f"{name}:", "\n".join(f"    {printable(line)}" for line in lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _finding(finding: Finding) -> str:
    items = "".join(f"\n  - {escape(item)}" for item in finding.items)
    return f"- **{escape(finding.lead)}**" + (items or f" {escape(finding.text)}")


def _section(table: Table) -> Iterator[str]:
    columns = table.without("changes")
    lines = [
        [escape(column.title) for column in columns],
        ["--:" if column.kind == "number" else ":--" for column in columns],
        *([_cell(cell) for cell in row] for row in rows_of(columns)),
    ]
    yield f"## {escape(table.title)}"
    yield escape(table.caption)
    yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
    yield from map(escape, table.footnotes)


def _cell(cell: Cell) -> str:
    text = f"**{escape(cell.text)}**" if cell.tone and cell.text else escape(cell.text)
    return f"{text} ({escape(cell.detail)})".strip() if cell.detail else text
