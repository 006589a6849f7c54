"""`analyze circle`: whether two points merge when one layer is fed its own output."""

from argparse import Namespace
from functools import partial
from itertools import product

from xformer_lab.analysis import circle as toy
from xformer_lab.cli.analyses.output import save, show
from xformer_lab.errors import require
from xformer_lab.progress import progress
from xformer_lab.report import analysis_figures as figures


def run(options: Namespace) -> None:
    for width in options.widths:
        require(width % 2 == 0, f"Two heads need an even width, not {width}.")
    rows, trajectories = [], []
    grid = product(dict.fromkeys(options.widths), toy.VARIANTS, range(1, options.seeds + 1))
    for width, name, seed in progress(list(grid)):
        model, miss = toy.train(width, name, options.steps, seed)
        trajectory = toy.roll_out(model)
        trajectories.append(trajectory.numpy())
        apart = toy.distances(trajectory).tolist()
        rows.append(
            {"width": width, "variant": name, "seed": seed, "one_step_error": miss}
            | {"merged_at": toy.merged_at(trajectory)}
            | {f"distance_{step}": apart[step] for step in (10, 100, toy.ROLL_OUT)}
        )
    save(options.out / "circle", rows, partial(figures.circle, rows, trajectories, toy.RADIUS))
    show(
        rows, "width", "variant", "seed", "one_step_error", "merged_at", f"distance_{toy.ROLL_OUT}"
    )
