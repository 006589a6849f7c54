"""Main effects and interactions, where rows form a full grid over two or more factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from xformer_lab.runs.settings import Settings, describe, differences
from xformer_lab.studies import statistics
from xformer_lab.studies.comparison import obstacle
from xformer_lab.studies.metrics import Metric
from xformer_lab.studies.study import Arm

HIGHEST_ORDER = 3

# A row is known by its changes from one corner of the grid, each spelt `key=value`. A level is
# such a set too: several changes that only come together, or none at all for the corner's own.
Level = frozenset[str]
Factor = list[Level]


@dataclass(frozen=True)
class Effect:
    levels: tuple[Level, ...]  # one for a main effect, more for an interaction
    value: float
    estimate: statistics.Estimate | None
    corrected_p: float | None


@dataclass(frozen=True)
class Factorial:
    corner: Arm
    arms: list[Arm]
    seeds: list[int]  # those that every row of the grid has
    effects: list[Effect]
    zeros: int  # diverged runs that count as a score of 0


def factorial(
    arms: Sequence[Arm], baseline: Arm, metric: Metric, split: str, tuned: Sequence[str] = ()
) -> Factorial | None:
    """The effects in the largest grid among `arms`. Settings in `tuned` are not factors."""
    usable = [arm for arm in arms if arm.settings and not obstacle(arm, baseline, metric)]
    grids = [
        _grid({arm: place(arm) for arm in usable}, corner, tuned)
        for corner in dict.fromkeys([baseline, arms[0]])
        if corner in usable
        for place in (_chosen_settings, _planned_axes)
    ]
    factors, cells = max(grids, key=lambda grid: len(grid[1]), default=([], []))
    if len(factors) < 2:
        return None

    scores = [arm.scores(f"{split}/{metric.key}") for arm in cells]
    diverged = [[r.result.seed for r in arm.runs if r.result.status == "diverged"] for arm in cells]
    if metric.higher_is_better:  # such scores have a floor, where a diverged model belongs
        scores = [dict.fromkeys(bad, 0.0) | s for s, bad in zip(scores, diverged, strict=True)]
    seeds = sorted(set.intersection(*(set(cell) for cell in scores)))
    if not seeds:
        return Factorial(cells[0], cells, [], [], 0)
    table = np.array([[cell[seed] for seed in seeds] for cell in scores])
    contrasts = _contrasts(factors, table.reshape(*map(len, factors), len(seeds)))

    # A contrast within each seed, then a one-sample test: exact however the rows' variances
    # differ, and however strongly runs with one seed are correlated.
    if len(seeds) > 1:
        estimates = [statistics.mean(values) for values in contrasts.values()]
        tests = zip(contrasts, estimates, statistics.corrected(estimates), strict=True)
        effects = [Effect(levels, float(e.value), e, float(p)) for levels, e, p in tests]
    else:
        effects = [Effect(levels, float(only), None, None) for levels, (only,) in contrasts.items()]
    zeros = sum(seed in seeds for bad in diverged for seed in bad)
    return Factorial(cells[0], cells, seeds, effects, zeros)


def _contrasts(factors: Sequence[Factor], table: np.ndarray) -> dict[tuple[Level, ...], np.ndarray]:
    """By seed, the change along each chosen factor in turn, averaged over the other factors."""
    contrasts = {}
    for order in range(1, HIGHEST_ORDER + 1):
        for axes in combinations(range(len(factors)), order):
            others = tuple(axis for axis in range(len(factors)) if axis not in axes)
            for steps in product(*(range(1, len(factors[axis])) for axis in axes)):
                values = table.mean(others)
                for step in steps:
                    values = values[step] - values[0]
                contrasts[tuple(factors[a][s] for a, s in zip(axes, steps, strict=True))] = values
    return contrasts


def _chosen_settings(arm: Arm) -> Settings:
    """The settings, less head widths that merely follow from d_model and the number of heads."""
    implied = arm.settings.get("model.d_model", 0) / arm.settings.get("model.heads", 1)
    widths = ("model.d_k", "model.d_v")
    return {k: v for k, v in arm.settings.items() if not (k in widths and v == implied)}


def _planned_axes(arm: Arm) -> Settings:
    return {"variant": arm.plan.variant, **arm.plan.axes} if arm.plan else {"row": arm.label}


def _grid(
    places: dict[Arm, Settings], corner: Arm, tuned: Sequence[str]
) -> tuple[list[Factor], list[Arm]]:
    """The factors of a grid that has `corner` in it, and its rows, last factor fastest."""
    rows: dict[Level, Arm] = {frozenset(): corner}
    keys: dict[Level, frozenset[str]] = {}
    for arm, place in places.items():
        changed = {k: v for k, v in differences(place, places[corner]).items() if k not in tuned}
        level = frozenset(describe({key: value}) for key, value in changed.items())
        rows.setdefault(level, arm)
        keys[level] = frozenset(changed)
    steps = [level for level in rows if level and not any(o and o < level for o in rows)]

    def cells(factors: Sequence[Factor]) -> list[Level]:
        return [frozenset().union(*levels) for levels in product(*factors)]

    def grown_from(first: Level) -> list[Factor]:
        factors: dict[frozenset[str], Factor] = {}
        for step in dict.fromkeys([first, *steps]):
            trial = factors | {keys[step]: [*factors.get(keys[step], [frozenset()]), step]}
            if all(cell in rows for cell in cells(list(trial.values()))):
                factors = trial
        return list(factors.values())

    grids = [factors for step in steps if len(factors := grown_from(step)) > 1]
    best = max(grids, key=lambda factors: math.prod(map(len, factors)), default=[])
    return best, [rows[cell] for cell in cells(best)]
