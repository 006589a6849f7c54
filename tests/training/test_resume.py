"""Real processes, real signals."""

import os
import signal
import subprocess

import pytest
import torch

from tests.support import PROGRAM, command, fit, fit_arguments, wait_until, weights, write_corpus
from xformer_lab.cli.main import main
from xformer_lab.runs.folder import RunFolder
from xformer_lab.training.checkpoints import Checkpoints


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Seven steps to an epoch."""
    folder = write_corpus(tmp_path_factory.mktemp("corpus"), (("train", 36), ("val", 5)))
    return f"data.path={folder} data.vocab_size=100 model.dropout=0.2"


def assert_identical(run, plain):
    torch.testing.assert_close(weights(run), weights(plain), rtol=0, atol=0)
    facts = [
        (r.status, r.steps, r.target_tokens, r.metrics) for r in (run.result(), plain.result())
    ]
    assert facts[0] == facts[1]
    steps = [[row["step"] for row in r.history() if "train/loss" in row] for r in (run, plain)]
    assert steps[0] == steps[1]


@pytest.mark.parametrize(
    "length", ["trainer.max_steps=14", "trainer.max_steps=-1 trainer.max_epochs=2"]
)
def test_a_stop_after_every_single_step_changes_nothing(tmp_path, monkeypatch, corpus, length):
    settings = corpus, length, "decode.average=2 checkpoint.every=3"
    plain, original = fit(tmp_path / "plain", *settings), Checkpoints.on_train_batch_end

    def signalled(self, *args):
        signal.raise_signal(signal.SIGTERM)
        original(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "on_train_batch_end", signalled)
        for step in range(1, plain.result().steps + 1):
            with pytest.raises(SystemExit, match="143"):
                main(fit_arguments(tmp_path / "run", *settings))
            result = RunFolder(tmp_path / "run").result()
            assert (result.status, result.steps) == ("interrupted", step)
    assert_identical(fit(tmp_path / "run", *settings), plain)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_killed_run_ends_with_identical_weights(tmp_path, corpus, ranks):
    settings = corpus, f"trainer.devices={ranks} trainer.max_steps=150"
    plain, run = RunFolder(tmp_path / "plain"), RunFolder(tmp_path / "run")
    command(*fit_arguments(plain.path, *settings))

    def reached(step):
        return any(row["step"] >= step for row in run.history())

    def start(*more):
        arguments = fit_arguments(run.path, *settings, *more)
        return subprocess.Popen([*PROGRAM, *arguments], start_new_session=True)

    with start() as process:  # only the first rank gets this signal, and no checkpoint is due
        wait_until(lambda: reached(20))
        process.terminate()
    assert process.returncode == 143
    assert run.result().status == "interrupted" and 20 <= run.result().steps < 150

    partial, later = run.checkpoints / ".last.ckpt.partial", run.result().steps + 6
    with start("checkpoint.minutes=0") as process:
        wait_until(lambda: reached(later))

        def frozen_while_writing():
            if not partial.exists():
                return False
            os.killpg(process.pid, signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            return partial.exists() or os.killpg(process.pid, signal.SIGCONT)

        wait_until(frozen_while_writing)
        os.killpg(process.pid, signal.SIGKILL)
    assert partial.exists() and run.result().status == "interrupted"

    command(*fit_arguments(run.path, *settings))
    assert_identical(run, plain)
