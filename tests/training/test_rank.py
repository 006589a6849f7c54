import csv

import pytest
import torch

from tests.support import fit, weights
from xformer_lab.cli.main import main
from xformer_lab.training.rank import RankProbe

OFTEN = "trainer.val_check_interval=3 trainer.num_sanity_val_steps=1 model.decoder.layers=2"


def ranks(folder):
    rows = [{k: v for k, v in row.items() if k.startswith("rank/")} for row in folder.history()]
    return {full["step"]: row for full, row in zip(folder.history(), rows, strict=True) if row}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("rank"), OFTEN)


def test_every_layer_is_logged_at_each_validation_but_the_sanity_check(run):
    found = ranks(run)
    assert list(found) == [3, 6] and found[3] != found[6]
    layers = ["encoder/0", "encoder/1", "decoder/0", "decoder/1", "decoder/2"]
    assert list(found[3]) == [f"rank/{layer}" for layer in layers]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_the_last_values_are_those_of_analyze_in_float64(tmp_path, precision):
    run = fit(tmp_path, f"trainer.precision={precision} data.task=sorting data.vocab_size=null")
    main(["analyze", "rank", str(tmp_path), "--cut", "none"])
    rows = csv.DictReader((run.analysis / "rank.csv").read_text().splitlines())
    expected = {f"rank/{row['stack']}/{row['layer']}": float(row["residual"]) for row in rows}
    assert ranks(run)[6] == pytest.approx(expected, rel=1e-5)


def test_the_probe_leaves_training_as_it_was(run, tmp_path, monkeypatch):
    monkeypatch.setattr(RankProbe, "on_validation_epoch_end", lambda *args: None)
    unprobed = fit(tmp_path, OFTEN)
    assert not ranks(unprobed)
    torch.testing.assert_close(weights(unprobed), weights(run), rtol=0, atol=0)
