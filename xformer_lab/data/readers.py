"""Sentence pairs from files: line-aligned text, TSV, CSV, JSON Lines and Parquet.

Every reader streams, and gives the same pairs for the same sentences.
"""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from xformer_lab.errors import UserError, require

Pair = tuple[str, str]
Languages = tuple[str, str]
Lines = Iterator[tuple[int, str]]  # numbered from 1

_HEADER_WITHIN = 10  # lines, which leaves room for a title and notes above it
# How spreadsheets and pandas save a TSV cell that holds a quote. Any other quote is text.
_ESCAPED_CELL = re.compile(r'"[^"]*(?:""[^"]*)+"')


def tidy(text: str) -> str:
    """`text` with one space for each run of white space, which neither BLEU nor chrF sees."""
    if text.isprintable() and "  " not in text:  # most lines, at a third of the cost
        return text.strip()
    return " ".join(text.split())


def form(path: Path) -> str:
    """The extension that says what a file holds: `tsv` for `train.tsv.gz`."""
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def read_aligned(src: Path, tgt: Path) -> Iterator[Pair]:
    """Line n of `src` with line n of `tgt`. One file given twice is read once."""
    if src == tgt:
        sentences = (tidy(line) for _, line in _lines(src))
        yield from ((sentence, sentence) for sentence in sentences)
        return
    shared = 0
    for left, right in zip_longest(_lines(src), _lines(tgt)):
        if left and right:
            shared += 1
            yield tidy(left[1]), tidy(right[1])
        elif (left or right)[1].strip():  # blank lines past the other side's end do no harm
            longer, shorter = (src, tgt) if left else (tgt, src)
            raise UserError(
                f"{longer}, line {(left or right)[0]}: the sides are of unequal length. "
                f"{shorter} has {shared} lines, and {longer.name} has "
                f"{sum(1 for _ in _lines(longer))}. Line n of one must translate line n "
                "of the other."
            )


def read_table(path: Path, languages: Languages) -> Iterator[Pair]:
    """The two languages' columns of a file in one of the forms in `TABLES`."""
    for source, target in TABLES[form(path)](path, languages):
        yield tidy(source), tidy(target)


def _lines(path: Path) -> Lines:
    """Only a line feed ends a line: real corpora hold \\r, \\x85 and U+2028 inside sentences."""
    number = 0
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for number, raw in enumerate(file, 1):
                line = raw.decode().removeprefix("\ufeff").rstrip("\r\n")
                if number == 1:
                    require("\0" not in line, f"{path}, line 1: not UTF-8 text. Save it as UTF-8.")
                    require(
                        raw.endswith(b"\n") or "\r" not in line,
                        f"{path}, line 1: the lines end with a carriage return alone. "
                        "Save the file with LF or CRLF line endings.",
                    )
                yield number, line
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path}, line {number}: not UTF-8 text (byte 0x{error.object[error.start]:02x}). "
            "Save it as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}, line {number + 1}: cannot be read: {error}") from None


@lru_cache(maxsize=64)
def _matches(names: tuple[str, ...], languages: Languages) -> list[list[int]]:
    """For each language, the positions of the columns that are named after it."""
    plain = [name.strip().lower().removeprefix("translation.") for name in names]
    found = [[i for i, name in enumerate(plain) if name == code.lower()] for code in languages]
    if languages[0] == languages[1] and not found[0] and "text" in plain:
        return [[plain.index("text")]] * 2
    return found


def _columns(names: Iterable[str], languages: Languages, where: str) -> tuple[int, int]:
    names = tuple(names)
    found = _matches(names, languages)
    for code, positions in zip(languages, found, strict=True):
        if len(positions) != 1:
            raise UserError(
                f"{where}: expected one column named {code}, and found {len(positions)} among "
                f"{', '.join(repr(name[:30]) for name in names[:8]) or 'none'}. "
                "data.src and data.tgt must be the names of columns."
            )
    return found[0][0], found[1][0]


