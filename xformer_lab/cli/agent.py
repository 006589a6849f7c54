"""A `fit` that `wandb agent` started: it takes the place that `xformer-lab sweep` would give it."""

import os
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.options import TRAINER_DEFAULTS
from xformer_lab.cli.resolve import Config, resolve
from xformer_lab.errors import UserError
from xformer_lab.runs.documents import parse, read_mapping
from xformer_lab.runs.files import write_text
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.layout import folder_name, run_path
from xformer_lab.runs.settings import Settings, flatten
from xformer_lab.studies.sweep import Cell, Sweep
from xformer_lab.studies.variants import label
from xformer_lab.training.tracking import agent_run_id, fetch_sweep_file


def cell_config(arguments: Arguments) -> Config:
    sweep_id = os.environ["WANDB_SWEEP_ID"]
    root = arguments.get("trainer.default_root_dir") or TRAINER_DEFAULTS["default_root_dir"]
    out = Path(str(root), folder_name(sweep_id))
    out.mkdir(parents=True, exist_ok=True)

    # A requeued run is handed all that it logged, coerced by the server. Its folder knows best.
    logged = arguments.get("run_dir")
    if logged and RunFolder(logged).exists():
        folder = RunFolder(logged)
        if folder.result().wandb.get("id") == agent_run_id():
            return resolve(Arguments([flatten(folder.config()) | {"run_dir": logged}]))

    with FileLock(out / ".lock"):
        sweep = _sweep(out, sweep_id)
        cell = _find_cell(sweep, _given(arguments)) if sweep else None
        if sweep and cell is not None:
            first = replace(
                arguments, documents=[*arguments.documents[:-1], flatten(sweep.cells()[0])]
            )
            config = resolve(arguments, first)
            config["variant"] = sweep.row(cell).label
            sweep.manifest(f"wandb agent {sweep_id}", config["seed_everything"]).write(out)
        else:  # no grid is known, so all that the agent gave tells this row from the others
            config = resolve(arguments)
            named = ("variant", "seed_everything", "run_dir")
            axes = {} if logged else {k: v for k, v in _given(arguments).items() if k not in named}
            config["variant"] = label(config["variant"], axes)
    config["wandb"]["sweep"] = config["wandb"]["sweep"] or (sweep.name if sweep else sweep_id)
    config["run_dir"] = str(run_path(out, config["variant"], config["seed_everything"]))
    return config


def _sweep(out: Path, sweep_id: str) -> Sweep | None:
    """The first run fetches the sweep file, and the others read its copy."""
    copy = out / "sweep.yaml"
    if not copy.exists() and (text := fetch_sweep_file()):
        write_text(copy, text)
    try:
        return Sweep.parse(read_mapping(copy), sweep_id) if copy.exists() else None
    except UserError:  # a random or Bayesian search
        return None


def _given(arguments: Arguments) -> Settings:
    """The agent's values: its `${args_json}`, which comes last, or its `${args}`."""
    typed = {key: parse(text, key) if key != "variant" else text for key, text in arguments.flags}
    return (arguments.documents[-1] if arguments.documents else {}) | typed


def _find_cell(sweep: Sweep, given: Settings) -> Cell | None:
    return next((c for c in sweep.cells() if flatten(c).items() <= given.items()), None)
