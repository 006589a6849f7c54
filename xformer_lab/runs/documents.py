"""The YAML that people write and read: config files, sweep files and single values."""

import re
from pathlib import Path
from typing import Any

import yaml

from xformer_lab.errors import UserError, require


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and reads `1e-4` as a number, as W&B's server does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
)
# No setting is a date: `data.test: 2024-05-01` names a file.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _unseen(mark: yaml.Mark) -> str:
    """What looks like a space, up to the place of an error, and is none to YAML."""
    for number, line in enumerate((mark.buffer or "").split("\n")[: mark.line + 1], 1):
        for character, name in (("\t", "a tab"), ("\xa0", "a no-break space")):
            if character in line.partition("#")[0]:
                return f" Line {number} has {name}, and YAML needs plain spaces."
    return ""


def parse(text: str | bytes, where: str | Path) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, hint = (f", line {mark.line + 1}", _unseen(mark)) if mark else ("", "")
        raise UserError(f"{where}{line}: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise UserError(f"{where} is not UTF-8 text, at byte {error.position}.") from None


def parse_mapping(text: str | bytes, where: str | Path) -> dict[str, Any]:
    document = parse(text, where)
    require(document is not None, f"{where} is empty.")
    require(isinstance(document, dict), f"{where} must hold `key: value` lines.")
    return document


def read_mapping(path: Path) -> dict[str, Any]:
    return parse_mapping(path.read_bytes(), path)


def dump(document: dict[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
