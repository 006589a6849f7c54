"""The true difference that gets a verdict 4 times in 5, in standard deviations between seeds."""

import numpy as np

from benchmarks.harness import Bench, table
from xformer_lab.studies import statistics


def power(rows: int, seeds: int, effect: float, real: int) -> float:
    """How often the first variant is called different, when `real` variants differ by `effect`."""
    scores = np.random.default_rng(0).normal(size=(rows, 4000, seeds))
    scores[1 : 1 + real] += effect
    adjusted = statistics.corrected([statistics.difference(row, scores[0]) for row in scores[1:]])
    return float((adjusted[:, 0] <= statistics.ALPHA).mean())


def needed(rows: int, seeds: int, real: int) -> str:
    low, high = 0.0, 400.0
    while high - low > 0.02:
        middle = (low + high) / 2
        found = power(rows, seeds, middle, real) >= statistics.POWER
        low, high = (low, middle) if found else (middle, high)
    return f"{high:.1f}"


def main(bench: Bench) -> None:
    table(
        ["Seeds", "Rows", "If one row differs", "If all do"],
        (
            [seeds, rows, needed(rows, seeds, 1), needed(rows, seeds, rows - 1)]
            for seeds in (2, 3, 5, 10)
            for rows in (2, 5, 20)
        ),
    )
