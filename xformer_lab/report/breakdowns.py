"""The tables that follow the main one. Each is made only where the study has what it needs."""

from collections.abc import Iterator
from dataclasses import replace

from xformer_lab.report import table as t
from xformer_lab.report.ablation import TONES, interval
from xformer_lab.report.table import Cell, Column, Table
from xformer_lab.runs.settings import spell
from xformer_lab.studies.comparison import Verdict
from xformer_lab.studies.factorial import Effect
from xformer_lab.studies.metrics import Metric
from xformer_lab.studies.outcome import Outcome
from xformer_lab.studies.published import Published, Series
from xformer_lab.studies.statistics import ALPHA
from xformer_lab.studies.tuning import Tuning


def breakdowns(outcome: Outcome) -> list[Table]:
    makers = (_effects, _paper, _rates, _noise, _lengths)
    return [table for make in makers for table in make(outcome)]


def effect_name(effect: Effect) -> str:
    return " × ".join(" ".join(map(t.short, sorted(level))) for level in effect.levels)


def effect_verdict(effect: Effect, metric: Metric) -> str:
    if effect.corrected_p is None:
        return Verdict.NONE
    if effect.corrected_p > ALPHA:
        return Verdict.NOISE
    if len(effect.levels) > 1:
        return "interaction"
    return Verdict.BETTER if (effect.value > 0) == metric.higher_is_better else Verdict.WORSE


def agreement(series: Series) -> str:
    rho = series.rank_correlation
    rank = "" if rho is None else f", with a rank correlation (Spearman) of {rho:.2f}"
    return (
        f"{series.metric.name} moves the same way as in the paper in "
        f"{sum(series.signs.values())} of {t.counted(len(series.signs), 'row')}{rank}"
    )


def departures(published: Published) -> str:
    if not published.departures:
        return ""
    return f" This is not the paper's experiment: {'; '.join(published.departures)}."


def _effects(outcome: Outcome) -> Iterator[Table]:
    grid, metric = outcome.factorial, outcome.metric
    if not grid or not grid.effects:
        return
    caption = (
        f"From a full grid of {len(grid.arms)} rows, on the {t.counted(len(grid.seeds), 'seed')} "
        f"that all of them have. A main effect is the change in {metric.name} from the setting of "
        f"{grid.corner.label}, averaged over the other factors. An interaction (×) is how far the "
        "changes together are from the sum of their parts. Verdicts are corrected for the "
        f"{len(grid.effects)} effects."
    )
    if grid.zeros:
        caption += f" A diverged run counts as a score of 0 here ({t.counted(grid.zeros, 'run')})."
    effects = grid.effects
    intervals = [effect.estimate.interval if effect.estimate else None for effect in effects]
    verdicts = [effect_verdict(effect, metric) for effect in effects]
    columns = [
        t.words("Effect", [effect_name(effect) for effect in effects]),
        Column(f"Δ {metric.name}", [t.number_cell(e.value, metric, signed=True) for e in effects]),
        Column("95% interval", [t.interval_cell(ends, metric) for ends in intervals]),
        Column("Verdict", [Cell(v, tone=TONES.get(v, "")) for v in verdicts], "text"),
    ]
    yield Table("Main effects and interactions", caption, columns, headline=True)


def _paper(outcome: Outcome) -> Iterator[Table]:
    if not outcome.published:
        return
    every = outcome.published.series
    names = list(dict.fromkeys(name for series in every for name in series.ours))
    columns = [t.words("Variant", names)]
    for series in every:
        kind = "PPL" if series.metric.key == "ppl" else "BLEU"
        titles = f"Paper {kind}", f"Our {series.metric.name}", "Paper Δ", "Our Δ", "Sign"
        cells = zip(*(_beside(series, name) for name in names), strict=True)
        columns += [Column(title, list(c)) for title, c in zip(titles, cells, strict=True)]
    caption = (
        "Table 3 of Vaswani et al. 2017 (arXiv 1706.03762): one run a row, on newstest2013."
        f"{departures(outcome.published)} Compare the differences from base (Δ), not the scores. "
        "The paper's BLEU splits compounds and is not comparable with sacreBLEU, and perplexity "
        "depends on the vocabulary."
    )
    yield Table("Beside the paper", caption, columns, [f"Our {agreement(s)}." for s in every])


