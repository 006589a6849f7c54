"""A W&B sweep file, and the grid of runs that it describes."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from xformer_lab.errors import UserError, require, suggestion
from xformer_lab.runs.layout import Manifest, Row
from xformer_lab.studies.variants import label, parse_variant

MAX_RUNS = 10_000
SEED = "seed_everything"

_KEYS = (
    *("name", "description", "method", "metric", "parameters", "command", "program"),
    *("project", "entity", "run_cap", "early_terminate"),
)

Cell = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    name: str
    command: list[str]
    axes: dict[str, Sequence[Any]]  # by flat key, in the file's order
    metric: str | None = None
    project: str | None = None
    entity: str | None = None
    run_cap: int | None = None

    @classmethod
    def parse(cls, document: dict[str, Any], name: str) -> Self:
        """`name` stands in messages, and names a sweep that has no name of its own."""
        for key in map(str, document):
            require(key in _KEYS, f"{name}: a sweep has no key {key}.{suggestion(key, _KEYS)}")
        method = document.get("method")
        require(
            method == "grid",
            f"{name}: method must be grid, not {method}. W&B's agents run the other methods.",
        )
        command = document.get("command")
        require(
            isinstance(command, list),
            f"{name} needs a command, as a list: "
            '[xformer-lab, fit, --config, FILE, --config, "${args_json}"].',
        )
        metric = document.get("metric") or {}
        require(isinstance(metric, dict), f"{name}: metric is a mapping of name and goal.")
        cap = document.get("run_cap")
        require(cap is None or (type(cap) is int and cap > 0), f"{name}: run_cap must be above 0.")
        sweep = cls(
            str(document.get("name") or name),
            [str(word) for word in command or []],
            _axes(document.get("parameters"), name),
            metric.get("name"),
            document.get("project"),
            document.get("entity"),
            cap,
        )
        size = math.prod(map(len, sweep.axes.values()))
        require(size <= MAX_RUNS, f"{name} has {size:,} runs; the limit is {MAX_RUNS:,}.")
        return sweep

    def fixing(self, values: Cell) -> Self:
        """This sweep with each swept key among `values` held at that value."""
        return replace(self, axes=self.axes | {k: [values[k]] for k in self.axes if k in values})

    def cells(self) -> list[Cell]:
        """Seed by seed, so that a sweep cut short has every row. The first is the baseline's."""
        keys = sorted(self.axes, key=lambda key: key != SEED)
        grid = itertools.product(*(self.axes[key] for key in keys))
        return [dict(zip(keys, values, strict=True)) for values in grid][: self.run_cap]

    def row(self, cell: Cell) -> Row:
        name = parse_variant(str(cell["variant"])).name if "variant" in cell else ""
        varied = [key for key, values in self.axes.items() if len(values) > 1]
        axes = {key: cell[key] for key in varied if key not in ("variant", SEED)}
        return Row(label(name, axes) or "base", name, axes)

    def manifest(self, command: str, default_seed: int) -> Manifest:
        rows = {row.label: row for row in map(self.row, self.cells())}
        seeds = list(self.axes.get(SEED, [default_seed]))
        return Manifest(self.name, command, self.metric, list(rows.values()), seeds)

    def arguments(self, cell: Cell) -> list[str]:
        """What an agent would pass to `fit` for this cell."""
        require("fit" in self.command, f"{self.name}: command must call xformer-lab fit.")
        macros = {
            "${args_json}": [json.dumps(cell)],
            "${args_json_file}": [json.dumps(cell)],
            "${args}": [f"--{key}={value}" for key, value in cell.items()],
        }
        words = self.command[self.command.index("fit") + 1 :]
        require(
            any(word in macros for word in words),
            f"{self.name}: command never passes the swept values. "
            'End it with --config, "${args_json}".',
        )
        return [argument for word in words for argument in macros.get(word, [word])]


def _axes(parameters: Any, name: str, prefix: str = "") -> dict[str, Sequence[Any]]:
    require(
        isinstance(parameters, dict) and bool(parameters),
        f"{name} needs {prefix}parameters: a mapping from each key to its values.",
    )
    axes: dict[str, Sequence[Any]] = {}
    for key, spec in parameters.items():
        if isinstance(spec, dict) and set(spec) == {"parameters"}:
            found = _axes(spec["parameters"], name, f"{prefix}{key}.")
        else:
            found = {f"{prefix}{key}": _values(spec, f"{name}: {prefix}{key}")}
        require(not found.keys() & axes.keys(), f"{name} sweeps {prefix}{key} twice.")
        axes |= found
    return axes


def _values(spec: Any, where: str) -> Sequence[Any]:
    match spec:
        case {"value": value, **rest} if set(rest) <= {"distribution"}:
            values = [value]
        case {"values": [_, *_] as values, **rest} if set(rest) <= {"distribution"}:
            pass
        case {"min": int(low), "max": int(high), **rest} if low <= high and rest in (
            {},
            {"distribution": "int_uniform"},
        ):
            return range(low, min(high + 1, low + 2**62))
        case _:
            raise UserError(
                f"{where} needs `values: [...]`, `value: ...`, or whole numbers `min` and `max`, "
                f"not {spec!r}."
            )
    # As W&B's server does: 1.0 becomes 1, and a repeated value counts once.
    text = [json.dumps(value) for value in values]
    whole = [json.loads(t, parse_float=_whole) for t in text]
    return list({json.dumps(value, sort_keys=True): value for value in whole}.values())


def _whole(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
