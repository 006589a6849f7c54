"""One config is one experiment, however many processes and micro-batches share it."""

import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch

from tests.support import PROGRAM, command, fit, fit_arguments, weights, write_corpus
from xformer_lab.cli.main import main
from xformer_lab.runs.folder import RunFolder

# Some steps have a single sentence, so that one rank has nothing to do.
COMMON = (
    "model.dropout=0 model.layers=2 data.batch_tokens=70 data.vocab_size=100 trainer.max_steps=12"
)
BARE = (
    "model.residual=false model.norm=none model.ffn=none model.positions=none model.output_gain=1"
)
OTHER = "model.norm=pre model.positions=learned model.d_k=3 model.encoder.ffn=none"
MODERN = "model.positions=alibi model.ffn=swiglu model.encoder.residual=false"


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    folder = write_corpus(tmp_path_factory.mktemp("corpus"), (("train", 36), ("val", 5)))
    return f"{COMMON} data.path={folder}"


def assert_same_run(run, plain):
    torch.testing.assert_close(weights(run), weights(plain), rtol=0, atol=1e-4)
    assert run.result().metrics == pytest.approx(plain.result().metrics, rel=1e-4)
    assert run.result().target_tokens == plain.result().target_tokens
    for key in ("train/loss", "train/grad_norm"):
        found, expected = ([row[key] for row in r.history() if key in row] for r in (run, plain))
        assert found == pytest.approx(expected, rel=1e-3)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def together(*commands):
    processes = [subprocess.Popen(argv, env=os.environ | env) for argv, env in commands]
    try:
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("model", ["", BARE, OTHER, MODERN])
def test_micro_batches(tmp_path, common, model):
    split = fit(tmp_path / "split", common, model, "data.micro_tokens=1 data.batch_tokens=200")
    assert_same_run(split, fit(tmp_path / "plain", common, model, "data.batch_tokens=200"))


@pytest.mark.parametrize(
    ("model", "micro"), [("", ""), (BARE, "data.micro_tokens=1 data.batch_tokens=200")]
)
def test_two_processes(tmp_path, common, model, micro):
    command(*fit_arguments(tmp_path / "two", common, model, micro, "trainer.devices=2"))
    two = RunFolder(tmp_path / "two")
    assert two.result().hardware["devices"] == 2
    assert_same_run(two, fit(tmp_path / "plain", common, model, micro, "data.micro_tokens=4096"))


def test_two_torchrun_nodes(tmp_path, common):
    arguments = fit_arguments(tmp_path / "two", common, OTHER, "trainer.num_nodes=2")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    together(
        *(([*torchrun, f"--node-rank={n}", "-m", "xformer_lab", *arguments], {}) for n in (0, 1))
    )
    assert RunFolder(tmp_path / "two").result().hardware["devices"] == 2
    assert_same_run(RunFolder(tmp_path / "two"), fit(tmp_path / "plain", common, OTHER))


def test_two_tasks_in_the_environment_that_srun_gives(tmp_path, common):
    arguments = [*PROGRAM, *fit_arguments(tmp_path / "two", common, MODERN, "trainer.devices=2")]
    job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "2", "SLURM_JOB_NAME": "study"}
    job |= {"SLURM_NODEID": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    together(*((arguments, job | {"SLURM_PROCID": n, "SLURM_LOCALID": n}) for n in "01"))
    assert RunFolder(tmp_path / "two").result().hardware["devices"] == 2
    assert_same_run(RunFolder(tmp_path / "two"), fit(tmp_path / "plain", common, MODERN))


def test_an_uneven_test_set_scores_the_same_on_two_processes(trained, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", (("test", 299),))
    one, two = (RunFolder(shutil.copytree(trained.path, tmp_path / n)) for n in ("one", "two"))
    main(["test", "--run_dir", str(one.path), "--data.path", str(corpus)])
    command("test", "--run_dir", two.path, "--data.path", corpus, "--trainer.devices", 2)
    assert len(two.text("test", "hyp")) == 299
    assert two.text("test", "hyp") == one.text("test", "hyp")
    assert two.result().metrics == one.result().metrics