def _beside(series: Series, name: str) -> list[Cell]:
    if name not in series.ours:
        return [Cell()] * 5
    ours = series.metric
    printed = replace(ours, digits=ours.digits - 1)
    scores = [t.number_cell(series.paper[name], printed), t.number_cell(series.ours[name], ours)]
    if name == "base":
        return scores + [Cell()] * 3
    paper_change, our_change = series.differences(name)
    return [
        *scores,
        t.number_cell(paper_change, printed, signed=True),
        t.number_cell(our_change, ours, signed=True),
        Cell({True: "same", False: "differs", None: ""}[series.signs.get(name)]),
    ]


def _rates(outcome: Outcome) -> Iterator[Table]:
    tunings, metric = outcome.tunings, outcome.metric
    if not tunings:
        return

    def tried(tuning: Tuning, rate: object) -> Cell:
        if not (arm := tuning.tried.get(rate)):
            return Cell()
        scores = list(arm.scores(f"val/{metric.key}").values())
        planned = len(arm.runs) + arm.not_run
        detail = f"{len(scores)}/{planned} seeds" if len(scores) < planned else ""
        if arm.count("diverged"):
            detail += f", {arm.count('diverged')} diverged"
        cell = t.spread_cell(scores, metric)
        return replace(cell, detail=detail, tone="chosen" if rate == tuning.best else "")

    rates = dict.fromkeys(rate for tuning in tunings for rate in tuning.tried)
    chosen = [Cell(spell(x.best), None, x.edge and f"the {x.edge} tried") for x in tunings]
    columns = [
        t.words("Variant", [tuning.label for tuning in tunings]),
        *(Column(spell(rate), [tried(tuning, rate) for tuning in tunings]) for rate in rates),
        Column("Chosen", chosen),
    ]
    caption = (
        f"{metric.name} on the validation set at each value of optim.lr. Each variant is compared "
        "at its best, among the rates at which it diverged least."
    )
    yield Table("Learning rates", caption, columns, headline=True)


def _noise(outcome: Outcome) -> Iterator[Table]:
    rows, metric, sentences = outcome.rows[1:], outcome.metric, outcome.sentences
    caption = (
        "Seed noise asks whether training again would give the same answer; the verdict is better "
        f"or worse where its corrected p is at most {ALPHA}."
    )
    columns = [
        Column(
            f"Δ {metric.name}", [t.number_cell(r.difference, metric, signed=True) for r in rows]
        ),
        Column("Seeds: 95% interval", [t.interval_cell(interval(row), metric) for row in rows]),
        Column("p", [t.p_cell(row.estimate.p if row.estimate else None) for row in rows]),
        Column("corrected p", [t.p_cell(row.corrected_p) for row in rows]),
    ]
    if sentences and sentences.noise:
        of_text, found = sentences.metric, [sentences.noise.get(row.arm) for row in rows]
        if of_text != metric:
            cells = [
                t.number_cell(n.difference if n else None, of_text, signed=True) for n in found
            ]
            columns.append(Column(f"Δ {of_text.name}", cells))
        intervals = [t.interval_cell(n.interval if n else None, of_text) for n in found]
        columns.append(Column("Sentences: 95% interval", intervals))
        columns.append(Column("p", [t.p_cell(n.p if n else None) for n in found]))
        caption += (
            " Test-set noise asks whether other sentences would, with the same trained models: a "
            f"paired bootstrap of {of_text.name} over the {sentences.count:,} sentences, "
            "uncorrected. It cannot tell a better design from a lucky seed."
        )
    columns = [column for column in columns if any(cell.text for cell in column.cells)]
    if len(columns) > 1:
        names = t.words("Variant", [row.arm.label for row in rows])
        yield Table("Seed noise and test-set noise", caption, [names, *columns])


def _lengths(outcome: Outcome) -> Iterator[Table]:
    found = outcome.sentences
    if not found or outcome.baseline not in found.by_length or len(found.length_groups) < 2:
        return
    columns = [t.words("Variant", [arm.label for arm in found.by_length])]
    for group, (shortest, longest, _) in enumerate(found.length_groups):
        theirs = found.by_length[outcome.baseline][group]
        cells = [
            Cell(
                t.number(scores[group], found.metric),
                scores[group],
                ""
                if arm is outcome.baseline
                else t.number(scores[group] - theirs, found.metric, True),
            )
            for arm, scores in found.by_length.items()
        ]
        span = f"{shortest}–{longest}" if shortest < longest else f"{shortest}"
        columns.append(Column(f"{span} {found.length_unit}", cells))
    sizes = t.listed([f"{count:,}" for _, _, count in found.length_groups])
    caption = (
        f"{found.metric.name} by the length of the source, averaged over seeds, with the "
        f"difference from the baseline. The groups hold {sizes} sentences."
    )
    yield Table("By sentence length", caption, columns)
