"""report.tex: a document that pdflatex compiles, whose tables can be pasted into a paper."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from xformer_lab.report.document import Document
from xformer_lab.report.table import Cell, Column, Table, printable, rows_of

_ROWS_A_PAGE, _COLUMNS_A_PAGE = 26, 16
_ALIGNMENT = {"text": "l", "setting": "c", "number": "r"}

_PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,landscape,margin=18mm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\tabcolsep}{5pt}
\raggedright
\begin{document}"""

_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%#_{}$"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # After \\ or a rule, these would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "±": r"$\pm$",
    "×": r"$\times$",
    "Δ": r"$\Delta$",
    "†": r"$\dagger$",
    "·": r"$\cdot$",
    "–": "--",
    "ß": r"\ss{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape(text: str) -> str:
    return "".join(map(_character, re.sub("-(?=-)", "-\u200c", printable(text))))


def _character(character: str) -> str:
    """What the default fonts lack is shown by its code, so that the file always compiles."""
    if character == "\u200c":
        return "{}"
    if character in _SYMBOLS or character.isascii():
        return _SYMBOLS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return f"{{[U+{ord(character):04X}]}}"


def render(document: Document) -> str:
    blocks = [_PREAMBLE, f"\\section*{{{escape(document.title)}}}", escape(document.subtitle)]
    if document.warning:
        blocks.append(f"\\textbf{{{escape(document.warning)}}}")
    items = [
        f"\\textbf{{{escape(f.lead)}}} {_itemize(map(escape, f.items)) or escape(f.text)}"
        for f in document.findings
    ]
    blocks.append(_itemize([*items, *map(escape, document.notes)]))
    for table in (document.table, *document.breakdowns):
        blocks += _floats(table, document.warning)
    return "\n\n".join([*blocks, r"\end{document}"]) + "\n"


def _itemize(items: Iterable[str]) -> str:
    body = "".join(f"\\item {item}\n" for item in items)
    return f"\n\\begin{{itemize}}\n{body}\\end{{itemize}}" if body else ""


def _floats(table: Table, warning: str) -> Iterator[str]:
    """A table too wide or too long for a page is continued in another."""
    columns = table.without("changes")
    parts = [columns]
    if len(columns) > _COLUMNS_A_PAGE:
        cut = max(index for index, column in enumerate(columns) if column.kind != "number") + 2
        parts = [columns[:cut], [columns[0], *columns[cut:]]] if 2 < cut < len(columns) else parts
    # The caption repeats the warning, since a table is often copied out alone.
    caption = " ".join([f"{table.title}.", table.caption, *table.footnotes])
    for part in parts:
        rows = [" & ".join(map(_cell, row, part)) + r" \\" for row in rows_of(part)]
        alignment = "".join(_ALIGNMENT[column.kind] for column in part)
        for start in range(0, len(rows), _ROWS_A_PAGE):
            lines = [
                r"\begin{table}[!htbp]",
                r"\centering",
                f"\\caption{{{escape(f'{caption} {warning}'.strip())}}}",
                r"\smallskip",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                f"\\begin{{tabular}}{{{alignment}}}",
                r"\toprule",
                " & ".join(escape(column.title) for column in part) + r" \\",
                r"\midrule",
                *rows[start : start + _ROWS_A_PAGE],
                r"\bottomrule",
                r"\end{tabular}}",
                r"\end{table}",
            ]
            yield "\n".join(lines)
            caption = f"{table.title}, continued."


def _cell(cell: Cell, column: Column) -> str:
    text, detail = escape(cell.text), escape(cell.detail)
    if column.kind == "number":
        text, detail = (part.replace("-", "$-$") for part in (text, detail))
    if cell.tone:
        text = f"\\textbf{{{text}}}"
    return f"{text} {{\\scriptsize ({detail})}}" if detail else text
