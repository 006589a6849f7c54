"""The forest plot's geometry, which the page and the figure both draw."""

import math
from dataclasses import dataclass
from statistics import median

from matplotlib.ticker import MaxNLocator

from xformer_lab.report import table as t
from xformer_lab.report.ablation import TONES, interval
from xformer_lab.studies.outcome import Outcome

# Beyond this ratio of the axis to a typical interval, a linear axis shows most rows as dots.
_STRETCH = 40


@dataclass(frozen=True)
class Line:
    """Positions run from 0 to 1 across the plot."""

    label: str
    changes: str
    verdict: str
    tone: str
    value: str
    point: float | None
    seeds: tuple[float, float] | None
    sentences: tuple[float, float] | None


@dataclass(frozen=True)
class Forest:
    lines: list[Line]
    ticks: list[tuple[float, str]]
    zero: float
    axis: str


def forest(outcome: Outcome) -> Forest | None:
    rows, metric, text = outcome.rows[1:], outcome.metric, outcome.sentences
    noise = text.noise if text and text.metric == metric else {}
    sentences = {arm: resampled.interval for arm, resampled in noise.items()}
    intervals = [ends for row in rows if (ends := interval(row))]
    points = [row.difference for row in rows if row.difference is not None]
    if not points:
        return None
    values = [0.0, *points, *(end for ends in [*intervals, *sentences.values()] for end in ends)]
    least, most = (min(values), max(values)) if any(values) else (-1, 1)

    widths = [high - low for low, high in intervals if high > low]
    stretched = bool(widths) and most - least > _STRETCH * median(widths)
    # Linear within a unit of zero and logarithmic beyond, with at most five powers of ten.
    unit = 10.0 ** math.floor(math.log10(max(median(widths or [1]), (most - least) / 1e4)))

    def warp(value: float) -> float:
        return math.asinh(value / unit) if stretched else value

    def at(value: float) -> float:
        return 0.04 + 0.92 * (warp(value) - warp(least)) / (warp(most) - warp(least))

    def span(ends: tuple[float, float] | None) -> tuple[float, float] | None:
        return (at(ends[0]), at(ends[1])) if ends else None

    marks = list(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(least, most))
    if stretched:
        marks = [0, *(sign * unit * 10**power for sign in (-1, 1) for power in range(6))]
    lines = [
        Line(
            row.arm.label,
            t.spelt(row.arm.changes(outcome.baseline)),
            row.verdict,
            TONES.get(row.verdict, ""),
            t.number_cell(row.difference, metric, signed=True).text,
            None if row.difference is None else at(row.difference),
            span(interval(row)),
            span(sentences.get(row.arm)),
        )
        for row in rows
    ]
    axis = (
        f"Difference in {metric.name} ({'higher' if metric.higher_is_better else 'lower'} "
        f"is better{'; logarithmic away from 0' if stretched else ''})"
    )
    ticks = [(at(x), f"{x:+g}" if round(x, 12) else "0") for x in marks if 0 <= at(x) <= 1]
    return Forest(lines, ticks, at(0), axis)
