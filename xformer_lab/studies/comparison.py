"""Each row against the baseline: whether they can be compared, and the verdict if they can."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean

from xformer_lab.errors import require, suggestion
from xformer_lab.runs.settings import spell
from xformer_lab.studies import statistics
from xformer_lab.studies.metrics import Metric
from xformer_lab.studies.study import Arm


class Verdict(StrEnum):
    BASELINE = "baseline"
    BETTER = "better"
    WORSE = "worse"
    NOISE = "within noise"
    DIVERGED = "diverged"
    INCOMPARABLE = "not compared"
    NONE = "no verdict"


@dataclass
class Comparison:
    arm: Arm
    verdict: Verdict = Verdict.NONE
    reason: str = ""  # why there is no verdict
    difference: float | None = None
    estimate: statistics.Estimate | None = None
    corrected_p: float | None = None
    detectable: float | None = None


def choose_baseline(arms: Sequence[Arm], label: str | None) -> tuple[Arm, str]:
    """The baseline, and why it was chosen if neither the user nor a sweep named it."""
    by_label = {arm.label: arm for arm in arms}
    if label is not None:
        require(
            label in by_label,
            f"No row is named {label}.{suggestion(label, by_label)} Rows: {', '.join(by_label)}.",
        )
        return by_label[label], ""
    if arms[0].plan or len(arms) == 1:
        return arms[0], ""
    for arm in arms:
        if arm.label.lower() in ("base", "baseline"):
            return arm, "for its name"

    def remoteness(arm: Arm) -> tuple[bool, int, str]:
        distance = sum(len(other.changes(arm)) for other in arms)
        return not arm.count("finished"), distance, min(run.result.started for run in arm.runs)

    return min(arms, key=remoteness), "as the earliest of the rows from which the rest differ least"


def obstacle(arm: Arm, baseline: Arm, metric: Metric) -> str:
    """Why the two rows' values of `metric` do not measure the same thing, or nothing."""

    def both(fact: str) -> tuple[dict, dict]:
        return arm.facts.get(fact, {}), baseline.facts.get(fact, {})

    pairs = {"evaluation data": both("evaluation data")}
    if metric.key == "ppl":
        pairs["tokenizer"] = both("tokenizer")
    ours, theirs = both("metric signatures")
    pairs[f"{metric.name} signature"] = ours.get(metric.key, {}), theirs.get(metric.key, {})
    for name, (one, other) in pairs.items():
        if one and other and one != other:
            return f"its {name} differs from the baseline's ({one} against {other})"

    ours, theirs = both("decoding")
    for key in sorted(ours.keys() & theirs.keys()):
        configured = arm.settings.get(f"decode.{key}"), baseline.settings.get(f"decode.{key}")
        matters = metric.decoded or key == "average"
        if matters and ours[key] != theirs[key] and (ours[key], theirs[key]) != configured:
            return (
                f"it was scored with decode.{key}={spell(ours[key])} and the baseline with "
                f"{spell(theirs[key])}, which their configs do not call for"
            )
    return ""


def compare(
    arms: Sequence[Arm], baseline: Arm, metric: Metric, split: str, tries: int = 1
) -> list[Comparison]:
    """A comparison for each arm. Each was picked as the best of `tries` on these very scores."""
    comparisons = [_measure(arm, baseline, metric, f"{split}/{metric.key}") for arm in arms]
    tested = [(c, c.estimate) for c in comparisons if c.estimate]
    if not tested:
        return comparisons
    adjusted = statistics.corrected([estimate for _, estimate in tested]) * tries
    unsettled = [e for (_, e), p in zip(tested, adjusted, strict=True) if p > statistics.ALPHA]
    for (comparison, estimate), p in zip(tested, adjusted, strict=True):
        comparison.corrected_p = min(float(p), 1.0)
        if p > statistics.ALPHA:
            rivals = [other for other in unsettled if other is not estimate]
            comparison.verdict = Verdict.NOISE
            comparison.detectable = statistics.detectable(
                estimate, rivals, statistics.ALPHA / tries
            )
            continue
        better = (estimate.value > 0) == metric.higher_is_better
        winner, loser = (comparison.arm, baseline) if better else (baseline, comparison.arm)
        if winner.divergence > loser.divergence:
            comparison.reason = (
                f"the finished seeds favour {winner.label}, but it diverged more often, "
                "so they flatter it"
            )
        else:
            comparison.verdict = Verdict.BETTER if better else Verdict.WORSE
    return comparisons


def _measure(arm: Arm, baseline: Arm, metric: Metric, key: str) -> Comparison:
    ours, theirs = list(arm.scores(key).values()), list(baseline.scores(key).values())
    if arm is baseline:
        return Comparison(arm, Verdict.BASELINE)
    if arm.divergence == 1:
        return Comparison(arm, Verdict.DIVERGED, "every seed that ran to an end diverged")
    if not ours:
        reason = f"no seed has {key}" if arm.count("finished") else "no seed has finished"
        return Comparison(arm, reason=reason)
    if not theirs:
        return Comparison(arm, reason=f"no seed of the baseline has finished with {key}")
    if reason := obstacle(arm, baseline, metric):
        return Comparison(arm, Verdict.INCOMPARABLE, reason)
    difference = fmean(ours) - fmean(theirs)
    if min(len(ours), len(theirs)) == 1:
        whose = "the baseline has one seed, which" if len(ours) > 1 else "one seed"
        reason = f"{whose} cannot show how much scores vary from seed to seed"
        return Comparison(arm, reason=reason, difference=difference)
    return Comparison(arm, difference=difference, estimate=statistics.difference(ours, theirs))
