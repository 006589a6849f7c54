"""The figures with a panel for each row: learning curves, and rank by layer.

Twenty lines in one plot cannot be told apart; twenty small plots on the same axes can.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from xformer_lab.report import table as t
from xformer_lab.report.drawing import BLUE, GREY, VERMILION, Box, Picture, clipped, develop
from xformer_lab.studies.comparison import obstacle
from xformer_lab.studies.metrics import METRICS
from xformer_lab.studies.outcome import Outcome
from xformer_lab.studies.study import Arm, Run

Curve = Mapping[float, float]

_WIDTH, _HEIGHT, _TOP = 2.3, 1.9, 0.25  # inches: a panel, and the strip above them
_SMALLEST_RESIDUAL = 1e-8  # below what float32 resolves


@dataclass(frozen=True)
class _Scale:
    """The same limits and ticks for every panel. Values are mapped here, which draws faster."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __call__(self, values: Iterable[float]) -> np.ndarray:
        array = np.array(list(values), dtype=float)
        return np.log10(np.maximum(array, _SMALLEST_RESIDUAL)) if self.log else array

    def limits(self) -> tuple[float, float]:
        low, high = self([self.low, self.high])
        margin = 0.05 * (high - low) or 0.5
        return low - margin, high + margin

    def ticks(self) -> tuple[np.ndarray, list[str]]:
        low, high = self.limits()
        if self.log and high - low > 0.7:
            powers = range(math.ceil(high), math.floor(low) - 1, -1)
            leading = (5, 2, 1) if high - low < 1.6 else (3, 1) if high - low < 2.4 else (1,)
            marks = [digit * 10.0**power for power in powers for digit in leading]
        else:
            ends = (10**low, 10**high) if self.log else (low, high)
            marks = list(MaxNLocator(4, steps=[1, 2, 5, 10], integer=self.whole).tick_values(*ends))
        marks = [mark for mark in marks if low <= self([mark])[0] <= high]
        marks = marks[:: math.ceil(len(marks) / 5) or 1]
        return self(marks), [_tick(mark) for mark in marks]


def _tick(value: float) -> str:
    if 0 < value < 1e-3:
        return f"{value:.0e}".replace("e-0", "e-")
    return f"{value / 1000:g}k" if 1e3 <= value < 1e7 else f"{value:zg}"


def learning_curves(outcome: Outcome, warning: str) -> Picture | None:
    for key in (f"val/{outcome.metric.key}", "val/ppl", "train/loss"):
        curves = {
            row.arm: [(run.finished, c) for run in row.arm.runs if (c := _curve(run.history, key))]
            for row in outcome.rows
        }
        every = [pair for runs in curves.values() for pair in runs]
        if any(len(curve) > 2 for _, curve in every):
            break
    else:
        return None
    metric = METRICS.get(key.removeprefix("val/"))
    name = f"Validation {metric.name}" if metric else "Training loss"

    # Neither a diverged run nor the first steps of a falling curve may set the scale.
    sound = [curve for finished, curve in every if finished] or [curve for _, curve in every]
    start = 0.0 if metric and metric.higher_is_better else 0.25
    values = [y for curve in sound for x, y in curve.items() if x >= start * max(curve)]
    x = _Scale(0, max(max(curve) for _, curve in every), whole=True)
    y = _Scale(min(values), max(values))
    if key == "val/ppl":
        y = _Scale(y.low, min(y.high, 1e4 * y.low), log=True)

    arms = [arm for arm, runs in curves.items() if runs]
    figure, panels, tiles = _grid(arms, x, y, "step", name)
    for arm, axes in zip(arms, panels, strict=True):
        if arm is not outcome.baseline and not (metric and obstacle(arm, outcome.baseline, metric)):
            _band(axes, [c for finished, c in curves[outcome.baseline] if finished], y, GREY, "--")
        colour, line = (GREY, "--") if arm is outcome.baseline else (BLUE, "-")
        _band(axes, [curve for finished, curve in curves[arm] if finished], y, colour, line)
        for curve in (curve for finished, curve in curves[arm] if not finished):
            axes.plot(list(curve), y(curve.values()), ":x", color=VERMILION, markevery=[-1], ms=4)
        if arm.count("diverged"):
            _remark(axes, f"{arm.count('diverged')} diverged")
    caption = (
        f"{name}: the mean over seeds, in a band from the lowest to the highest. The baseline is "
        "dashed in grey, and a run that did not finish is dotted."
    )
    return develop(figure, "Learning curves", caption, warning, tiles)


