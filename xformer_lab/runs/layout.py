"""A sweep is a folder too: `OUT/<variant>/seed-<n>/` for each run, and `OUT/sweep.json`."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from xformer_lab.hashing import fingerprint
from xformer_lab.runs.files import reading, write_json


def folder_name(label: str) -> str:
    """One harmless path component. A label that had to change gets a suffix of its own."""
    name = re.sub(r"^[=+-]|[^\w.,=+-]|(?<!\d)\.|\.(?!\d)", "_", label)
    if name == label and 0 < len(name.encode()) <= 200:
        return name
    return f"{name[:50]}-{fingerprint(label)[:6]}"


def run_path(out: Path, label: str, seed: int) -> Path:
    return out / folder_name(label) / f"seed-{seed}"


@dataclass(frozen=True)
class Row:
    """One row of the table: a variant at one value of each other swept key."""

    label: str  # `variant` in the row's result files
    variant: str  # the variant's name; empty in a sweep with none
    axes: dict[str, Any]


@dataclass(frozen=True)
class Manifest:
    """`sweep.json`: what the sweep planned. The first row is the baseline."""

    name: str
    command: str
    metric: str | None
    rows: list[Row]
    seeds: list[int]

    @classmethod
    def read(cls, out: Path) -> Self | None:
        if not (out / "sweep.json").is_file():
            return None
        with reading(out / "sweep.json") as content:
            stored = json.loads(content)
            return cls(**stored | {"rows": [Row(**row) for row in stored["rows"]]})

    def write(self, out: Path) -> None:
        write_json(out / "sweep.json", asdict(self))
