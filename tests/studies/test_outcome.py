"""From run folders to rows and verdicts."""

import shutil

import numpy as np
import pytest

from tests.report.made_up import CONFIG, SIGNATURES, write_manifest, write_row, write_run
from xformer_lab.errors import UserError
from xformer_lab.runs.layout import Row
from xformer_lab.studies.comparison import compare
from xformer_lab.studies.metrics import METRICS
from xformer_lab.studies.outcome import assess
from xformer_lab.studies.study import load_study

BASE, LOW, HIGH = [30.0, 30.2, 30.1], [20.1, 20.3, 20.0], [40.2, 40.0, 40.1]
ONE_HEAD = {"model.heads": 1}


def verdicts(*folders, **options):
    return {row.arm.label: row.verdict for row in assess(folders, **options).rows}


def test_verdicts_follow_the_metrics_direction(tmp_path):
    rows = {"base": BASE, "low": LOW, "high": HIGH, "alike": [30.3, 29.9, 30.2]}
    for label, scores in rows.items():
        write_row(tmp_path, label, [{"bleu": s, "ppl": s} for s in scores])
    same = {"base": "baseline", "alike": "within noise"}
    assert verdicts(tmp_path) == same | {"low": "worse", "high": "better"}
    assert verdicts(tmp_path, metric="ppl") == same | {"low": "better", "high": "worse"}
    assert verdicts(tmp_path, baseline="low")["base"] == "better"


def test_whole_studies_with_no_effect_seldom_get_a_verdict(tmp_path):
    for row in range(8):
        write_row(tmp_path, f"row{row}", BASE)
    arms, rng = load_study([tmp_path], "val").arms, np.random.default_rng(0)
    false = 0
    for _ in range(100):
        for arm, spread in zip(arms, [0.2, 0, 1, 1, 1, 1, 2, 4], strict=True):
            for run in arm.runs:
                run.result.metrics["val/bleu"] = rng.normal(30, spread)
        rows = compare(arms, arms[0], METRICS["bleu"], "val")
        false += any(row.verdict != "within noise" for row in rows[1:])
    assert false <= 5


def test_one_seed_gives_a_difference_and_no_verdict(tmp_path):
    write_row(tmp_path, "base", BASE)
    write_row(tmp_path, "single", LOW[:1])
    row = assess([tmp_path]).rows[1]
    assert (row.verdict, row.estimate) == ("no verdict", None)
    assert row.difference == pytest.approx(-10)
    assert "one seed" in row.reason


def test_survivors_of_divergence_can_lose_but_not_win(tmp_path):
    write_row(tmp_path, "base", BASE)
    for label, scores in (("high", HIGH), ("low", LOW), ("gone", [])):
        write_row(tmp_path, label, scores)
        write_run(tmp_path, label, 4, status="diverged")
    expected = {"base": "baseline", "high": "no verdict", "low": "worse", "gone": "diverged"}
    assert verdicts(tmp_path) == expected
    assert verdicts(tmp_path, baseline="high")["base"] == "no verdict"


@pytest.mark.parametrize(
    ("difference", "named"),
    [
        ({"evaluation": {"data": "others"}}, "evaluation data differs"),
        ({"evaluation": {"signatures": SIGNATURES | {"bleu": "tok:zh"}}}, "tok:zh against"),
        ({"evaluation": {"decode": CONFIG["decode"] | {"beam": 5}}}, "decode.beam=5"),
    ],
)
def test_runs_scored_differently_are_not_compared(tmp_path, difference, named):
    write_row(tmp_path, "base", BASE)
    write_row(tmp_path, "other", LOW, **difference)
    row = assess([tmp_path]).rows[1]
    assert (row.verdict, row.difference) == ("not compared", None)
    assert named in row.reason


def test_decoding_can_itself_be_the_variant(tmp_path):
    write_row(tmp_path, "base", BASE)
    write_row(tmp_path, "greedy", LOW, changes={"decode.beam": 1})
    assert verdicts(tmp_path)["greedy"] == "worse"


def test_another_tokenizer_bars_perplexity_alone(tmp_path):
    write_row(tmp_path, "base", [{"bleu": s, "ppl": s} for s in BASE])
    write_row(tmp_path, "other", [{"bleu": s, "ppl": s} for s in LOW], data={"tokenizer": "bytes"})
    assert verdicts(tmp_path)["other"] == "worse"
    assert "tokenizer differs" in assess([tmp_path], "ppl").rows[1].reason


@pytest.mark.parametrize(
    ("difference", "named"),
    [
        ({"changes": ONE_HEAD}, "settings"),
        ({"data": {"fingerprint": "edited"}}, "training data"),
        ({"plugins": {"mine.Part": "edited"}}, "plug-in source"),
        ({"evaluation": {"data": "others"}}, "evaluation data"),
    ],
)
def test_namesakes_that_differ_are_not_pooled(tmp_path, difference, named):
    usual = {"plugins": {"mine.Part": "first"}}
    write_row(tmp_path, "base", BASE, **usual)
    write_run(tmp_path, "base", 4, 10.0, **usual | difference)
    study = assess([tmp_path]).study
    assert [(arm.label, len(arm.runs)) for arm in study.arms] == [("base", 3), ("base (2)", 1)]
    assert any(f"differ in {named}" in note for note in study.notes)


def test_other_data_and_edited_plug_ins_show_beside_other_changes(tmp_path):
    write_row(tmp_path, "base", BASE, plugins={"mine.Part": "first"})
    changes, data = ONE_HEAD | {"data.batch_tokens": 9}, {"fingerprint": "more", "label": "news"}
    write_row(tmp_path, "other", LOW, changes=changes, data=data, plugins={"mine.Part": "edited"})
    base, other = assess([tmp_path]).study.arms
    assert other.changes(base) == changes | {"training data": "news", "plug-in source": "other"}


