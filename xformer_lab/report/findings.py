"""The study in plain sentences: what it found, and what a reader should know before trusting it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xformer_lab.report import table as t
from xformer_lab.report.ablation import TONES, cost_ratios, interval
from xformer_lab.report.breakdowns import agreement, departures, effect_name, effect_verdict
from xformer_lab.studies.comparison import Comparison, Verdict
from xformer_lab.studies.outcome import Outcome
from xformer_lab.studies.statistics import ALPHA

_SPELT_OUT = 6  # rows with one verdict that get a line of their own


@dataclass(frozen=True)
class Finding:
    lead: str
    text: str
    tone: str = ""
    items: tuple[str, ...] = ()  # the same at length, shown in place of `text` where there is room


def findings(outcome: Outcome) -> list[Finding]:
    makers = (_baseline, _called, _local, _within_noise, _diverged, _undecided, _effects, _paper)
    return [finding for make in makers for finding in make(outcome)]


def _with(outcome: Outcome, *verdicts: Verdict) -> list[Comparison]:
    return [row for row in outcome.rows if row.verdict in verdicts]


def _names(rows: Sequence[Comparison]) -> str:
    return t.listed([row.arm.label for row in rows])


def _are(rows: Sequence[Comparison], what: str) -> str:
    return f"{t.counted(len(rows), 'variant')} {'is' if len(rows) == 1 else 'are'} {what}:"


def _baseline(outcome: Outcome) -> Iterator[Finding]:
    scores, lead = outcome.scores(outcome.baseline), f"The baseline, {outcome.baseline.label},"
    if scores:
        score = t.spread_cell(scores, outcome.metric).text
        seeds = t.counted(len(scores), "seed")
        yield Finding(lead, f"has {outcome.metric.name} {score} over {seeds}.")
    else:
        yield Finding(lead, "has no score, so nothing is compared. --baseline chooses another.")


def _called(outcome: Outcome) -> Iterator[Finding]:
    for verdict in (Verdict.BETTER, Verdict.WORSE):
        rows = sorted(_with(outcome, verdict), key=lambda row: -abs(row.difference or 0))
        items = [_difference(outcome, row) for row in rows[:_SPELT_OUT]]
        if rest := rows[_SPELT_OUT:]:
            items.append(f"By less: {_names(rest)}.")
        if rows:
            yield Finding(_are(rows, verdict), f"{_names(rows)}.", TONES[verdict], tuple(items))


def _difference(outcome: Outcome, row: Comparison) -> str:
    metric, changes = outcome.metric, t.spelt(row.arm.changes(outcome.baseline))
    ends = interval(row)
    assert ends and row.difference is not None
    by_ratio: dict[str, list[str]] = {}
    for name, ratio in cost_ratios(row.arm, outcome.baseline).items():
        by_ratio.setdefault(f"{ratio:.2f}×", []).append(name.replace("train_flops", "compute"))
    costs = [f"{ratio} the {t.listed(names)}" for ratio, names in by_ratio.items()]
    said = changes in ("", t.short(row.arm.label))
    return (
        f"{row.arm.label}{'' if said else f' ({changes})'}: "
        f"{t.number(row.difference, metric, signed=True)} {metric.name} "
        f"(95% interval {t.between(ends, metric)}){', with ' if costs else ''}{t.listed(costs)}."
    )


def _local(outcome: Outcome) -> Iterator[Finding]:
    if outcome.sentences and outcome.sentences.metric == outcome.metric:
        noise = outcome.sentences.noise
        doubtful = {arm for arm, n in noise.items() if n.interval[0] <= 0 <= n.interval[1]}
        called = _with(outcome, Verdict.BETTER, Verdict.WORSE)
        if rows := [row for row in called if row.arm in doubtful]:
            text = f"for {_names(rows)}: there the difference is within test-set noise."
            yield Finding("Other sentences might give another answer", text)


def _within_noise(outcome: Outcome) -> Iterator[Finding]:
    if not (rows := _with(outcome, Verdict.NOISE)):
        return
    sizes = sorted(row.detectable or 0 for row in rows)
    ends = dict.fromkeys(t.number(x, outcome.metric) for x in (sizes[0], sizes[-1]))
    text = (
        f"{_names(rows)}. That does not show equality: the smallest difference that this study "
        f"would reliably detect is {' to '.join(ends)} {outcome.metric.name}"
        f"{', depending on the row' if len(ends) > 1 else ''}."
    )
    if close := [row for row in rows if row.estimate and row.estimate.p <= ALPHA]:
        text += (
            f" For {_names(close)} the interval leaves out zero, but not by enough to survive "
            "the correction. More seeds would settle it."
        )
    yield Finding(_are(rows, "within noise"), text)


def _diverged(outcome: Outcome) -> Iterator[Finding]:
    arms = [row.arm for row in outcome.rows if row.arm.divergence]
    if arms:
        parts = [
            f"{a.label} ({a.count('diverged')} of {t.counted(len(a.runs), 'seed')})" for a in arms
        ]
        flattered = any(arm.divergence < 1 for arm in arms)
        caution = " The mean of the seeds that survived flatters a row." if flattered else ""
        yield Finding("Training diverged", f"in {t.listed(parts)}.{caution}", "worse")


def _undecided(outcome: Outcome) -> Iterator[Finding]:
    by_reason: dict[str, list[Comparison]] = {}
    for row in _with(outcome, Verdict.NONE, Verdict.INCOMPARABLE):
        by_reason.setdefault(row.reason, []).append(row)
    for reason, rows in by_reason.items():
        yield Finding("No verdict", f"for {_names(rows)}: {reason}.")


def _effects(outcome: Outcome) -> Iterator[Finding]:
    if not outcome.factorial or len(outcome.factorial.seeds) < 2:
        return
    metric = outcome.metric
    clear = [e for e in outcome.factorial.effects if effect_verdict(e, metric) != Verdict.NOISE]
    if not clear:
        yield Finding("Over the whole grid,", "no main effect or interaction stands out of noise.")
    for lead, single in (("Main effects", True), ("Interactions", False)):
        parts = [
            f"{effect_name(effect)} ({t.number(effect.value, metric, signed=True)})"
            for effect in clear
            if (len(effect.levels) == 1) == single
        ]
        if parts:
            yield Finding(lead, f"on {metric.name} that stand out of noise: {t.listed(parts)}.")


def _paper(outcome: Outcome) -> Iterator[Finding]:
    if published := outcome.published:
        text = f"our {agreement(published.series[0])}.{departures(published)}"
        yield Finding("Beside Table 3,", text)


def notes(outcome: Outcome) -> list[str]:
    found = [*_mishaps(outcome), *outcome.study.notes, *_tuning(outcome), *_data(outcome)]
    if outcome.factorial and not outcome.factorial.seeds:
        found.append("The rows form a grid, but its effects need a seed that every row has scored.")
    return list(dict.fromkeys(found))


def _mishaps(outcome: Outcome) -> Iterator[str]:
    """Every run that did not finish, with its cause. Runs with one cause share a note."""
    causes: dict[tuple[str, str], dict[str, list[str]]] = {}
    for arm in outcome.study.arms:
        for result in (run.result for run in arm.runs if not run.finished):
            cause = " ".join((result.error or "").split()).rstrip(".")
            rows = causes.setdefault((result.status, cause), {})
            rows.setdefault(arm.label, []).append(str(result.seed))
    for (status, cause), rows in causes.items():
        who = [f"{label} (seed{'s' * (len(s) > 1)} {', '.join(s)})" for label, s in rows.items()]
        verb = "stopped early or still running" if status == "interrupted" else status
        yield f"{t.listed(who)} {verb}" + (f": {cause}." if cause else ".")


def _tuning(outcome: Outcome) -> Iterator[str]:
    for edge in ("lowest", "highest"):
        if labels := [tuning.label for tuning in outcome.tunings if tuning.edge == edge]:
            yield (
                f"For {t.listed(labels)} the best learning rate is the {edge} tried, "
                "so a better one may lie beyond it."
            )
    if outcome.tunings and outcome.split == "val":
        yield (
            "Learning rates were chosen on these same scores. The verdicts allow for that and the "
            "intervals do not; --split test avoids it."
        )


def _data(outcome: Outcome) -> Iterator[str]:
    results = [run.result for run in outcome.study.runs]
    for data in (result.data for result in results):
        name = data.get("label", "the data")
        if dropped := [f"{n:,} {why}" for why, n in data.get("dropped", {}).items() if n]:
            yield f"Training pairs dropped from {name}: {t.listed(dropped).replace('_', ' ')}."
        if overlap := [f"{n:,} in {split}" for split, n in data.get("overlap", {}).items() if n]:
            yield f"Evaluation sentences of {name} that are also trained on: {t.listed(overlap)}."
    if len({str(r.hardware) for r in results if r.hardware and r.status == "finished"}) > 1:
        yield "The runs used different hardware or threads, so their times do not compare."
