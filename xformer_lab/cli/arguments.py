"""What a command line asks for: config files, then the variant, then flags; later ones win."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xformer_lab.errors import UserError, require, suggestion
from xformer_lab.runs.documents import parse, parse_mapping, read_mapping
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.settings import Settings, flatten
from xformer_lab.shipped import SHIPPED
from xformer_lab.studies.variants import parse_variant


@dataclass
class Arguments:
    documents: list[Settings] = field(default_factory=list)
    flags: list[tuple[str, str]] = field(default_factory=list)  # each value as it was typed
    print_config: bool = False

    def get(self, key: str) -> Any:
        """The last value given for `key` outside the variant, or None."""
        given = [d[key] for d in self.documents if key in d] + [
            v for k, v in self.flags if k == key
        ]
        return given[-1] if given else None

    def merged(self) -> tuple[dict[str, Any], list[str]]:
        """A nested config, and the flags that the parser has yet to apply to it."""
        config: dict[str, Any] = {}
        for document in self.documents:
            # A part is chosen before its options are set.
            for key in sorted(document, key=lambda key: "init_args" in key):
                fold(config, key, document[key])
        flags = [flag for flag in self.flags if flag[0] != "variant"]
        if (text := self.get("variant")) is not None:
            variant = parse_variant(str(text))
            config["variant"], flags = variant.name, variant.overrides + flags
        for key, text in flags:
            if key.startswith("model."):
                for name, value in flatten({key: parse(text, key)}).items():
                    fold(config, name, value)
        return config, [f"--{key}={text}" for key, text in flags if not key.startswith("model.")]


def fold(config: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted key. An option of a part that was given by name keeps that name."""
    *path, last = key.split(".")
    for name, inner in zip(path, [*path[1:], last], strict=False):
        found = config.get(name)
        if not isinstance(found, dict):
            named = isinstance(found, str) and inner == "init_args"
            config[name] = {"class_path": found} if named else {}
        config = config[name]
    if last == "class_path" and config.get(last, value) != value:
        config.pop("init_args", None)
    config[last] = value


def read_arguments(argv: Sequence[str], beside: Sequence[Path] = ()) -> Arguments:
    """Config files that are not in the current folder are looked for in the folders `beside`."""
    arguments, words = Arguments(), list(argv)
    while words:
        word = words.pop(0)
        if word == "--print_config":
            arguments.print_config = True
            continue
        require(word.startswith("--") or word == "-c", f"Expected --KEY VALUE, and found {word!r}.")
        key, equals, value = word.lstrip("-").partition("=")
        if not equals:
            require(bool(words) and not words[0].startswith("--"), f"{word} needs a value.")
            value = words.pop(0)
        if key not in ("config", "c"):
            arguments.flags.append((key, value))
        elif value.lstrip().startswith("{"):
            arguments.documents.append(_flat(parse_mapping(value, "--config"), "--config"))
        else:
            arguments.documents.append(_read_config(locate(value, "experiments", beside)))
    return arguments


def _flat(document: dict[str, Any], where: str | Path) -> Settings:
    settings: Settings = {}
    for key, value in document.items():
        found = flatten({key: value})
        for twice in found.keys() & settings.keys():
            raise UserError(f"{where} sets {twice} twice.")
        settings |= found
    return settings


def _read_config(path: Path) -> Settings:
    settings = _flat(read_mapping(path), path)
    data = settings.get("data.path")
    if isinstance(data, str) and not Path(data).exists():
        found = [folder / data for folder in (path.parent, path.parent.parent)]
        settings["data.path"] = next((str(folder) for folder in found if folder.is_dir()), data)
    if not RunFolder(path.parent).exists():
        import_from(path.parent)
    return settings


def locate(name: str, kind: str, beside: Sequence[Path] = ()) -> Path:
    """The user's file of that name or, failing that, the shipped experiment or sweep."""
    path, shipped = Path(name).expanduser(), SHIPPED / kind
    candidates = [path, *(folder / path for folder in beside)]
    if path.parent in (Path(), Path(kind)):
        candidates += [shipped / path.name, shipped / f"{path.name}.yaml"]
    for candidate in candidates:
        if candidate.exists() and not candidate.is_dir():
            return candidate.absolute()
    known = (file.stem for file in shipped.glob("*.yaml"))
    raise UserError(f"There is no file {name}.{suggestion(path.stem, known)}")


def import_from(*folders: Path) -> None:
    """Let plug-ins be found in these folders, after everything that is installed."""
    sys.path += [path for folder in folders if (path := str(folder.absolute())) not in sys.path]


def import_from_project() -> None:
    """The current folder's plug-ins, unless it is a run folder: no code stored there is run."""
    here = Path.cwd()
    if not any(RunFolder(folder).exists() for folder in (here, *here.parents)):
        import_from(here, here / "sweeps", here / "experiments")
