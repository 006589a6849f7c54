"""Each variant at its best learning rate, in a sweep that tries several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from xformer_lab.runs.settings import describe
from xformer_lab.studies.metrics import Metric
from xformer_lab.studies.study import Arm

RATE = "optim.lr"


@dataclass(frozen=True)
class Tuning:
    label: str
    tried: dict[Any, Arm]  # by learning rate; None is the paper's formula
    best: Any

    @property
    def edge(self) -> str:
        """`lowest` or `highest` if a better rate may lie beyond those tried."""
        rates = [rate for rate in self.tried if isinstance(rate, int | float)]
        if len(rates) < 2 or not self.tried[self.best].count("finished"):
            return ""
        return {min(rates): "lowest", max(rates): "highest"}.get(self.best, "")


def tune(arms: Sequence[Arm], metric: Metric) -> tuple[list[Arm], list[Tuning]]:
    """The rows to compare, and how each was chosen. The choice never sees the test set."""

    def merit(arm: Arm) -> tuple[bool, float, bool, float]:
        scores = list(arm.scores(f"val/{metric.key}").values())
        score = fmean(scores or [0]) * (1 if metric.higher_is_better else -1)
        # A lucky survivor must not beat a rate at which every seed trains.
        return bool(scores), -arm.divergence, len(scores) > 1, score

    groups: dict[str, dict[Any, Arm]] = {}
    for arm in arms:
        if arm.plan and arm.plan.variant and RATE in arm.plan.axes:
            others = {key: value for key, value in arm.plan.axes.items() if key != RATE}
            label = f"{arm.plan.variant} {describe(others)}".strip()
            groups.setdefault(label, {})[arm.plan.axes[RATE]] = arm
    tunings = [
        Tuning(label, tried, max(tried, key=lambda rate: merit(tried[rate])))
        for label, tried in groups.items()
        if len(tried) > 1
    ]
    if len(tunings) < 2:  # one variant at several rates is a study of the rate itself
        return list(arms), []
    chosen = [replace(tuning.tried[tuning.best], label=tuning.label) for tuning in tunings]
    candidates = {arm for tuning in tunings for arm in tuning.tried.values()}
    return chosen + [arm for arm in arms if arm not in candidates], tunings
