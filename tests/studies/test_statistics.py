"""The error rates and the power that docs/report.md states, by seeded simulation."""

import numpy as np
import pytest
from scipy import stats

from xformer_lab.studies.statistics import Estimate, corrected, detectable, difference

STUDIES = 8000
# 5%, and three standard errors of the simulation.
LIMIT = 0.05 + 3 * (0.05 * 0.95 / STUDIES) ** 0.5

# The standard deviation between seeds in each of 20 rows, the baseline first.
SPREADS = {
    "equal": [1] * 20,
    "from a tenth to tenfold": [1, *np.geomspace(0.1, 10, 19)],
    "a collapsed row": [1, 0, *np.geomspace(0.3, 3, 18)],
    "a quiet baseline": [0.25] + [1] * 19,
    "a noisy baseline": [10] + [1] * 18 + [0],
    "a collapsed baseline": [0] + [1] * 19,
    "one wild row": [1, 30] + [1] * 18,
}


def simulate(spreads, seeds, effects=0, correlation=0.0):
    """Scores, (rows, studies, seeds). `correlation` is that between runs with the same seed."""
    rng = np.random.default_rng(seeds)
    own, shared = rng.normal(size=(len(spreads), STUDIES, seeds)), rng.normal(size=(STUDIES, seeds))
    noise = (1 - correlation) ** 0.5 * own + correlation**0.5 * shared
    return 25 + np.reshape(effects, (-1, 1, 1)) + np.reshape(spreads, (-1, 1, 1)) * noise


def against_baseline(scores):
    return [difference(row, scores[0]) for row in scores[1:]]


def called(scores):
    return corrected(against_baseline(scores)) <= 0.05


@pytest.mark.parametrize("correlation", [0, 0.7])
@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("spreads", SPREADS)
def test_few_studies_with_no_effect_get_a_verdict_and_intervals_cover(spreads, seeds, correlation):
    estimates = against_baseline(simulate(SPREADS[spreads], seeds, correlation=correlation))
    assert (corrected(estimates) <= 0.05).any(-1).mean() <= LIMIT
    missed = [((low > 0) | (high < 0)).mean() for low, high in (e.interval for e in estimates)]
    assert max(missed) <= LIMIT


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_stated_rates_are_reached_where_one_row_has_all_the_noise(seeds):
    """So the method is no more cautious than it has to be."""
    estimates = against_baseline(simulate(SPREADS["a collapsed baseline"], seeds))
    assert (corrected(estimates) <= 0.05).any(-1).mean() > 0.04
    assert np.mean([e.p <= 0.05 for e in estimates]) == pytest.approx(0.05, abs=0.003)


def test_the_simulation_catches_plain_welch():
    scores = simulate(SPREADS["a quiet baseline"], 3)
    p = stats.ttest_ind(scores[1:], scores[:1], axis=-1, equal_var=False).pvalue
    assert (p.min(0) <= 0.05 / 19).mean() > LIMIT


@pytest.mark.parametrize("seeds", [3, 5])
def test_real_effects_do_not_bring_false_verdicts_on_other_rows(seeds):
    effects = [0, -25, -10, -5, 5, 10] + [0] * 14
    assert called(simulate([0.1, 0] + [1] * 18, seeds, effects))[:, 5:].any(-1).mean() <= LIMIT


def test_rows_that_lost_seeds_keep_the_error_rate():
    scores = simulate(SPREADS["a quiet baseline"], 5, correlation=0.3)
    kept = [row[:, : 2 + index % 4] for index, row in enumerate(scores[1:])]
    assert (corrected([difference(row, scores[0]) for row in kept]) <= 0.05).any(-1).mean() <= LIMIT


@pytest.mark.parametrize(
    ("seeds", "rows", "if_one_differs", "if_all_do"),
    [(3, 5, 5.5, 7.0), (3, 20, 7.0, 14.2), (5, 5, 2.9, 2.9), (5, 20, 3.6, 4.0)],
)
def test_real_effects_are_found_as_often_as_the_docs_say(seeds, rows, if_one_differs, if_all_do):
    for effects in ([0, if_one_differs] + [0] * (rows - 2), [0] + [if_all_do] * (rows - 1)):
        assert called(simulate([1] * rows, seeds, effects))[:, 0].mean() == pytest.approx(
            0.8, abs=0.04
        )


@pytest.mark.parametrize(("seeds", "rows"), [(3, 2), (3, 5), (3, 20), (5, 20)])
def test_the_detectable_difference_is_found_four_times_in_five(seeds, rows):
    error = (2 / seeds) ** 0.5
    # A rival with no effect lies one standard error from zero, on average.
    typical = Estimate(error, error, seeds - 1)
    effect = detectable(typical, [typical] * (rows - 2))
    found = called(simulate([1] * rows, seeds, [0, effect] + [0] * (rows - 2)))[:, 0].mean()
    assert 0.77 <= found <= 0.87


def test_the_statistic_is_welchs_with_the_smaller_samples_degrees_of_freedom():
    ours, theirs = [25.1, 25.9, 25.4], [26.3, 26.1, 26.6, 26.2, 26.0]
    t = stats.ttest_ind(ours, theirs, equal_var=False).statistic
    assert difference(ours, theirs).p == pytest.approx(2 * stats.t.sf(abs(t), 2))


def test_against_a_row_with_no_variance_it_is_the_one_sample_test():
    ours, reference = [25.1, 25.9, 25.4], stats.ttest_1samp([25.1, 25.9, 25.4], 0)
    estimate = difference(ours, [0, 0, 0])
    assert estimate.p == pytest.approx(reference.pvalue)
    assert estimate.interval == pytest.approx(tuple(reference.confidence_interval()))


def test_with_equal_weights_the_correction_is_holms():
    # Points on one ellipse have one weight.
    family = [Estimate(np.cos(a), np.sin(a) / 2, 4) for a in (0.3, 0.1, 1.2, 0.31)]
    p = [estimate.p for estimate in family]
    assert corrected(family) == pytest.approx([3 * p[0], 4 * p[1], p[2], 3 * p[0]])


def test_equal_scores_are_never_called_different():
    assert corrected([difference([0.1] * 3, [0.1] * 7), difference([0] * 3, [0] * 3)]).min() > 0.99
