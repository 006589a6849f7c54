"""Which files of a folder hold a split."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from xformer_lab.data.readers import TABLES, Languages, Pair, form, read_aligned, read_table
from xformer_lab.errors import UserError, require
from xformer_lab.hashing import fingerprint

VALIDATION_NAMES = ("val", "valid", "validation", "dev")
_SHARD = r"-(?P<shard>\d+)-of-(?P<shards>\d+)(?:-[0-9a-f]+)?"  # as the Hub names them


class MissingSplit(UserError):
    """A split that is not there, or only in part."""


@dataclass(frozen=True)
class Split:
    name: str
    files: tuple[Path, ...]  # all that the pairs depend on
    pairs: Callable[[], Iterator[Pair]]

    def digest(self) -> str:
        """Identifies the files by their bytes: sizes and dates can miss an edit."""
        with ThreadPoolExecutor() as pool:
            contents = list(pool.map(_sha256, self.files))
        return fingerprint(self.name, [form(file) for file in self.files], contents)


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None


def tables(name: str, files: Sequence[Path], languages: Languages) -> Split:
    """The split that is the rows of `files`, one file after the other."""
    return Split(
        name, tuple(files), lambda: chain.from_iterable(read_table(f, languages) for f in files)
    )


def configuration(names: Sequence[str], languages: Languages) -> str | None:
    """Which of a dataset's parts, named as `de-en` is, holds the languages."""
    for wanted in _pair_names(languages):
        if wanted in names:
            return wanted
    holding = [name for name in names if set(languages) <= set(name.split("-"))]
    return holding[0] if len(holding) == 1 else None


def _pair_names(languages: Languages) -> list[str]:
    src, tgt = languages
    return [src] if src == tgt else [f"{src}-{tgt}", f"{tgt}-{src}"]


def spellings(name: str, present: Callable[[str], object], where: object) -> str | None:
    """`name` if it is present, or else the one other name for a validation split that is."""
    if present(name):
        return name
    others = [other for other in VALIDATION_NAMES if name in VALIDATION_NAMES and present(other)]
    require(len(others) < 2, f"{where} has {' and '.join(others)}. Choose one with data.val.")
    return others[0] if others else None


def find(folder: Path, name: str, languages: Languages) -> Split | None:
    """The split `name`, which may be a stem, a file name or a path. Opens no file."""
    base = folder / Path(name).expanduser()
    files = _listing(base.parent, languages)
    stem = spellings(base.name, lambda stem: _named(files, stem), base.parent)
    if stem is None:
        return None
    named = _named(files, stem)
    if base in named and form(base) in TABLES:
        return tables(base.stem, [base], languages)
    found = _table_splits(named, stem, languages)
    src, tgt = (_side(named, stem, code, languages) for code in languages)
    if src and tgt:
        found.append(Split(stem, (src, tgt), lambda: read_aligned(src, tgt)))
    if not found:
        raise missing(folder, name, languages, named)
    require(
        len(found) == 1,
        f"The split {stem} could be {' or '.join(str(split.files[0]) for split in found)}. "
        "Give a table's whole file name as the split, or move the other files away.",
    )
    return found[0]


def missing(
    folder: Path, name: str, languages: Languages, near: Iterable[Path] = ()
) -> MissingSplit:
    there = near or _listing((folder / name).parent, languages)
    sides = " and ".join(f"{name}.{code}" for code in dict.fromkeys(languages))
    return MissingSplit(
        f"{folder} has no split {name}: expected {sides}, or {name}.tsv, .csv, .jsonl or .parquet. "
        f"Found {', '.join([path.name for path in there][:12]) or 'no files'}."
    )


def _listing(folder: Path, languages: Languages) -> list[Path]:
    """The files of `folder`, and of the folders in it where the Hub keeps a dataset's files."""
    if not folder.is_dir():
        return []
    try:
        inner = [path.name for path in folder.iterdir() if path.is_dir()]
        chosen = ("data", configuration(inner, languages))
        folders = [folder, *(folder / name for name in sorted(inner) if name in chosen)]
        return [file for path in folders for file in sorted(path.iterdir()) if not file.is_dir()]
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from None


def _named(files: Iterable[Path], stem: str) -> list[Path]:
    return _matching(files, rf"{re.escape(stem)}(?:{_SHARD})?(?:\..*)?")


def _matching(files: Iterable[Path], pattern: str) -> list[Path]:
    return [file for file in files if re.fullmatch(pattern, file.name, re.IGNORECASE)]


def _prefix(stem: str, languages: Languages) -> str:
    """Matches `train` and `train.de-en`."""
    return rf"{re.escape(stem)}(?:\.(?:{'|'.join(map(re.escape, _pair_names(languages)))}))?"


def _side(files: list[Path], stem: str, code: str, languages: Languages) -> Path | None:
    found = _matching(files, rf"{_prefix(stem, languages)}\.{re.escape(code)}(?:\.txt)?(?:\.gz)?")
    if languages[0] == languages[1] and not found:
        found = _matching(files, rf"{re.escape(stem)}(?:\.txt)?(?:\.gz)?")
    require(len(found) < 2, f"{' and '.join(map(str, found))} hold the same side. Keep one.")
    return found[0] if found else None


def _table_splits(files: list[Path], stem: str, languages: Languages) -> list[Split]:
    """One split for each whole table, and one for each set of shards."""
    pattern = rf"{_prefix(stem, languages)}(?:{_SHARD})?\.(?:{'|'.join(TABLES)})(?:\.gz)?"
    groups: dict[tuple[Path, int], list[tuple[int, Path]]] = {}
    for file in files:
        if match := re.fullmatch(pattern, file.name, re.IGNORECASE):
            whole = file.with_name(form(file)) if match["shard"] else file
            shards = groups.setdefault((whole, int(match["shards"] or 1)), [])
            shards.append((int(match["shard"] or 0), file))
    for (whole, expected), shards in groups.items():
        require(
            len(shards) == expected,
            f"{whole.parent} has {len(shards)} shards of {stem}, and their names say {expected}.",
        )
    return [tables(stem, [f for _, f in sorted(shards)], languages) for shards in groups.values()]
