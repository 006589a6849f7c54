"""The error that users can mend, and the checks that raise it."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input or a missing resource. The command line shows the message with no traceback."""


def require(holds: bool, message: str) -> None:
    if not holds:
        raise UserError(message)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a misspelt `word`, or nothing."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def require_at_least(least: float, section: str, config: object, *names: str) -> None:
    """Check numeric settings; those that are unset pass."""
    for name in names:
        value = getattr(config, name)
        require(
            value is None or least <= value < float("inf"),
            f"{section}.{name} must be at least {least}, not {value}.",
        )


def require_positive(section: str, config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        require(
            value is None or 0 < value < float("inf"),
            f"{section}.{name} must be above 0, not {value}.",
        )


def require_fraction(section: str, config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        require(0 <= value < 1, f"{section}.{name} must be at least 0 and below 1, not {value}.")
