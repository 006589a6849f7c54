"""The figures of `analyze`. Draw them inside `house_style`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from xformer_lab.report.drawing import BLUE, GREY, LIGHT, VERMILION, clipped

Row = dict[str, Any]

# By whether the attention's skip and the MLP are there. Green and orange are Okabe and Ito's too.
_COLOURS = {
    (True, True): BLUE,
    (True, False): "#009e73",
    (False, True): "#e69f00",
    (False, False): VERMILION,
}
_SMALLEST = 1e-17  # where a log axis draws an exact 0


def _figure(title: str, width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(clipped(title, int(13 * width)), x=0.01, ha="left", size=10, weight="bold")
    return figure


def _column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=float)


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")


def _plain_ticks(axis: Axis) -> None:
    """For a log scale, whose own labels are mathematics, which the house style does not parse."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def _colour(variant: str) -> str:
    whole = variant.startswith("transformer")
    return _COLOURS[whole or "+skip" in variant, whole or "+MLP" in variant]


def rank(title: str, curves: Sequence[Sequence[Row]], published: Sequence[Row]) -> Figure:
    """A row of panels for each stack. Bands are a standard deviation over sentences."""
    stacks = list(dict.fromkeys(curve[0]["stack"] for curve in curves))
    factors = sorted({curve[0]["lipschitz"] for curve in curves})
    figure = _figure(title, 11.5, 0.4 + 2.8 * len(stacks))
    panels = dict(zip(stacks, figure.subplots(len(stacks), 3, squeeze=False), strict=True))
    for curve in curves:
        about, layers = curve[0], _column(curve, "layer")
        colour: Any = _colour(about["variant"])
        label = about["variant"] + " (as it is)" * (about["cut"] == "none" and factors == [1])
        if factors != [1]:
            colour = colormaps["viridis"](0.9 * factors.index(about["lipschitz"]) / len(factors))
            label += f", MLP × {about['lipschitz']:g}"
        if about["order"] is not None:
            label += f": order {about['order']:.1f}"
        # Wider, since SAN is often drawn right on top of it.
        width = 2.8 if about["variant"] == "SAN+MLP" and factors == [1] else 1.4
        line = {"color": colour, "lw": width, "ls": "--" if "no norm" in about["variant"] else "-"}
        plain, log, ranks = panels[about["stack"]]
        for axes, name in ((plain, "residual"), (ranks, "effective_rank")):
            mean, spread = _column(curve, name), _column(curve, f"{name}_sd")
            axes.plot(layers, mean, label=label, **line)
            axes.fill_between(layers, mean - spread, mean + spread, color=colour, alpha=0.12, lw=0)
        log.plot(layers, _column(curve, "residual").clip(min=_SMALLEST), **line)
        if theirs := [row for row in published if row["variant"] == about["variant"]]:
            for axes in (plain, log):
                at = _column(theirs, "layer"), _column(theirs, "mean")
                axes.plot(*at, "o", color=colour, mfc="none", ms=4)

    for stack, (plain, log, ranks) in panels.items():
        _label(plain, f"{stack} layer", "relative residual")
        _label(log, f"{stack} layer", "relative residual, log scale")
        _label(ranks, f"{stack} layer", "effective rank")
        log.set_yscale("log")
        _plain_ticks(log.yaxis)
        log.set_ylim(min(log.get_ylim()[0], 0.01), 2)
        plain.set_ylim(bottom=0)
        ranks.set_ylim(bottom=0)
        if published:
            ranks.plot([], "o", color=GREY, mfc="none", ms=4, label="Dong et al. 2021, float32")
        ranks.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
    return figure


def paths(title: str, rows: Sequence[Row], summed: int) -> Figure:
    """The last row is the rest, which is no path."""
    figure = _figure(title, 10, 3.1)
    number, size, accuracy = figure.subplots(1, 3, sharex=True)
    *rows, rest = rows
    lengths = _column(rows, "length")
    number.bar(lengths, _column(rows, "share_of_paths"), color=BLUE)
    number.set_xlim(-0.6, lengths[-1] + 0.6)
    _label(number, "path length", "share of all paths")

    size.bar(lengths, _column(rows, "norm"), color=BLUE)
    size.axhline(rest["norm"], color=GREY, ls="--", lw=1, label="the rest: biases and MLPs")
    _label(size, "path length", "norm of their sum / output's")

    mean, spread = _column(rows, "accuracy"), _column(rows, "accuracy_sd")
    accuracy.errorbar(lengths, mean, spread, fmt="o-", color=BLUE, ms=4, lw=1.4)
    accuracy.axhline(rest["whole_accuracy"], color=VERMILION, lw=1, label="whole model")
    accuracy.axhline(rest["baseline_accuracy"], color=GREY, ls="--", lw=1, label="commonest label")
    accuracy.set_ylim(0, 1.02)
    _label(accuracy, "path length", f"token accuracy of {summed} paths")
    for axes in (size, accuracy):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=8, borderaxespad=0)
    return figure


