"""A Table 3 sweep beside Table 3 of Vaswani et al. 2017 (arXiv 1706.03762)."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import stats

from xformer_lab.shipped import published
from xformer_lab.studies.comparison import obstacle
from xformer_lab.studies.metrics import METRICS, Metric
from xformer_lab.studies.study import Arm

SWEEPS = ("table3_wmt14", "table3_multi30k")

_SETTINGS = {
    "N": "model.layers",
    "d_model": "model.d_model",
    "d_ff": "model.d_ff",
    "h": "model.heads",
    "d_k": "model.d_k",
    "d_v": "model.d_v",
    "P_drop": "model.dropout",
    "eps_ls": "model.label_smoothing",
}


@dataclass(frozen=True)
class Series:
    """One metric in the paper and here, by row name. Both begin with `base`."""

    metric: Metric
    paper: dict[str, float]
    ours: dict[str, float]

    def differences(self, name: str) -> tuple[float, float]:
        return self.paper[name] - self.paper["base"], self.ours[name] - self.ours["base"]

    @property
    def signs(self) -> dict[str, bool]:
        """Whether both differences from base point the same way, where the paper has one."""
        pairs = {name: self.differences(name) for name in self.ours}
        return {name: paper * ours > 0 for name, (paper, ours) in pairs.items() if paper}

    @property
    def rank_correlation(self) -> float | None:
        paper, ours = [self.paper[name] for name in self.ours], list(self.ours.values())
        if len(ours) < 3 or len(set(paper)) == 1 or len(set(ours)) == 1:
            return None
        return float(stats.spearmanr(paper, ours).statistic)


@dataclass(frozen=True)
class Published:
    series: list[Series]
    departures: list[str]  # how our data and scale differ from the paper's


def beside_the_paper(arms: Sequence[Arm], sweep: str, split: str) -> Published | None:
    by_name = {arm.label: arm for arm in arms}
    base = by_name.get("base")
    if sweep not in SWEEPS or base is None:
        return None
    paper = {row["row"]: row for row in published("vaswani_table3")}

    def as_in_the_paper(name: str) -> bool:
        """An edited sweep may keep a row's name and change something else in it."""
        return all(
            np.sign(by_name[name].settings[key] - base.settings[key])
            == np.sign(float(paper[name][column]) - float(paper["base"][column]))
            for column, key in _SETTINGS.items()
            if key in by_name[name].settings and key in base.settings
        )

    names = [name for name in paper if name in by_name and as_in_the_paper(name)]
    bleu = "bleu_compound" if base.scores(f"{split}/bleu_compound") else "bleu"
    series = []
    for column, metric in (("bleu_dev", METRICS[bleu]), ("ppl_dev", METRICS["ppl"])):
        ours = {
            name: fmean(scores.values())
            for name in names
            if (scores := by_name[name].scores(f"{split}/{metric.key}"))
            and not obstacle(by_name[name], base, metric)
        }
        if "base" in ours and len(ours) > 1:
            series.append(Series(metric, {n: float(paper[n][column]) for n in ours}, ours))
    return Published(series, _departures(base, paper["base"], split)) if series else None


def _departures(base: Arm, paper: dict[str, str], split: str) -> list[str]:
    result = next(run.result for run in base.runs if run.finished)
    data = result.data.get("label", "unnamed data")
    languages = base.settings.get("data.src"), base.settings.get("data.tgt")
    tokens = base.settings.get("data.batch_tokens", 0)
    found = []
    if "wmt14" not in data.lower() or languages != ("en", "de"):
        found.append(f"the data is {data}, not WMT14 English-German")
    elif split != "val":
        found.append("the scores are on the test set, not on newstest2013")
    if abs(result.parameters / (float(paper["params_M"]) * 1e6) - 1) > 0.1:
        found.append(
            f"base has {result.parameters / 1e6:.3g}M parameters, not {paper['params_M']}M"
        )
    if result.steps != int(paper["steps"]):
        found.append(f"it trained for {result.steps:,} steps, not {int(paper['steps']):,}")
    if abs(tokens / 25_000 - 1) > 0.1:
        found.append(f"a step has {tokens:,} tokens, not 25,000")
    return found
