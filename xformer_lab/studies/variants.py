"""A variant is a name followed by overrides: `A1 model.heads=1`."""

import re
from dataclasses import dataclass
from typing import Any

from xformer_lab.errors import require
from xformer_lab.runs.settings import flatten, spell

_SECTIONS = ("model.", "data.", "optim.", "decode.", "trainer.", "checkpoint.", "wandb.")
_OVERRIDE = re.compile(r"(?:--)?([A-Za-z_][\w.]*\+?)=(.*)", re.DOTALL)
# Spaces part the words, except inside a value that is quoted or bracketed.
_WORD = re.compile(
    r"""[\w.+-]+=(?:"[^"]*"|'[^']*'|[\[{].*?[\]}](?=\s+[\w.-]+=|\s*$))(?!\S)|\S+""", re.DOTALL
)


@dataclass(frozen=True)
class Variant:
    name: str
    overrides: list[tuple[str, str]]  # each value as it was typed


def parse_variant(text: str) -> Variant:
    name: list[str] = []
    overrides: dict[str, str] = {}
    for word in _WORD.findall(text):
        is_setting = word.removeprefix("--").startswith(_SECTIONS)
        match = _OVERRIDE.fullmatch(word) if name or overrides or is_setting else None
        if match is None:
            require(
                not (overrides or is_setting),
                f"The variant {text!r} has {word!r} where key=value belongs, with no spaces.",
            )
            name.append(word)
            continue
        key, value = match.groups()
        require(key not in overrides, f"The variant {text!r} sets {key} twice.")
        require(key != "seed_everything", f"The variant {text!r} sets the seed: sweep it instead.")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        overrides[key] = value[1:-1] if quoted else value
    require(bool(name or overrides), "A variant is empty: give it a name.")
    return Variant(" ".join(name) or label("", overrides), list(overrides.items()))


def label(name: str, axes: dict[str, Any]) -> str:
    """A row's label: `A1,lr=0.003`. Read as a variant, it is a name and nothing more."""
    settings = [
        f"{key.partition('.')[2] or key}={'_'.join(spell(value).split())}"
        for key, value in flatten(axes).items()
    ]
    return ",".join(filter(None, [name, *settings]))
