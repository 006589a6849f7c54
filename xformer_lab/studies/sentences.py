"""What the stored translations tell: test-set noise, scores by length, and examples."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from xformer_lab.errors import UserError
from xformer_lab.studies import bootstrap, ngrams
from xformer_lab.studies.comparison import obstacle
from xformer_lab.studies.metrics import Metric
from xformer_lab.studies.study import Arm, Run

EXAMPLES = 4
LENGTH_GROUPS = 4
TOLERANCE = 0.01  # between a stored score and that of the stored translations

_DAMAGED = "{} has missing or damaged files in hypotheses/."


@dataclass(frozen=True)
class Translation:
    text: str
    seed: int
    overlap: float  # with the reference, 0 to 1, averaged over all the row's seeds


@dataclass(frozen=True)
class Example:
    line: int
    source: str
    reference: str
    baseline: Translation
    variant: Translation


@dataclass
class Sentences:
    metric: Metric
    count: int
    length_unit: str
    length_groups: list[tuple[int, int, int]]  # shortest, longest, how many
    by_length: dict[Arm, list[float]] = field(default_factory=dict)
    noise: dict[Arm, bootstrap.Resampled] = field(default_factory=dict)
    examples: dict[Arm, list[Example]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Output:
    """A row's translations. Scores are averaged over its seeds."""

    seeds: list[int]
    texts: list[list[str]]
    overlap: np.ndarray  # (seeds, sentences)
    scores: np.ndarray  # for each selection of sentences
    faithful: bool  # whether the translations give the stored scores

    def typical(self, line: int) -> Translation:
        overlap = self.overlap[:, line]
        nearest = int(np.abs(overlap - overlap.mean()).argmin())
        return Translation(self.texts[nearest][line], self.seeds[nearest], float(overlap.mean()))


def read_sentences(
    arms: Sequence[Arm], baseline: Arm, metric: Metric, split: str, notes: list[str]
) -> Sentences | None:
    """Nothing if the baseline has no translations. What is left out is added to `notes`."""
    key = f"{split}/{metric.key}"
    stored = [run for run in _scored(baseline, key) if _has_text(run, split)]
    if not stored:
        return None
    sources, references = (stored[0].folder.text(split, kind) for kind in ("src", "ref"))
    if not 0 < len(sources) == len(references):
        notes.append(_DAMAGED.format(baseline.label))
        return None
    signature = baseline.facts.get("metric signatures", {}).get(metric.key, "")
    try:
        scorer = ngrams.SCORERS[metric.key](references, signature)
    except (UserError, RuntimeError) as error:  # sacreBLEU's, for a tokenizer that is not installed
        notes.append(f"The translations are not analysed: {error}")
        return None
    unit, groups, members = _by_length(sources)
    selections = np.concatenate([members, bootstrap.resamples(len(references))])
    found = Sentences(metric, len(references), unit, groups)

    def read(arm: Arm) -> _Output | None:
        runs = _scored(arm, key)
        texts = [
            run.folder.text(split, "hyp")
            for run in runs
            if _has_text(run, split) and run.folder.text(split, "ref") == references
        ]
        if [len(text) for text in texts] != [len(references)] * len(runs):
            notes.append(_DAMAGED.format(arm.label))
            return None
        statistics = [scorer.statistics(text) for text in texts]
        scores = np.stack([ngrams.scores(scorer, selections @ counts) for counts in statistics])
        recorded = [run.result.metrics[key] for run in runs]
        faithful = np.allclose(scores[:, len(groups)], recorded, rtol=0, atol=TOLERANCE)
        if faithful:
            found.by_length[arm] = scores.mean(0)[: len(groups)].tolist()
        else:
            notes.append(
                f"The stored translations of {arm.label} do not give its stored {metric.name}, "
                "so they are not resampled."
            )
        overlap = np.stack([scorer.overlap(counts) for counts in statistics])
        seeds = [run.result.seed for run in runs]
        return _Output(seeds, texts, overlap, scores.mean(0)[len(groups) :], faithful)

    theirs = read(baseline)
    if theirs is None:
        return None
    for arm in arms:
        if arm is baseline or not arm.scores(key) or obstacle(arm, baseline, metric):
            continue
        if ours := read(arm):
            if ours.faithful and theirs.faithful:
                found.noise[arm] = bootstrap.paired(ours.scores, theirs.scores)
            gap = np.abs(ours.overlap.mean(0) - theirs.overlap.mean(0))
            found.examples[arm] = [
                Example(i + 1, sources[i], references[i], theirs.typical(i), ours.typical(i))
                for i in np.argsort(-gap, kind="stable")[:EXAMPLES].tolist()
                if gap[i] > 1e-9
            ]
    return found


def _scored(arm: Arm, key: str) -> list[Run]:
    seeds = arm.scores(key)
    return [run for run in arm.runs if run.result.seed in seeds]


def _has_text(run: Run, split: str) -> bool:
    return all(run.folder.text_file(split, kind).exists() for kind in ("src", "ref", "hyp"))


def _by_length(sources: Sequence[str]) -> tuple[str, list[tuple[int, int, int]], np.ndarray]:
    """The unit of length, groups of about equal size, and who is in each: (groups, sentences)."""
    unit, lengths = "words", np.array([len(source.split()) for source in sources])
    if np.median(lengths) <= 1:  # a script written without spaces
        unit, lengths = "characters", np.array([len(source) for source in sources])
    edges = np.quantile(lengths, np.arange(1, LENGTH_GROUPS) / LENGTH_GROUPS)
    group = np.searchsorted(edges, lengths)
    members = group == np.unique(group)[:, None]
    groups = [(int(lengths[m].min()), int(lengths[m].max()), int(m.sum())) for m in members]
    return unit, groups, members
