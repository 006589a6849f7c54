"""The shipped `experiments/` and `sweeps/`."""

import csv
from pathlib import Path

_PACKAGE = Path(__file__).parent

# A wheel carries them inside the package; in a checkout they stand beside it.
SHIPPED = _PACKAGE if (_PACKAGE / "sweeps").is_dir() else _PACKAGE.parent


def published(name: str) -> list[dict[str, str]]:
    """The rows of a table of figures from a paper."""
    lines = (SHIPPED / "experiments" / "published" / f"{name}.csv").read_text().splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))
