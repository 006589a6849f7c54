"""Test-set noise: the paired bootstrap over sentences, on the resamples that sacreBLEU draws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from xformer_lab.studies.statistics import ALPHA, ROUNDING

RESAMPLES = 1000
SEED = 12345  # sacreBLEU's


@dataclass(frozen=True)
class Resampled:
    difference: float
    interval: tuple[float, float]
    p: float


def resamples(sentences: int) -> NDArray[np.float64]:
    """How often each sentence is drawn: a first row of ones for the set itself, then RESAMPLES."""
    drawn = np.random.default_rng(SEED).choice(sentences, size=(RESAMPLES, sentences))
    return np.stack([np.ones(sentences), *(np.bincount(row, minlength=sentences) for row in drawn)])


def paired(scores: NDArray[np.float64], baseline: NDArray[np.float64]) -> Resampled:
    """From two systems' scores on each row of `resamples`."""
    differences = scores - baseline
    observed, resampled = differences[0], differences[1:]
    low, high = np.quantile(resampled, [ALPHA / 2, 1 - ALPHA / 2])
    # sacreBLEU does not count ties, and so gives identical outputs p = 0.001. Here they get 1.
    as_large = np.abs(resampled) - np.abs(resampled).mean() >= abs(observed) - ROUNDING
    p = 1.0 if abs(observed) < ROUNDING else (as_large.sum() + 1) / (len(resampled) + 1)
    return Resampled(float(observed), (float(low), float(high)), float(p))