def attention(
    name: str, kind: str, weights: np.ndarray, queries: Sequence[str], keys: Sequence[str]
) -> Figure:
    """`weights` [layers, H, T, S] as one image, which draws far faster than a panel for each."""
    layers, heads, rows, _ = weights.shape
    tiles = np.pad(weights, ((0, 0), (0, 0), (0, 1), (0, 1)), constant_values=np.nan)
    image = tiles.transpose(0, 2, 1, 3).reshape(layers * (rows + 1), -1)[:-1, :-1]
    cell = min(0.13, 30 / max(image.shape))  # inches
    title = f"{name}: {kind}{'-' if kind == 'cross' else ' self-'}attention"
    figure = _figure(title, max(5.5, 2.3 + cell * image.shape[1]), 1.8 + cell * image.shape[0])
    axes = figure.subplots()
    shown = axes.imshow(image, "viridis", vmin=0, vmax=1, interpolation="nearest")
    sides = (
        (axes.xaxis, axes.secondary_xaxis("top").xaxis, keys, heads, "head", 90),
        (axes.yaxis, axes.secondary_yaxis("right").yaxis, queries, layers, "layer", 0),
    )
    for axis, outer, tokens, count, what, turn in sides:
        starts, words = np.arange(count) * (len(tokens) + 1), [clipped(t, 15) for t in tokens]
        at = (starts[:, None] + np.arange(len(tokens))).ravel()
        axis.set_ticks(at, words * count, size=58 * cell, rotation=turn, color="black")
        outer.set_ticks(starts + (len(tokens) - 1) / 2, [f"{what} {i + 1}" for i in range(count)])
        outer.axes.spines[:].set_visible(False)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="key", ylabel="token being predicted" if kind == "cross" else "query")
    figure.colorbar(shown, label="weight", shrink=0.6, aspect=30, pad=0.02)
    return figure


def heads(name: str, rows: Sequence[Row]) -> Figure:
    """A heat map for each kind of attention, all on one scale."""
    grids = {}
    for kind in dict.fromkeys(row["kind"] for row in rows):
        own = [row for row in rows if row["kind"] == kind]
        grids[kind] = _column(own, "loss_change").reshape(own[-1]["layer"], -1)
    widths, height = [g.shape[1] for g in grids.values()], max(map(len, grids.values()))
    title = f"{name}: rise in loss with one head masked"
    figure = _figure(title, max(6, 1.2 + 0.6 * (sum(widths) + len(widths))), 1.5 + 0.35 * height)
    panels = figure.subplots(1, len(grids), squeeze=False, width_ratios=widths)[0]
    most = float(np.nanmax([*np.abs(_column(rows, "loss_change")), 1e-6]))
    for axes, (kind, grid) in zip(panels, grids.items(), strict=True):
        shown = axes.imshow(grid, "RdBu_r", vmin=-most, vmax=most, aspect="auto")
        for (y, x), value in np.ndenumerate(grid):
            colour = "white" if abs(value) > 0.6 * most else "black"
            axes.text(x, y, f"{value:z.3f}", ha="center", va="center", size=7, color=colour)
        for axis, count in zip((axes.yaxis, axes.xaxis), grid.shape, strict=True):
            axis.set_ticks(range(count), map(str, range(1, count + 1)))
        axes.set(title=kind, xlabel="head", ylabel="layer")
    figure.colorbar(shown, ax=panels, label="nats a token", pad=0.02)
    return figure


def circle(rows: Sequence[Row], trajectories: Sequence[np.ndarray], radius: float) -> Figure:
    """A trajectory [steps, 2 points, 2] for each row, and a row of panels for each width."""
    widths, variants = (list(dict.fromkeys(r[key] for r in rows)) for key in ("width", "variant"))
    title = "Two opposite points, fed back into one layer. The circles show each median seed"
    figure = _figure(title, 11, 0.8 + 2 * len(widths))
    ratios = [*[1] * len(variants), 2]
    grid = figure.subplots(len(widths), len(ratios), squeeze=False, width_ratios=ratios)
    for width, (*planes, apart) in zip(widths, grid, strict=True):
        for variant, axes in zip(variants, planes, strict=True):
            seeds = [
                (row["merged_at"] or len(points), points)
                for row, points in zip(rows, trajectories, strict=True)
                if (row["width"], row["variant"]) == (width, variant)
            ]
            for _, points in seeds:
                distance = np.hypot(*(points[1:, 0] - points[1:, 1]).T)
                [line] = apart.plot(range(1, len(points)), distance, color=_colour(variant), lw=1)
            line.set_label(variant)
            end, points = sorted(seeds, key=lambda seed: seed[0])[len(seeds) // 2]
            axes.add_patch(Circle((0, 0), radius, fill=False, color=LIGHT, lw=3))
            for path, colour in zip(
                points[: end + 1].T.swapaxes(0, 1), (GREY, _colour(variant)), strict=True
            ):
                axes.plot(*path, color=colour, lw=1, marker="o", markevery=[-1], ms=5)
            reach = max(1.2 * radius, 1.1 * float(np.nanmax(np.abs(points[: end + 1]))))
            axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
            fate = f"merged at step {end}" if end < len(points) else "apart"
            axes.set_title(f"{variant}, width {width}\n{fate}", size=9)
            axes.set_axis_off()
        _label(apart, "step (a line for each seed)", "distance")
        apart.set(xscale="log", ylim=(0, 3 * radius))
        _plain_ticks(apart.xaxis)
    grid[0, -1].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=8)
    return figure
