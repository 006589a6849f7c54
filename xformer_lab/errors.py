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
