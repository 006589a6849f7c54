"""A run folder as format 1 wrote it. Every later version must open it: never write it anew."""

import shutil
from pathlib import Path

import pytest

from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.main import main
from xformer_lab.cli.resolve import resolve
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.settings import flatten, recipe
from xformer_lab.training.translator import Translator


@pytest.fixture
def stored(tmp_path):
    return RunFolder(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "moved"))


def test_it_translates_as_it_did(stored):
    assert Translator(stored)(stored.text("val", "src")) == stored.text("val", "hyp")


def test_it_scores_as_it_did(stored):
    before = stored.result().metrics
    main(["test", "--run_dir", str(stored.path), "--data.test=val"])
    after = stored.result().metrics
    assert {key: after[key.replace("val/", "test/")] for key in before} == pytest.approx(
        before, 1e-4
    )


def test_it_has_every_setting_of_today(stored):
    """Otherwise a report would list a new setting as a difference between old runs and new."""
    assert recipe(stored.config()) == recipe(resolve(Arguments([flatten(stored.config())])))


def test_it_is_reported(stored):
    main(["report", str(stored.path)])
    assert str(stored.result().metrics["val/bleu"]) in (stored.path / "report.csv").read_text()


def test_it_is_known_as_finished_and_can_train_on(stored, tmp_path):
    before = stored.result_file.read_bytes()
    again = ["fit", "--config", str(stored.config_file)]
    main([*again, "--run_dir", str(stored.path)])
    assert stored.result_file.read_bytes() == before

    longer, steps = RunFolder(tmp_path / "longer"), stored.result().steps + 2
    start = [f"--ckpt_path={stored.last_checkpoint}", f"--trainer.max_steps={steps}"]
    main([*again, "--run_dir", str(longer.path), *start])
    assert {row["step"] for row in longer.history()} == {steps}
