import pytest
import torch

from xformer_lab.training.loss import projected_loss


def both(tokens, smoothing, dtype=torch.float64, spread=1.0, autocast=False):
    torch.manual_seed(0)
    states = (spread * torch.randn(tokens, 8, dtype=dtype)).requires_grad_()
    weight = torch.randn(50, 8, dtype=dtype, requires_grad=True)
    labels = torch.randint(50, (tokens,))
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        ours = projected_loss(states, weight, labels, smoothing)
    stock = torch.nn.functional.cross_entropy(
        states @ weight.T, labels, label_smoothing=smoothing, reduction="sum"
    )
    return [(x.detach(), *torch.autograd.grad(0.3 * x, (states, weight))) for x in (ours, stock)]


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("tokens", [0, 1, 512, 700])
def test_value_and_gradients_equal_cross_entropy(tokens, smoothing):
    torch.testing.assert_close(*both(tokens, smoothing), rtol=1e-10, atol=1e-10)


def test_a_label_too_unlikely_for_float32_has_a_finite_loss():
    ours, stock = both(40, 0.1, torch.float32, spread=100)
    assert stock[0] / 40 > 200
    torch.testing.assert_close(ours[0], stock[0])


def test_bf16_stays_close_and_gives_full_precision_gradients():
    for ours, stock in zip(*both(700, 0.1, torch.float32, autocast=True), strict=True):
        assert ours.dtype == torch.float32
        assert 0 < (ours - stock).norm() / stock.norm() < 0.01
