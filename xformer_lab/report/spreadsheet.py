"""The CSV files, with one unrounded number to a column: the main table, and every run."""

import csv
import io
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from xformer_lab.report.ablation import interval, unscored
from xformer_lab.report.table import printable
from xformer_lab.runs.settings import describe
from xformer_lab.studies.comparison import Comparison, obstacle
from xformer_lab.studies.outcome import Outcome

_RUN_FIELDS = (
    "seed",
    "status",
    "parameters",
    "steps",
    "target_tokens",
    "train_flops",
    "train_seconds",
)


def render(outcome: Outcome) -> str:
    return as_csv([_record(outcome, row) for row in outcome.rows])


def render_runs(outcome: Outcome) -> str:
    """Every run that was found, those at learning rates that were not chosen included."""
    records = [
        {
            "variant": arm.label,
            "changes": describe(arm.changes(outcome.baseline)),
            **{name: getattr(run.result, name) for name in _RUN_FIELDS},
            **run.result.metrics,
            **run.ranks,
        }
        for arm in outcome.study.arms
        for run in arm.runs
    ]
    return as_csv(records)


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    stream, names = io.StringIO(), dict.fromkeys(name for record in records for name in record)
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows([_inert(record.get(name)) for name in names] for record in records)
    return stream.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that opens like a formula, unless an apostrophe goes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _record(outcome: Outcome, row: Comparison) -> dict[str, Any]:
    arm, sentences = row.arm, outcome.sentences
    record: dict[str, Any] = {
        "variant": arm.label,
        "changes": describe(arm.changes(outcome.baseline)),
        "seeds": len(outcome.scores(arm)),
        **{why.replace(" ", "_"): count for why, count in unscored(outcome, arm).items()},
    }
    for metric in outcome.metrics:
        scores = outcome.scores(arm, metric)
        record[f"{metric.key}_mean"] = fmean(scores) if scores else None
        record[f"{metric.key}_sd"] = stdev(scores) if len(scores) > 1 else None
    low, high = map(float, ends) if (ends := interval(row)) else (None, None)
    noise = sentences.noise.get(arm) if sentences else None
    return record | {
        "metric": f"{outcome.split}/{outcome.metric.key}",
        "difference": row.difference,
        "interval_low": low,
        "interval_high": high,
        "p": float(row.estimate.p) if row.estimate else None,
        "corrected_p": row.corrected_p,
        "verdict": str(row.verdict),
        "reason": row.reason,
        "detectable": row.detectable,
        "bootstrap_metric": sentences.metric.key if sentences and noise else None,
        "bootstrap_low": noise.interval[0] if noise else None,
        "bootstrap_high": noise.interval[1] if noise else None,
        "bootstrap_p": noise.p if noise else None,
        "not_comparable": " ".join(
            metric.key for metric in outcome.metrics if obstacle(arm, outcome.baseline, metric)
        ),
        "parameters": round(size) if (size := arm.cost("parameters")) else None,
        "train_flops": arm.cost("train_flops"),
        "train_seconds": arm.cost("train_seconds"),
        "data": arm.data.get("label"),
        "generated": arm.data.get("generated"),
    }
