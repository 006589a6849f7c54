"""The figures with one mark for each row: the forest plot, and score against compute."""

import math
from collections.abc import Sequence
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox

from xformer_lab.report.ablation import TONES
from xformer_lab.report.drawing import COLOURS, GREY, LIGHT, MARKERS, Picture, clipped, develop
from xformer_lab.report.forest import Forest
from xformer_lab.report.table import quantity
from xformer_lab.studies.comparison import Verdict
from xformer_lab.studies.outcome import Outcome


def forest_figure(forest: Forest, warning: str) -> Picture:
    labels = [clipped(line.label, 36) for line in forest.lines]
    left = 0.25 + 0.075 * max(map(len, labels))
    width, height = left + 5.9, 1.15 + 0.26 * len(labels)
    figure = Figure((width, height))
    axes = figure.add_axes((left / width, 0.85 / height, 4.2 / width, 1 - 1.15 / height))
    for y, (label, line) in enumerate(zip(labels, forest.lines, strict=True)):
        colour = COLOURS[line.tone]
        if line.sentences:
            axes.plot(line.sentences, (y, y), color=LIGHT, lw=7, solid_capstyle="butt")
        if line.seeds:
            axes.plot(line.seeds, (y, y), color=colour, lw=1.4, solid_capstyle="butt")
        if line.point is not None:
            axes.plot(line.point, y, MARKERS[line.tone], color=colour, ms=5.5)
        axes.text(-0.02, y, label, ha="right", va="center")
        axes.text(1.15, y, line.value, ha="right", va="center")
        axes.text(1.18, y, line.verdict, va="center", color=colour)
    axes.axvline(forest.zero, color="black", lw=0.8, zorder=1)
    axes.set(xlim=(0, 1), ylim=(len(labels) - 0.5, -0.5), yticks=[], xlabel=forest.axis)
    axes.set_xticks(*zip(*forest.ticks, strict=True))
    axes.grid(axis="x")
    axes.spines["left"].set_visible(False)
    keys = []
    if any(line.seeds for line in forest.lines):
        keys.append(Line2D([], [], color=GREY, lw=1.4, label="95% interval over seeds"))
    if any(line.sentences for line in forest.lines):
        keys.append(Line2D([], [], color=LIGHT, lw=7, label="95% interval over sentences"))
    if keys:
        figure.legend(handles=keys, loc="lower center", ncols=2)
    return develop(figure, "Differences from the baseline", "", warning, [])


def compute_figure(outcome: Outcome, warning: str) -> Picture | None:
    points = [
        (row, flops, scores)
        for row in outcome.rows
        if (flops := row.arm.cost("train_flops")) and (scores := outcome.scores(row.arm))
        if row.verdict != Verdict.INCOMPARABLE
    ]
    if len(points) < 2:
        return None
    figure = Figure((6, 4.4), dpi=72)  # so that a pixel is a point while labels are placed
    axes = figure.add_axes((0.115, 0.11, 0.85, 0.83))
    for row, flops, scores in points:
        tone = TONES.get(row.verdict, "")
        marker, colour = MARKERS[tone], COLOURS[tone]
        if row.verdict == Verdict.BASELINE:
            marker, colour = "s", "black"
            axes.axhline(fmean(scores), color=LIGHT, lw=0.8, zorder=1)
        axes.plot((flops, flops), (min(scores), max(scores)), color=colour, lw=1, alpha=0.5)
        axes.plot(flops, fmean(scores), marker, color=colour, ms=6, mec="white", mew=0.4, zorder=3)
    costs = [flops for _, flops, _ in points]
    axes.set(xlabel="Training FLOPs", ylabel=outcome.metric.name)
    axes.locator_params(axis="x", nbins=6)
    if max(costs) > 4 * min(costs):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
    means = [fmean(scores) for _, _, scores in points]
    if outcome.metric.key == "ppl" and max(means) > 10 * min(means):
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: quantity(value)))
    margin = max((max(costs) / min(costs)) ** 0.1, 1.1)
    axes.set_xlim(min(costs) / margin, max(costs) * margin)
    axes.margins(y=0.1)
    axes.grid()
    _label(axes, [(clipped(row.arm.label, 26), x, fmean(scores)) for row, x, scores in points])
    caption = (
        "The mean and the range over seeds. A square is the baseline; triangles mark the rows "
        "that are better (blue, up) or worse (orange, down)."
    )
    return develop(figure, "Score against compute", caption, warning, [])


def _label(axes: Axes, points: Sequence[tuple[str, float, float]]) -> None:
    """Name each point at the nearest free place: many rows cost the same and score alike."""
    axes.autoscale_view()
    centres = axes.transData.transform([(x, y) for _, x, y in points])
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in centres]
    offsets = [
        (side * dx, dy) for dx in (7, 28, 50) for dy in range(-99, 100, 3) for side in (1, -1)
    ]
    offsets.sort(key=lambda offset: math.hypot(offset[0], 2.5 * offset[1]))
    for (label, cost, score), (x, y) in zip(points, centres, strict=True):
        width = 5 * len(label) + 4
        for dx, dy in offsets:
            box = Bbox.from_bounds(x + dx - width * (dx < 0), y + dy - 5, width, 10)
            inside = axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max)
            if inside and not box.count_overlaps(taken):
                break
        taken.append(box)
        at_x, at_y = axes.transData.inverted().transform((x + dx, y + dy))
        if math.hypot(dx, dy) > 9:
            axes.plot((cost, at_x), (score, at_y), color=GREY, lw=0.4, zorder=1, scaley=False)
        axes.text(at_x, at_y, label, size=8, ha="left" if dx > 0 else "right", va="center")
