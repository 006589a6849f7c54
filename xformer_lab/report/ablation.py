"""The main table, laid out like Table 3: the baseline in full, other rows by what they change."""

from collections.abc import Callable
from dataclasses import replace

from xformer_lab.report import table as t
from xformer_lab.report.table import Cell, Column, Table
from xformer_lab.runs.settings import spell
from xformer_lab.studies.comparison import Comparison, Verdict, obstacle
from xformer_lab.studies.metrics import Metric
from xformer_lab.studies.outcome import Outcome
from xformer_lab.studies.study import Arm
from xformer_lab.studies.tuning import RATE

# A row whose size or compute is further than this from the baseline's says so.
UNEQUAL = 0.1
TONES: dict[str, str] = {
    Verdict.BETTER: "better",
    Verdict.WORSE: "worse",
    Verdict.DIVERGED: "worse",
}
SPLIT_NAMES = {"val": "validation set", "test": "test set"}


def ablation_table(outcome: Outcome) -> Table:
    rows, metric = outcome.rows, outcome.metric
    arms = [row.arm for row in rows]
    others = [m for m in outcome.metrics if m != metric and m.key != "bleu_compound"]
    columns = [
        t.words("Variant", [arm.label for arm in arms]),
        *_setting_columns(outcome),
        _score_column(outcome, metric),
        Column("Δ", [t.number_cell(row.difference, metric, signed=True) for row in rows]),
        Column("95% interval", [t.interval_cell(interval(row), metric) for row in rows]),
        Column("Verdict", [_verdict(row) for row in rows], "text"),
        Column("Seeds", [_seeds(outcome, arm) for arm in arms]),
        Column("Detectable", [t.number_cell(row.detectable, metric) for row in rows]),
        *(_score_column(outcome, other) for other in others),
        _cost_column(outcome, "Params", "parameters", t.quantity),
        _cost_column(outcome, "FLOPs", "train_flops", t.quantity),
        _cost_column(outcome, "Time", "train_seconds", t.duration),
    ]
    columns = [column for column in columns if any(cell.text for cell in column.cells)]
    shown = {column.title for column in columns}
    caption = [
        f"Scores on the {SPLIT_NAMES[outcome.split]}: mean ± standard deviation over the seeds "
        "that finished."
    ]
    if "Δ" in shown:
        direction = "higher" if metric.higher_is_better else "lower"
        caption.append(f"Δ is the difference in {metric.name} ({direction} is better).")
    if "95% interval" in shown:
        caption.append(
            "The interval is for one row alone. Verdicts rest on seed noise, and are corrected "
            f"for {t.counted(sum(bool(row.estimate) for row in rows), 'comparison')}."
        )
    if "Detectable" in shown:
        caption.append("Detectable: the smallest true difference found 4 times in 5.")
    if any(cost_ratios(arm, outcome.baseline) for arm in arms):
        caption.append(f"A ratio marks size or compute over {UNEQUAL:.0%} from the baseline's.")
    return Table("Results", " ".join(caption), columns, _footnotes(outcome, [metric, *others]))


def interval(row: Comparison) -> tuple[float, float] | None:
    return row.estimate.interval if row.estimate else None


def unscored(outcome: Outcome, arm: Arm) -> dict[str, int]:
    """How many seeds gave no score, for each reason."""
    counts = {status: arm.count(status) for status in ("diverged", "failed", "interrupted")}
    not_scored = arm.count("finished") - len(outcome.scores(arm))
    return counts | {"not scored": not_scored, "not run": arm.not_run}


def cost_ratios(arm: Arm, baseline: Arm) -> dict[str, float]:
    """Size and compute as multiples of the baseline's, where they are far from it."""
    costs = {name: (arm.cost(name), baseline.cost(name)) for name in ("parameters", "train_flops")}
    ratios = {name: ours / theirs for name, (ours, theirs) in costs.items() if ours and theirs}
    return {name: ratio for name, ratio in ratios.items() if abs(ratio - 1) > UNEQUAL}


def _setting_columns(outcome: Outcome) -> list[Column]:
    baseline = outcome.baseline
    changes = [row.arm.changes(baseline) for row in outcome.rows]
    if outcome.tunings:
        for row, change in zip(outcome.rows, changes, strict=True):
            if RATE in row.arm.settings:
                change[RATE] = row.arm.settings[RATE]
    changed = dict.fromkeys(key for change in changes for key in change)
    keys = [key for key in baseline.settings | changed if key in changed]
    keys.sort(key=lambda key: not key.startswith("model."))
    shown = [
        {key: baseline.settings[key] for key in keys if key in baseline.settings},
        *changes[1:],
    ]
    settings = [
        Column(t.short(key), [_setting(s[key]) if key in s else Cell() for s in shown], "setting")
        for key in keys
    ]
    return [Column("Settings", [Cell(t.spelt(s)) for s in shown], "changes"), *settings]


def _setting(value: object) -> Cell:
    return Cell(spell(value), float(value) if isinstance(value, int | float) else None)


def _seeds(outcome: Outcome, arm: Arm) -> Cell:
    scored = len(outcome.scores(arm))
    missing = ", ".join(f"{n} {why}" for why, n in unscored(outcome, arm).items() if n)
    return Cell(f"{scored}/{len(arm.runs) + arm.not_run}", scored, missing)


def _verdict(row: Comparison) -> Cell:
    alone = row.difference is not None and row.estimate is None
    return Cell(row.verdict, None, "one seed" if alone else "", TONES.get(row.verdict, ""))


def _score_column(outcome: Outcome, metric: Metric) -> Column:
    cells = []
    for row in outcome.rows:
        cell = t.spread_cell(outcome.scores(row.arm, metric), metric)
        if cell.text and obstacle(row.arm, outcome.baseline, metric):
            cell = replace(cell, text=f"{cell.text} †", value=None)
        cells.append(cell)
    return Column(metric.name, cells)


def _cost_column(outcome: Outcome, title: str, name: str, spelling: Callable[..., str]) -> Column:
    cells = []
    for row in outcome.rows:
        cost, ratio = row.arm.cost(name), cost_ratios(row.arm, outcome.baseline).get(name)
        cells.append(
            Cell(spelling(cost), cost, f"×{ratio:.2f}" if ratio else "") if cost else Cell()
        )
    return Column(title, cells)


def _footnotes(outcome: Outcome, metrics: list[Metric]) -> list[str]:
    reasons: dict[tuple[str, str], list[str]] = {}
    for row in outcome.rows:
        for metric in metrics:
            reason = obstacle(row.arm, outcome.baseline, metric)
            if reason and outcome.scores(row.arm, metric):
                reasons.setdefault((row.arm.label, reason), []).append(metric.name)
    notes = [
        f"† {label} is not comparable in {t.listed(names)}: {reason}."
        for (label, reason), names in reasons.items()
    ]
    if outcome.metric.key == "bleu_compound":
        notes.append("Compound-split BLEU is the paper's, and is not comparable with sacreBLEU.")
    return notes
