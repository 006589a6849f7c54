"""The report as text and tables, in no format yet."""

from collections.abc import Iterable
from dataclasses import dataclass

from xformer_lab.report import table as t
from xformer_lab.report.ablation import SPLIT_NAMES, ablation_table
from xformer_lab.report.breakdowns import breakdowns
from xformer_lab.report.findings import Finding, findings, notes
from xformer_lab.report.table import Table
from xformer_lab.runs.settings import describe
from xformer_lab.studies.outcome import Outcome

GENERATED = "Generated data: these scores say nothing about real text."


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    warning: str
    findings: list[Finding]
    table: Table
    breakdowns: list[Table]
    notes: list[str]
    provenance: dict[str, list[str]]  # what is needed to repeat the study


def compose(outcome: Outcome, command: str) -> Document:
    """`command` is the one that makes this report."""
    results = [run.result for run in outcome.study.runs]
    finished = sum(result.status == "finished" for result in results)
    planned = len(results) + sum(arm.not_run for arm in outcome.study.arms)
    subtitle = [
        *_distinct(result.data.get("label") for result in results),
        f"{outcome.metric.name} on the {SPLIT_NAMES[outcome.split]}",
        f"{finished} of {t.counted(planned, 'run')} finished",
    ]
    return Document(
        outcome.study.name,
        " · ".join(subtitle),
        GENERATED if any(result.data.get("generated") for result in results) else "",
        findings(outcome),
        ablation_table(outcome),
        breakdowns(outcome),
        notes(outcome),
        _provenance(outcome, command),
    )


def _provenance(outcome: Outcome, command: str) -> dict[str, list[str]]:
    results = [run.result for run in outcome.study.runs]
    evaluations = [r.evaluations[outcome.split] for r in results if outcome.split in r.evaluations]
    commands = [manifest.command for manifest in outcome.study.manifests]
    commands += [arm.runs[0].result.command for arm in outcome.study.arms if not arm.plan]
    sections: dict[str, dict[str, object]] = {}
    for key, value in outcome.baseline.settings.items():
        if value is not None:
            sections.setdefault(key.partition(".")[0], {})[key] = value

    def training(data: dict) -> str:
        dropped = sum(data.get("dropped", {}).values())
        overlap = data.get("overlap", {}).get(outcome.split, 0)
        facts = {key: data[key] for key in ("pairs", "fingerprint", "vocab_size") if key in data}
        counts = {"dropped": dropped, f"overlap_with_{outcome.split}": overlap}
        return f"{data.get('label', '')}: {describe(facts | counts)}"

    def scored(evaluation: dict) -> str:
        facts = {"sentences": evaluation.get("sentences"), "fingerprint": evaluation.get("data")}
        return f"{evaluation.get('name', '')}: {describe(facts | (evaluation.get('decode') or {}))}"

    entries: dict[str, Iterable[str]] = {
        "Commands": [*commands, command],
        "Baseline": map(describe, sections.values()),
        "Seeds": [", ".join(map(str, sorted({result.seed for result in results})))],
        "Training data": (training(result.data) for result in results if result.data),
        "Evaluation": map(scored, evaluations),
        "Signatures": (
            f"{metric.name}: {signature}"
            for metric in outcome.metrics
            for evaluation in evaluations
            if (signature := evaluation.get("signatures", {}).get(metric.key))
        ),
        "Plug-ins": (describe(result.plugins) for result in results),
        "Versions": (describe(result.versions) for result in results),
        "Hardware": (describe(result.hardware) for result in results),
    }
    return {name: lines for name, values in entries.items() if (lines := _distinct(values))}


def _distinct(texts: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(text for text in texts if text))
