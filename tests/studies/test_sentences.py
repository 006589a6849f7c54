"""Scores and the paired bootstrap, against sacreBLEU."""

import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF

from tests.report.made_up import garbled, sentences, write_manifest, write_run
from xformer_lab.studies import bootstrap, ngrams
from xformer_lab.studies.outcome import assess

SOURCES, REFERENCES = sentences(150, seed=1), sentences(150)
AWKWARD = [
    *"aAb1 .,-'&;\t\r\xa0\u2028\x85²中文İΣ😀",
    " ",
    "a b ",
    "&amp;",
    "&quot;",
    "<skipped>",
    "3.5",
]
LINES = st.lists(st.sampled_from(AWKWARD), max_size=14).map("".join)


@pytest.mark.parametrize(
    "metric",
    [
        *(BLEU(tokenize=name) for name in ("13a", "intl", "zh", "char", "none")),
        BLEU(lowercase=True),
        CHRF(),
        CHRF(lowercase=True),
    ],
)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(LINES, LINES, LINES), min_size=1, max_size=4))
def test_sentence_statistics_equal_sacrebleus(metric, parts):
    hypotheses = [shared + ours + shared for shared, ours, _ in parts]
    references = [shared + theirs for shared, _, theirs in parts]
    expected = metric._extract_corpus_statistics(hypotheses, [references])
    scorer = ngrams.SCORERS[type(metric).__name__.lower()](references, str(metric.get_signature()))
    assert scorer.statistics(hypotheses).tolist() == expected


def write_systems(out, systems):
    write_manifest(out, systems, seeds=[1])
    return [
        write_run(out, name, 1, texts=(SOURCES, REFERENCES, text)) for name, text in systems.items()
    ]


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
def test_the_paired_bootstrap_agrees_with_the_sacrebleu_command(tmp_path, metric):
    rates = {"base": 0.3, "near": 0.31, "further": 0.34, "far": 0.7}
    folders = write_systems(tmp_path, {n: garbled(REFERENCES, r, n) for n, r in rates.items()})
    files = [folder.text_file("val", "hyp") for folder in folders]
    command = [sys.executable, "-m", "sacrebleu", folders[0].text_file("val", "ref"), "-i", *files]
    options = ["-m", metric, "--paired-bs", "-f", "text", "-w", "4", "--quiet"]
    printed = subprocess.check_output([*command, *options], text=True)
    base, *others = map(float, re.findall(r"([\d.]+) \([\d.]+ ±", printed))
    p_values = [float(p) for p in re.findall(r"\(p = ([\d.]+)\)", printed)]

    noise = list(assess([tmp_path], metric).sentences.noise.values())
    assert [base + n.difference for n in noise] == pytest.approx(others, abs=2e-4)
    assert [n.p for n in noise] == pytest.approx(p_values, abs=1e-4)
    assert min(n.p for n in noise) < 0.01 < max(n.p for n in noise)


def test_the_interval_is_that_of_scoring_each_resample_afresh():
    references = REFERENCES[:8]
    systems = [garbled(references, rate, 0) for rate in (0.1, 0.4)]
    counts, scorer = bootstrap.resamples(8)[:201], ngrams.Bleu(references, "")
    found = bootstrap.paired(
        *(ngrams.scores(scorer, counts @ scorer.statistics(s)) for s in systems)
    )

    def score(text, row):
        drawn = np.repeat(np.arange(8), row.astype(int))
        return BLEU().corpus_score([text[i] for i in drawn], [[references[i] for i in drawn]]).score

    differences = [score(systems[0], row) - score(systems[1], row) for row in counts[1:]]
    assert found.interval == pytest.approx(np.percentile(differences, [2.5, 97.5]))


def test_identical_outputs_are_never_called_different(tmp_path):
    for label, seeds in (("base", 3), ("copy", 5)):
        for seed in range(seeds):
            write_run(
                tmp_path, label, seed, texts=(SOURCES, REFERENCES, garbled(REFERENCES, 0.3, 0))
            )
    outcome = assess([tmp_path])
    copy = outcome.rows[1]
    assert copy.verdict == "within noise"
    assert outcome.sentences.noise[copy.arm].p == 1
    assert outcome.sentences.examples[copy.arm] == []


def test_scores_by_length_are_sacrebleus_on_each_group(tmp_path):
    text = garbled(REFERENCES, 0.3, 0)
    write_systems(tmp_path, {"base": text})
    outcome = assess([tmp_path])
    found, expected = outcome.sentences, []
    for shortest, longest, count in found.length_groups:
        chosen = [i for i, s in enumerate(SOURCES) if shortest <= len(s.split()) <= longest]
        assert len(chosen) == count
        group = [text[i] for i in chosen], [[REFERENCES[i] for i in chosen]]
        expected.append(BLEU().corpus_score(*group).score)
    assert sum(count for *_, count in found.length_groups) == len(SOURCES)
    assert found.by_length[outcome.baseline] == pytest.approx(expected)


def test_examples_are_the_sentences_that_differ_most(tmp_path):
    broken = list(REFERENCES)
    broken[7], broken[20] = f"{broken[7]} extra", ""
    write_systems(tmp_path, {"base": REFERENCES, "broken": broken})
    (examples,) = assess([tmp_path]).sentences.examples.values()
    assert [(e.line, e.source, e.variant.text) for e in examples] == [
        (21, SOURCES[20], ""),
        (8, SOURCES[7], broken[7]),
    ]


@pytest.mark.parametrize(
    ("text", "note"), [(REFERENCES[:-1], "missing or damaged"), (SOURCES, "do not give its stored")]
)
def test_translations_that_are_not_the_scored_ones_are_not_resampled(tmp_path, text, note):
    _, variant = write_systems(tmp_path, {"base": REFERENCES, "variant": REFERENCES})
    variant.write_text("val", "hyp", text)
    outcome = assess([tmp_path])
    assert outcome.sentences.noise == {}
    assert note in outcome.study.notes[0]
