"""Where the shipped `experiments/` and `sweeps/` lie."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

# A wheel carries them inside the package; in a checkout they stand beside it.
SHIPPED = _PACKAGE if (_PACKAGE / "sweeps").is_dir() else _PACKAGE.parent
