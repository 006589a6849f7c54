"""Main effects and interactions, and the comparison with the published Table 3."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from tests.report.made_up import write_manifest, write_row, write_run
from xformer_lab.runs.layout import Row
from xformer_lab.shipped import published
from xformer_lab.studies.outcome import assess

NO_SKIP, NO_FFN = "model.residual=false", "model.ffn=none"


def effects(out, **options):
    return {
        tuple(sorted(" ".join(sorted(level)) for level in effect.levels)): effect
        for effect in assess([out], **options).factorial.effects
    }


def write_grid(out):
    """Skips are worth 20, the FFN 4 and pre-norm 1; without skips the FFN is worth nothing."""
    rng, labels, table = np.random.default_rng(0), [], []
    for residual, norm, ffn in product((True, False), ("post", "pre", "none"), ("relu", "none")):
        score = 5 + residual * (20 + 4 * (ffn == "relu")) + (norm == "pre")
        labels.append(f"{residual}-{norm}-{ffn}")
        table.append(score + np.array([0, 1, 2]) + rng.normal(0, 0.02, 3))
        changes = {"model.residual": residual, "model.norm": norm, "model.ffn": ffn}
        write_row(out, labels[-1], table[-1].tolist(), changes=changes)
    write_manifest(out, labels)
    return np.reshape(table, (2, 3, 2, 3))


def test_planted_effects_are_recovered_among_rows_outside_the_grid(tmp_path):
    table = write_grid(tmp_path)
    write_row(tmp_path, "another-key", [1.0, 2.0, 3.0], changes={"model.positions": "none"})
    write_row(tmp_path, "another-level", [1.0, 2.0, 3.0], changes={"model.norm": "rms"})
    found = effects(tmp_path)
    assert len(found) == 11
    planted = {(NO_SKIP,): -22, (NO_FFN,): -2, ("model.norm=pre",): 1, (NO_FFN, NO_SKIP): 4}
    clear = {name: effect.value for name, effect in found.items() if effect.corrected_p <= 0.05}
    assert clear == pytest.approx(planted, abs=0.05)
    paired = stats.ttest_rel(table[1].mean((0, 1)), table[0].mean((0, 1)))
    assert found[NO_SKIP,].estimate.interval == pytest.approx(tuple(paired.confidence_interval()))


def test_effects_are_measured_from_the_chosen_baseline(tmp_path):
    write_grid(tmp_path)
    found = effects(tmp_path, baseline="False-post-relu")
    assert found["model.residual=true",].value == pytest.approx(22, abs=0.05)


def test_a_diverged_run_counts_as_zero(tmp_path):
    table = write_grid(tmp_path)
    changes = {"model.residual": False, "model.norm": "none"}
    write_run(tmp_path, "False-none-relu", 1, changes=changes, status="diverged")
    table[1, 2, 0, 0] = 0
    assert effects(tmp_path)[NO_SKIP,].value == pytest.approx(table[1].mean() - table[0].mean())


def test_axes_make_a_grid_although_head_widths_follow_both(tmp_path):
    rows = []
    for width, heads in product((512, 256), (8, 2)):
        axes = {"model.d_model": width, "model.heads": heads}
        rows.append(Row(f"{width}-{heads}", "", axes))
        implied = {"model.d_k": width // heads, "model.d_v": width // heads}
        write_row(tmp_path, rows[-1].label, [width / 256 + heads], changes=axes | implied)
    write_manifest(tmp_path, rows)
    assert {name: effect.value for name, effect in effects(tmp_path).items()} == {
        ("model.heads=2",): -6,
        ("model.d_model=256",): -1,
        ("model.d_model=256", "model.heads=2"): 0,
    }


def test_variants_and_an_axis_make_a_grid(tmp_path):
    variants = {"base": {}, "E": {"model.positions": "learned"}, "B": {"model.d_k": 16}}
    rows = [Row(f"{v}-{n}", v, {"model.layers": n}) for v in variants for n in (6, 2)]
    for row in rows:
        write_row(tmp_path, row.label, [1.0], changes=variants[row.variant] | row.axes)
    write_manifest(tmp_path, rows)
    assert {("variant=E",), ("variant=B",), ("model.layers=2",)} < set(effects(tmp_path))


def write_table_3(out, score, name="table3_multi30k"):
    rows = published("vaswani_table3")
    keys = {"N": "layers", "h": "heads", "P_drop": "dropout", "eps_ls": "label_smoothing"}
    keys |= {key: key for key in ("d_model", "d_ff", "d_k", "d_v")}
    for row in rows:
        changes = {f"model.{key}": float(row[column]) for column, key in keys.items()}
        write_run(out, row["row"], 1, score(float(row["bleu_dev"])), changes=changes)
    write_manifest(out, [row["row"] for row in rows], name=name)


@pytest.mark.parametrize(("slope", "same_sign"), [(2, 18), (-1, 0)])
def test_agreement_with_the_paper_in_sign_and_rank(tmp_path, slope, same_sign):
    write_table_3(tmp_path, lambda bleu: 40 + slope * bleu)
    outcome = assess([tmp_path], baseline="C1")
    (series,) = outcome.published.series
    assert (sum(series.signs.values()), len(series.signs)) == (same_sign, 18)
    assert series.rank_correlation == pytest.approx(np.sign(slope))
    assert series.differences("A1") == pytest.approx((-0.9, -0.9 * slope))
    assert "not WMT14" in outcome.published.departures[0]
    assert outcome.factorial is None


def test_an_edited_row_is_not_set_beside_the_papers(tmp_path):
    write_table_3(tmp_path, float)
    write_run(tmp_path, "A1", 1, 20.0, changes={"model.layers": 1})
    assert len(assess([tmp_path]).published.series[0].ours) == 19


def test_other_sweeps_are_not_set_beside_the_paper(tmp_path):
    write_table_3(tmp_path, float, name="mine")
    assert assess([tmp_path]).published is None