def rank_by_layer(outcome: Outcome, warning: str) -> Picture | None:
    stacks = {"encoder": (BLUE, "-o"), "decoder": (VERMILION, "--s")}
    curves = {
        row.arm: {
            stack: [curve for run in row.arm.runs if (curve := _ranks(run, stack))]
            for stack in stacks
        }
        for row in outcome.rows
    }
    arms = [arm for arm, by_stack in curves.items() if any(by_stack.values())]
    every = [curve for arm in arms for seeds in curves[arm].values() for curve in seeds]
    if not every:
        return None
    x = _Scale(0, max(max(curve) for curve in every), whole=True)
    y = _Scale(min(0.1, *(min(curve.values()) for curve in every)), 1, log=True)
    figure, panels, tiles = _grid(arms, x, y, "layer", "Relative residual")
    for arm, axes in zip(arms, panels, strict=True):
        for stack, (colour, line) in stacks.items():
            _band(axes, curves[arm][stack], y, colour, line)
        if score := t.spread_cell(outcome.scores(arm), outcome.metric).text:
            _remark(axes, f"{outcome.metric.name} {score}")
    caption = (
        "How far the tokens of a sentence are from being all alike (the relative residual of Dong "
        "et al. 2021), at the end of training. Near 0 is collapse to rank 1. The encoder is solid "
        "blue, the decoder dashed orange, and layer 0 is the embeddings."
    )
    return develop(figure, "Rank by layer", caption, warning, tiles)


def _curve(rows: Sequence[dict[str, float]], key: str) -> Curve:
    return {row["step"]: row[key] for row in rows if math.isfinite(row.get(key, math.nan))}


def _ranks(run: Run, stack: str) -> Curve:
    prefix = f"rank/{stack}/"
    return {int(k.removeprefix(prefix)): v for k, v in run.ranks.items() if k.startswith(prefix)}


def _band(axes: Axes, curves: Sequence[Curve], scale: _Scale, colour: str, line: str) -> None:
    at = defaultdict(list)
    for curve in curves:
        for x, value in curve.items():
            at[x].append(value)
    xs = sorted(at)
    low, high = (scale(pick(at[x]) for x in xs) for pick in (min, max))
    axes.fill_between(xs, low, high, color=colour, alpha=0.2, lw=0)
    axes.plot(xs, scale(sum(at[x]) / len(at[x]) for x in xs), line, color=colour, lw=1.2, ms=2.5)


def _remark(axes: Axes, text: str) -> None:
    _write(axes, 1, 1.03, text, ha="right", va="baseline")


def _write(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """At fractions of the panel's width and height."""
    usual = {"size": 8, "color": GREY, "ha": "center", "va": "center"}
    axes.text(x, y, text, usual | style, transform=axes.transAxes)


def _grid(
    arms: Sequence[Arm], x: _Scale, y: _Scale, x_name: str, y_name: str
) -> tuple[Figure, list[Axes], list[tuple[str, Box]]]:
    columns = max(2, len(arms)) if len(arms) < 4 else 3 if len(arms) in (5, 6, 9) else 4
    width, height = columns * _WIDTH, _TOP + math.ceil(len(arms) / columns) * _HEIGHT
    figure = Figure((width, height))
    panels, tiles = [], []
    x_ticks, y_ticks = x.ticks(), y.ticks()
    for index, arm in enumerate(arms):
        left, top = index % columns * _WIDTH, _TOP + index // columns * _HEIGHT
        right, bottom = left + _WIDTH, top + _HEIGHT
        extent = (left + 0.54) / width, 1 - (bottom - 0.34) / height, 1.64 / width, 1.2 / height
        axes = figure.add_axes(extent, xlim=x.limits(), ylim=y.limits())
        # Plain text and lines stand in for matplotlib's ticks, which are slow to make and draw.
        axes.set_axis_off()
        axes.hlines(y_ticks[0], *x.limits(), color="#e3e6ea", lw=0.8, zorder=0)
        for at, text in zip(*x_ticks, strict=True):
            _write(axes, float(np.interp(at, x.limits(), (0, 1))), -0.07, text)
        for at, text in zip(*y_ticks, strict=True):
            _write(axes, -0.02, float(np.interp(at, y.limits(), (0, 1))), text, ha="right")
        _write(axes, 0.5, -0.19, x_name)
        _write(axes, -0.25, 0.5, y_name, rotation=90)
        name = clipped(arm.label, 27)
        _write(axes, -0.28, 1.18, name, ha="left", size=9, weight="bold", color="black")
        panels.append(axes)
        tiles.append((arm.label, (left, top, right, bottom)))
    return figure, panels, tiles
