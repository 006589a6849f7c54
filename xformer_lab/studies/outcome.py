"""From run folders to everything that a report states, as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xformer_lab.errors import require, suggestion
from xformer_lab.studies.comparison import Comparison, choose_baseline, compare
from xformer_lab.studies.factorial import Factorial, factorial
from xformer_lab.studies.metrics import METRICS, PREFERENCE, Metric
from xformer_lab.studies.ngrams import SCORERS
from xformer_lab.studies.published import Published, beside_the_paper
from xformer_lab.studies.sentences import Sentences, read_sentences
from xformer_lab.studies.study import Arm, Study, find_manifests, load_study
from xformer_lab.studies.tuning import RATE, Tuning, tune

SPLITS = ("val", "test")
_HOW_TO_TEST = " `xformer-lab test --run_dir DIR` adds them to a run, and `sweep --test` to all."


@dataclass(frozen=True)
class Outcome:
    study: Study
    split: str
    metric: Metric  # the one that verdicts rest on
    metrics: list[Metric]  # all that the runs hold
    rows: list[Comparison]  # the baseline first
    tunings: list[Tuning]
    factorial: Factorial | None
    sentences: Sentences | None
    published: Published | None

    @property
    def baseline(self) -> Arm:
        return self.rows[0].arm

    def scores(self, arm: Arm, metric: Metric | None = None) -> list[float]:
        return list(arm.scores(f"{self.split}/{(metric or self.metric).key}").values())


def assess(
    folders: Sequence[Path],
    metric: str | None = None,
    split: str | None = None,
    baseline: str | None = None,
) -> Outcome:
    """`metric` is a name such as `chrf`, or a split and a name such as `test/chrf`."""
    planned = next((m.metric for m in find_manifests(folders) if m.metric), "")
    planned_split, _, planned_name = planned.rpartition("/")
    asked_split, _, asked_name = (metric or "").rpartition("/")
    require(
        not (split and asked_split) or split == asked_split,
        f"The metric {metric} is not of the split {split}.",
    )
    split = split or asked_split or (planned_split if planned_split in SPLITS else "val")
    require(split in SPLITS, f"The split must be val or test, not {split}.")

    study = load_study(folders, split)
    held = [m for m in METRICS.values() if any(a.scores(f"{split}/{m.key}") for a in study.arms)]
    require(
        bool(held) or not any(run.finished for run in study.runs),
        f"No run has scores on {split}." + (_HOW_TO_TEST if split == "test" else ""),
    )
    chosen = _choose_metric(asked_name, planned_name, [m.key for m in held])

    arms, tunings = tune(study.arms, chosen)
    base, why = choose_baseline(arms, baseline)
    if why:
        study.notes.insert(0, f"{base.label} is the baseline {why}. --baseline chooses another.")
    # The best of several rates is flattered by the scores that chose it; the test set's are not.
    tries = max(len(tuning.tried) for tuning in tunings) if tunings and split == "val" else 1
    ordered = [base, *(arm for arm in arms if arm is not base)]
    of_text = chosen if chosen.key in SCORERS else METRICS["bleu"]
    return Outcome(
        study,
        split,
        chosen,
        held or [chosen],
        compare(ordered, base, chosen, split, tries),
        tunings,
        factorial(arms, base, chosen, split, tuned=[RATE] if tunings else []),
        read_sentences(ordered, base, of_text, split, study.notes),
        beside_the_paper(arms, study.name, split),
    )


def _choose_metric(asked: str, planned: str, held: Sequence[str]) -> Metric:
    known = held or list(METRICS)
    if asked:
        name = asked.lower()
        require(
            name in known,
            f"The runs have no metric {asked}.{suggestion(name, known)} "
            f"Choose from {', '.join(known)}.",
        )
        return METRICS[name]
    return METRICS[next(name for name in (planned, *PREFERENCE) if name in known)]
