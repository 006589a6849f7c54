import os
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.support import fit

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def sealed_off(tmp_path_factory):
    """A cache of the tests' own, one thread, and no way to reach W&B or the user's account."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
            patch.delenv(name)
        for name in ("CONFIG", "CACHE", "DATA", "ARTIFACT"):
            patch.setenv(f"WANDB_{name}_DIR", str(home / name.lower()))
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("NETRC", str(home / "netrc"))
        patch.setenv("XFORMER_LAB_CACHE", str(home / "cache"))
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def same_import_path(monkeypatch):
    """Commands add the folders of config files to it."""
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture(scope="session")
def trained(tmp_path_factory, sealed_off):
    """A run that translates passably, with two checkpoints to average. Copy it to change it."""
    folder = tmp_path_factory.mktemp("trained") / "run"
    return fit(
        folder,
        "model.layers=2 model.d_model=64 model.dropout=0 data.batch_tokens=400",
        "optim.lr=0.005 optim.warmup=80 decode.extra_length=10",
        "trainer.max_steps=400 checkpoint.keep=2 checkpoint.every=20",
    )
