"""Inference over seeds. docs/report.md gives the error rates and the power.

Seeds, or the rows of a family, lie along the last axis. Leading axes are separate studies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, stats

ALPHA = 0.05
POWER = 0.8
# The part of ALPHA that rows share equally, so that one very noisy row cannot starve the rest.
EQUAL_SHARE = 0.25
# Averaging equal scores can leave a difference this small, with no variance to set it against.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Estimate:
    """A difference and its standard error, whose ratio follows Student's t."""

    value: Any
    error: Any
    df: int

    @property
    def interval(self) -> tuple[Any, Any]:
        margin = stats.t.isf(ALPHA / 2, self.df) * self.error
        return self.value - margin, self.value + margin

    @property
    def p(self) -> Any:
        return 2 * stats.t.sf(np.abs(self.value) / np.maximum(self.error, ROUNDING), self.df)

    @property
    def weight(self) -> Any:
        """The second moment about zero. With no true effect it says nothing about `p`."""
        return self.value**2 + self.df * self.error**2 + ROUNDING**2


def difference(scores: ArrayLike, baseline: ArrayLike) -> Estimate:
    """Welch's statistic with the degrees of freedom of the smaller sample.

    Welch's own estimate of them lets through too much in the far tail, where a corrected test
    works. These hold for any two variances, and when runs with one seed are positively correlated.
    """
    ours, theirs = mean(scores), mean(baseline)
    return Estimate(
        ours.value - theirs.value, np.hypot(ours.error, theirs.error), min(ours.df, theirs.df)
    )


def mean(values: ArrayLike) -> Estimate:
    samples = np.asarray(values, dtype=float)
    seeds = samples.shape[-1]
    return Estimate(samples.mean(-1), samples.std(-1, ddof=1) / math.sqrt(seeds), seeds - 1)


def corrected(family: Sequence[Estimate]) -> NDArray[np.float64]:
    """p-values adjusted for the whole family by Holm's step-down procedure, with weights.

    Plain Holm spends as much of ALPHA on a row that has not moved as on one that has. With three
    seeds and twenty rows, that leaves it needing over twice the effect that this does.
    """
    p = np.stack([estimate.p for estimate in family], -1)
    weights = np.stack([estimate.weight for estimate in family], -1)
    adjusted = np.full(p.shape, np.nan)
    level = np.zeros((*p.shape[:-1], 1))
    for left in range(len(family), 0, -1):
        waiting = np.isnan(adjusted)
        share = _share(weights, (weights * waiting).sum(-1, keepdims=True), left)
        needed = np.where(waiting, p / share, np.inf)
        level = np.maximum(level, needed.min(-1, keepdims=True))
        np.put_along_axis(adjusted, needed.argmin(-1, keepdims=True), level, -1)
    return np.minimum(adjusted, 1)


def detectable(estimate: Estimate, rivals: Sequence[Estimate], alpha: float = ALPHA) -> float:
    """The true difference that gets a verdict in POWER of the studies as noisy as this one.

    `rivals` are the other rows with which it shares `alpha`.
    """
    others = sum(rival.weight for rival in rivals)

    def shortfall(errors: float) -> float:
        weight = Estimate(errors * estimate.error, estimate.error, estimate.df).weight
        level = alpha * _share(weight, weight + others, len(rivals) + 1)
        critical = stats.t.isf(level / 2, estimate.df)
        return stats.nct.sf(critical, estimate.df, errors) - POWER

    enough = 4 * stats.t.isf(alpha * EQUAL_SHARE / (len(rivals) + 1) / 2, estimate.df)
    return float(estimate.error * optimize.brentq(shortfall, 0, enough, rtol=1e-4))


def _share(weight: Any, total: Any, rows: int) -> Any:
    return EQUAL_SHARE / rows + (1 - EQUAL_SHARE) * weight / total