def _header(path: Path, lines: Lines, languages: Languages) -> tuple[str, str, list[str], int]:
    """Consumes `lines` up to the header, and returns its text, separator, cells and number."""
    separators = "\t,;|" if form(path) == "tsv" else ",;\t|"
    passed = []
    for number, line in islice(((n, line) for n, line in lines if line.strip()), _HEADER_WITHIN):
        for separator in separators:
            cells = [cell.strip().strip('"') for cell in line.split(separator)]
            if all(_matches(tuple(cells), languages)):
                return line, separator, cells, number
        passed.append((number, line))
    require(bool(passed), f"{path} is empty.")
    number, line = passed[0]
    raise UserError(
        f"{path}, line {number}: expected a header that names the columns "
        f"{' and '.join(dict.fromkeys(languages))} (data.src and data.tgt), and found "
        f"{line[:60]!r}. Without it, nothing says which column is which language."
    )


def _read_delimited(path: Path, languages: Languages) -> Iterator[Pair]:
    lines = _lines(path)
    text, separator, header, number = _header(path, lines, languages)
    src, tgt = _columns(header, languages, f"{path}, line {number}")
    if separator == "\t" and '"' not in text:
        rows = _tab_rows(lines)
    else:
        rows = _quoted_rows(path, lines, separator, number)
    for number, cells in rows:
        if not "".join(cells).strip() or cells == header:  # joined files repeat their header
            continue
        if len(cells) != len(header):
            raise UserError(
                f"{path}, line {number}: the header has {len(header)} fields, this {len(cells)}. "
                f"A field is missing, or a sentence holds the separator {separator!r}."
            )
        yield cells[src], cells[tgt]


def _tab_rows(lines: Lines) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        cells = line.split("\t")
        if '""' in line:
            cells = [c[1:-1].replace('""', '"') if _ESCAPED_CELL.fullmatch(c) else c for c in cells]
        yield number, cells


def _quoted_rows(
    path: Path, lines: Lines, separator: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    text = (line.replace("\r", " ").rstrip(" ") + "\n" for _, line in lines)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number = header_line + 1
    try:
        for cells in reader:
            yield number, cells
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}: unbalanced quotes ({error}). Put a sentence that holds a "
            'quote between quotes, and write its own as "".'
        ) from None


def _read_json_lines(path: Path, languages: Languages) -> Iterator[Pair]:
    for number, line in _lines(path):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            row = json.loads(line, strict=False)
        except json.JSONDecodeError as error:
            raise UserError(f"{where}: expected one JSON object a line: {error.msg}.") from None
        require(isinstance(row, dict), f"{where}: expected one JSON object a line.")
        fields = list(_flatten(row))
        src, tgt = _columns((name for name, _ in fields), languages, where)
        yield _text(*fields[src], where), _text(*fields[tgt], where)


def _flatten(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", text) for inner, text in value.items())
        else:
            yield name, value


def _text(name: str, value: Any, where: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise UserError(f"{where}: {name} holds {str(value)[:40]}, which is not text.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise UserError(f"{where}: {name} holds half of a surrogate pair.") from None
    return value


def _read_parquet(path: Path, languages: Languages) -> Iterator[Pair]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names: Sequence[str] = file.schema_arrow.empty_table().flatten().column_names
            src, tgt = (names[i] for i in _columns(names, languages, str(path)))
            number = 0
            for batch in file.iter_batches(10_000, columns=list({src, tgt})):
                table = pa.table(batch).flatten()
                for source, target in zip(*(table[n].to_pylist() for n in (src, tgt)), strict=True):
                    number += 1
                    where = f"{path}, row {number}"
                    yield _text(src, source, where), _text(tgt, target, where)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None


TABLES: dict[str, Callable[[Path, Languages], Iterator[Pair]]] = {
    "tsv": _read_delimited,
    "csv": _read_delimited,
    "jsonl": _read_json_lines,
    "ndjson": _read_json_lines,
    "json": _read_json_lines,
    "parquet": _read_parquet,
}