def test_a_run_seen_twice_counts_once(tmp_path):
    write_row(tmp_path / "a", "base", BASE)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    write_run(tmp_path / "b", "base", 4, 30.4, changes={"trainer.devices": 2, "data.path": "/x"})
    outcome = assess([tmp_path / "a", tmp_path / "b", tmp_path, tmp_path / "a/base/seed-1"])
    assert outcome.scores(outcome.baseline) == [*BASE, 30.4]
    assert sum("repeats seed" in note for note in outcome.study.notes) == 3


def test_the_manifest_gives_order_metric_and_seeds_to_come(tmp_path):
    write_manifest(tmp_path, ["z", "waiting", "base"], metric="val/chrf")
    write_row(tmp_path, "z", [{"bleu": 1, "chrf": 2}])
    write_run(tmp_path, "z", 2, status="failed").config_file.unlink()
    write_row(tmp_path, "base", [{"bleu": 1, "chrf": 2}] * 3)
    outcome = assess([tmp_path])
    assert outcome.metric.key == "chrf"
    rows = [(row.arm.label, len(row.arm.runs), row.arm.not_run) for row in outcome.rows]
    assert rows == [("z", 2, 1), ("waiting", 0, 3), ("base", 3, 0)]


@pytest.mark.parametrize("label", ["", "base"])
def test_unnamed_runs_are_compared_with_the_one_that_the_rest_vary(tmp_path, label):
    for name, changes in (("a", ONE_HEAD), ("b", {}), ("c", {"model.ffn": "none"})):
        write_run(tmp_path, label, 1, 30.0, changes=changes).path.rename(tmp_path / name)
    outcome = assess([tmp_path])
    assert [row.arm.label for row in outcome.rows] == ["b", "a", "c"]
    assert outcome.study.notes[0].startswith("b is the baseline")


def test_a_plug_in_is_one_setting(tmp_path):
    write_row(tmp_path, "base", BASE)
    part = {"class_path": "mine.Gate", "init_args": {"width": 2}}
    write_row(tmp_path, "mine", LOW, changes={"model.ffn": part})
    base, mine = assess([tmp_path]).study.arms
    assert mine.changes(base) == {"model.ffn": "mine.Gate(width=2)"}


def test_a_damaged_run_is_named_and_the_rest_reported(tmp_path):
    write_row(tmp_path, "base", BASE)[0].result_file.write_text("{")
    outcome = assess([tmp_path])
    assert outcome.scores(outcome.baseline) == BASE[1:]
    assert "seed-1/result.json is damaged" in outcome.study.notes[0]


@pytest.mark.parametrize(
    ("held", "chosen"), [(["ppl"], "ppl"), (["ppl", "accuracy"], "accuracy"), (METRICS, "bleu")]
)
def test_the_default_metric_follows_the_task(tmp_path, held, chosen):
    write_run(tmp_path, "base", 1, dict.fromkeys(held, 0.5))
    assert assess([tmp_path]).metric.key == chosen


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "blue"}, "Did you mean bleu"),
        ({"metric": "chrf"}, "Choose from bleu"),
        ({"metric": "train/bleu"}, "val or test"),
        ({"metric": "test/bleu", "split": "val"}, "not of the split"),
        ({"split": "test"}, "xformer-lab test"),
        ({"baseline": "bsae"}, "Did you mean base"),
    ],
)
def test_bad_options_are_explained(tmp_path, options, message):
    write_row(tmp_path, "base", BASE)
    with pytest.raises(UserError, match=message):
        assess([tmp_path], **options)


def test_a_folder_without_runs_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no runs"):
        assess([tmp_path])
    with pytest.raises(UserError, match="is not a folder"):
        assess([tmp_path / "missing"])


def write_rates(out, variants):
    """`variants` has, by name and rate, the validation and the test score."""
    rows = []
    for name, rates in variants.items():
        for rate, (val, test) in rates.items():
            rows.append(Row(f"{name} optim.lr={rate}", name, {"optim.lr": rate}))
            scores = [{"val/bleu": val + s / 10, "test/bleu": test - s / 10} for s in range(3)]
            write_row(out, rows[-1].label, scores, changes={"optim.lr": rate})
    write_manifest(out, rows)
    return rows


def test_each_variant_is_compared_at_its_best_rate_on_validation(tmp_path):
    variants = {
        "base": {0.001: (28, 50), 0.002: (30, 31), 0.004: (29, 50)},
        "other": {0.001: (20, 50), 0.002: (21, 50), 0.004: (22, 23)},
    }
    rows = write_rates(tmp_path, variants)
    outcome = assess([tmp_path], split="test")
    assert [(t.best, t.edge) for t in outcome.tunings] == [(0.002, ""), (0.004, "highest")]
    assert [(r.arm.label, r.difference) for r in outcome.rows[1:]] == [("other", pytest.approx(-8))]
    # On the scores that made the choice, the verdict pays for the three tries.
    assert assess([tmp_path]).rows[1].corrected_p == pytest.approx(3 * outcome.rows[1].corrected_p)

    write_run(tmp_path, rows[-1].label, 3, changes={"optim.lr": 0.004}, status="diverged")
    assert assess([tmp_path]).tunings[1].best == 0.002


def test_rates_of_a_single_variant_stay_rows(tmp_path):
    write_rates(tmp_path, {"base": {0.001: (28, 28), 0.002: (30, 30)}})
    assert len(assess([tmp_path]).rows) == 2
