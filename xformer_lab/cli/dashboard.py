"""`xformer-lab dashboard`"""

import argparse
import os
from typing import Any

from xformer_lab.cli.arguments import locate, read_arguments
from xformer_lab.errors import UserError, require
from xformer_lab.runs.documents import read_mapping
from xformer_lab.studies.sweep import SEED, Sweep
from xformer_lab.studies.variants import parse_variant

_SCORES = {
    "translation": ["bleu", "chrf", "ppl"],
    "language_model": ["ppl"],
}


def workspace(sweep: Sweep, task: str, entity: str, project: str) -> Any:
    """Curves with bands over seeds, final scores as bars, and parallel coordinates."""
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as views
    except ModuleNotFoundError:
        raise UserError("This needs wandb-workspaces: install the extra `dashboard`.") from None

    scores = [f"val/{name}" for name in _SCORES.get(task, ["accuracy", "ppl"])]
    training = [f"train/{name}" for name in ("loss", "lr", "grad_norm", "tokens_per_second")]
    overridden = [
        key
        for text in sweep.axes.get("variant", [])
        for key, _ in parse_variant(str(text)).overrides
    ]
    varied = [key for key, values in sweep.axes.items() if len(values) > 1] + overridden
    settings = [key for key in dict.fromkeys(varied) if key not in ("variant", SEED)]

    def curve(y: str, x: str = "step") -> Any:
        band: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "minmax"}
        return panels.LinePlot(title=f"{y} by {x}", x=x, y=[y], log_y=y.endswith("ppl"), **band)

    def bars(name: str) -> Any:
        return panels.BarPlot(
            title=name, metrics=[name], groupby_aggfunc="mean", groupby_rangefunc="stddev"
        )

    class FlatKey(panels.ParallelCoordinatesPlotColumn):
        """The library reads a dot as nesting, and our config keys are flat."""

        def _to_model(self) -> Any:
            column = super()._to_model()
            column.accessor = f"config:{self.metric}.value"
            return column

    columns = [*map(FlatKey, settings), *map(panels.ParallelCoordinatesPlotColumn, scores)]
    coordinates = panels.ParallelCoordinatesPlot(columns=columns)
    sections = {
        "Final scores": [*map(bars, [*scores, "parameters"]), coordinates],
        "Validation": [*map(curve, scores), curve(scores[0], "tokens"), curve(scores[0], "flops")],
        "Training": [*map(curve, training)],
    }
    return views.Workspace(
        entity=entity,
        project=project,
        name=sweep.name,
        sections=[views.Section(name, found, is_open=True) for name, found in sections.items()],
        settings=views.WorkspaceSettings(x_axis="step", max_runs=100),
        runset_settings=views.RunsetSettings(
            filters=[views.Metric("Group") == sweep.name],
            groupby=[views.Metric("JobType")],  # the row's label
        ),
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="xformer-lab dashboard",
        description="Save a W&B workspace for a sweep's runs, and print its address.",
    )
    parser.add_argument("file", help="the sweep file, or the name of a shipped one")
    parser.add_argument("--entity", help="the team or user (default: the file's, or WANDB_ENTITY)")
    parser.add_argument("--project", help="the project (default: the file's, or WANDB_PROJECT)")
    options = parser.parse_args(argv)

    file = locate(options.file, "sweeps")
    sweep = Sweep.parse(read_mapping(file), file.stem)
    first = read_arguments(sweep.arguments(sweep.cells()[0]), [file.parent, file.parent.parent])
    entity = options.entity or sweep.entity or os.environ.get("WANDB_ENTITY")
    project = options.project or sweep.project or os.environ.get("WANDB_PROJECT")
    if not (entity and project):
        raise UserError("Where are the runs? Give --entity and --project.")
    view = workspace(sweep, first.get("data.task") or "translation", entity, project)

    import wandb

    require(wandb.login(prompt=False, verify=False), "Log in to W&B first: wandb login")
    try:
        print(view.save().url)
    except wandb.Error as error:
        raise UserError(f"W&B did not save the workspace: {error}") from None
