"""From a sweep to its runs, each resolved and checked, with what it will cost."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from xformer_lab.cli.arguments import Arguments, read_arguments
from xformer_lab.cli.resolve import Config, model_config, resolve
from xformer_lab.data.module import TaskData
from xformer_lab.errors import UserError, require
from xformer_lab.hashing import fingerprint
from xformer_lab.model.check import check_plugins
from xformer_lab.model.cost import Cost, cost
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.layout import folder_name, run_path
from xformer_lab.runs.settings import Settings, describe, differences, flatten, recipe
from xformer_lab.studies.sweep import SEED, Cell, Sweep
from xformer_lab.studies.variants import parse_variant


@dataclass(frozen=True)
class Planned:
    config: Config
    changes: Settings  # against the baseline
    cost: Cost  # with no data read: at `data.vocab_size`, and sentences of a nominal length

    @property
    def label(self) -> str:
        return self.config["variant"]

    @property
    def seed(self) -> int:
        return self.config[SEED]

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.config["run_dir"])

    @property
    def flops(self) -> float | None:
        """At most; unknown if epochs, which take data to count, end the training."""
        trainer = self.config["trainer"]
        if trainer["max_epochs"] or trainer["max_steps"] < 0:
            return None
        return (
            self.cost.flops_per_token * self.config["data"]["batch_tokens"] * trainer["max_steps"]
        )

    @property
    def disk_bytes(self) -> int:
        """Weights and Adam's two moments, the weights kept for averaging, and room for the rest."""
        kept = self.config["checkpoint"]["keep"] or self.config["decode"]["average"]
        return 4 * self.cost.parameters * (2 + kept) + 2**20 * (4 + kept)


@contextmanager
def blaming(label: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{label}: {error}") from None


def _identity(config: Config) -> Settings:
    return recipe(config) | {"data.path": config["data"]["path"]}


def plan(sweep: Sweep, file: Path, settings: dict[str, str], out: Path, dry: bool) -> list[Planned]:
    def arguments(cell: Cell) -> Arguments:
        flags = [f"--{key}={value}" for key, value in settings.items()]
        return read_arguments(sweep.arguments(cell) + flags, [file.parent, file.parent.parent])

    cells = sweep.cells()
    baseline = arguments(cells[0])
    rows: dict[str, Planned] = {}  # by the cell, less its seed
    runs = []
    for cell in cells:
        key = fingerprint(cell | {SEED: None})
        if key not in rows:
            label = sweep.row(cell).label
            with blaming(label):
                _require_no_clash(cell)
                config = resolve(arguments(cell), baseline, dry) | {"variant": label}
                rows[key] = _row(config, list(rows.values()), settings)
        row = rows[key]
        seed = cell.get(SEED, row.seed)
        require(type(seed) is int and 0 <= seed < 2**32, f"{SEED} cannot be {seed!r}.")
        names = {"sweep": sweep.name, "project": sweep.project, "entity": sweep.entity}
        wandb = row.config["wandb"] | {k: row.config["wandb"][k] or v for k, v in names.items()}
        place = {SEED: seed, "run_dir": str(run_path(out, row.label, seed)), "wandb": wandb}
        runs.append(Planned(row.config | place, row.changes, row.cost))
    return runs


def _require_no_clash(cell: Cell) -> None:
    for key, _ in parse_variant(str(cell["variant"])).overrides if "variant" in cell else []:
        require(
            key not in flatten(cell), f"{key} is set by this variant and by the sweep's parameters."
        )


def _row(config: Config, before: list[Planned], settings: dict[str, str]) -> Planned:
    changes = differences(_identity(config), _identity(before[0].config)) if before else {}
    for other in before:
        which = "the baseline" if other is before[0] else "the row"
        why = " --set wins over a variant's own settings." if settings else ""
        require(changes != other.changes, f"it equals {which} {other.label}.{why}")
        require(
            folder_name(config["variant"]).casefold() != folder_name(other.label).casefold(),
            "two rows have this name.",
        )
    task = TaskData(**config["data"]).task
    model = model_config(config, task.interface(nominal=True))
    check_plugins(model)
    return Planned(config, changes, cost(model, task.nominal_length, task.nominal_length))


def show(runs: list[Planned], as_json: bool) -> None:
    if as_json:
        listed = [
            {
                "variant": run.label,
                "seed": run.seed,
                "parameters": run.cost.parameters,
                "changes": run.changes,
                "flops_per_token": run.cost.flops_per_token,
                "flops": run.flops,
                "disk_bytes": run.disk_bytes,
                "run_dir": run.config["run_dir"],
            }
            for run in runs
        ]
        print(json.dumps(listed, indent=1))
        return
    rows = {run.label: run for run in runs}
    numbers = [Column(name, justify="right") for name in ("parameters", "MFLOP/token", "FLOPs/run")]
    words = [Column(name, overflow="fold") for name in ("variant", "changes")]
    table = Table(*words, *numbers, box=None, pad_edge=False)
    for run in rows.values():
        table.add_row(
            Text(run.label),
            Text(describe(run.changes) or "(baseline)"),
            f"{run.cost.parameters:,}",
            f"{run.cost.flops_per_token / 1e6:,.1f}",
            "?" if run.flops is None else f"{run.flops:.1e}",
        )
    Console(highlight=False).print(table)
    flops = sum(run.flops or math.nan for run in runs)
    work = "" if math.isnan(flops) else f", about {flops:.1e} FLOPs"
    disk = sum(run.disk_bytes for run in runs) / 1e9
    print(f"{len(runs)} runs in {len(rows)} rows{work}, at most {disk:,.2f} GB on disk.")
