"""The module and the data under a stock Trainer."""

import numpy as np
import pytest
import torch
from lightning.pytorch import Trainer, seed_everything

from tests.support import SMALL, fit, weights
from xformer_lab.data.module import TaskData
from xformer_lab.errors import UserError
from xformer_lab.training import hardware
from xformer_lab.training.config import OptimConfig
from xformer_lab.training.module import TransformerModule


def stock_fit(tmp_path, **options):
    seed_everything(1)
    data = TaskData(**SMALL["data"])
    model = SMALL["model"] | {"dropout": np.float64(0.1), "layers": np.int64(1)}
    module = TransformerModule(SMALL["optim"], SMALL["decode"], **model, **data.interface())
    trainer = Trainer(max_steps=6, logger=False, default_root_dir=tmp_path, **options)
    trainer.fit(module, data)
    return trainer, module, data


def test_a_stock_trainer_gives_the_commands_weights_and_scores(tmp_path):
    trainer, module, data = stock_fit(tmp_path)
    run = fit(tmp_path / "run")
    torch.testing.assert_close(dict(module.state_dict()), weights(run), rtol=0, atol=0)
    [scores] = trainer.validate(module, data, verbose=False)
    assert {key: scores[key] for key in run.result().metrics} == pytest.approx(run.result().metrics)

    trainer.save_checkpoint(tmp_path / "mine.ckpt")
    for path in (tmp_path / "mine.ckpt", run.last_checkpoint):
        loaded = TransformerModule.load_from_checkpoint(path, weights_only=True)
        torch.testing.assert_close(loaded.state_dict(), module.state_dict(), rtol=0, atol=0)


def test_training_equals_a_plain_loop(tmp_path):
    """Stock cross-entropy over the step's tokens, stock clipping and stock Adam."""
    run = fit(tmp_path, "model.dropout=0 data.micro_tokens=70 trainer.gradient_clip_val=0.5")
    seed_everything(1)
    data = TaskData(**SMALL["data"])
    module = TransformerModule(**SMALL["model"], dropout=0.0, **data.interface())
    adam, plan = torch.optim.Adam(module.parameters(), betas=(0.9, 0.98), eps=1e-9), data.plan
    for step, share in enumerate([1 / 3, 2 / 3, 1, 3 / 4, 2 / 4, 1 / 4]):
        batch = data.task.training.batch(plan[step])
        logits = module.model.logits(module.model(batch.src, batch.tgt)).flatten(0, 1)
        adam.zero_grad()
        loss = torch.nn.functional.cross_entropy(
            logits[batch.scored], batch.labels, label_smoothing=0.1
        )
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(module.parameters(), 0.5)
        adam.param_groups[0]["lr"] = 0.005 * share
        adam.step()
        if step == 0:
            first = run.history()[0]
            assert (first["train/loss"], first["train/grad_norm"]) == pytest.approx(
                (loss.item(), norm.item()), rel=1e-5
            )
    torch.testing.assert_close(weights(run), dict(module.state_dict()), rtol=0, atol=2e-5)


@pytest.mark.parametrize("d_model", [512, 1024])
@pytest.mark.parametrize("step", [1, 3999, 4000, 100_000])
def test_the_default_rate_is_the_papers(d_model, step):
    config = OptimConfig()
    expected = d_model**-0.5 * min(step**-0.5, step * 4000**-1.5)
    assert config.peak(d_model) * config.factor(step, 100_000) == pytest.approx(expected)


def test_a_model_for_other_data_is_refused(tmp_path):
    module = TransformerModule(vocab_size=299, **SMALL["model"])
    with pytest.raises(UserError, match="vocab_size=299, and the data needs 300"):
        Trainer(max_steps=1, default_root_dir=tmp_path).fit(module, TaskData(**SMALL["data"]))


def test_a_step_reads_nothing_back_from_the_device(tmp_path):
    """On a GPU, each of these operations would wait for it. The meta device has nothing to read."""
    data = TaskData(**SMALL["data"])
    module = TransformerModule(**SMALL["model"], **data.interface()).to("meta")
    batch = data.task.training.batch(data.plan[0])
    module._loss(type(batch)(*(x.to("meta") for x in batch))).backward()
    assert all(parameter.grad.is_meta for parameter in module.parameters())


@pytest.mark.parametrize(
    ("feature", "precision"),
    [("avx512_bf16", "bf16-mixed"), ("amx_bf16", "bf16-mixed"), ("avx512_f", "32-true")],
)
def test_precision_follows_the_processor(monkeypatch, feature, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert hardware.native_precision("cpu") == precision
