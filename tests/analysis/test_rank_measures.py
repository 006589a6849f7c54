from itertools import pairwise

import numpy as np
import pytest
import torch

from tests.analysis.models import batch, examples, model
from xformer_lab.analysis.rank import (
    FLOOR,
    by_layer,
    collapse_order,
    effective_rank,
    layer_states,
    relative_residual,
    residual_norm,
)
from xformer_lab.analysis.samples import sample
from xformer_lab.analysis.surgery import cut, variant

BOTH = "encoder-decoder"


def all_real(x):
    return torch.ones(x.shape[:2], dtype=torch.bool)


def test_the_residual_is_the_papers():
    def norm(x):
        return np.sqrt(np.linalg.norm(x, 1) * np.linalg.norm(x, np.inf))

    x = torch.from_numpy(np.random.default_rng(0).normal(1, 1, (4, 6, 9)))
    expected = [norm(one - one.mean(axis=0)) / norm(one) for one in x.numpy()]
    assert relative_residual(x, all_real(x)).tolist() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("scale", [0, 1e-30, 0.1, 1e30])
def test_identical_tokens_have_no_residual(scale):
    x = (torch.arange(1.0, 10) / 7 * scale).expand(2, 7, 9)
    assert relative_residual(x, all_real(x)).tolist() == [0, 0]


def test_effective_rank_counts_equal_directions_and_survives_overflow():
    x = torch.stack([torch.diag(torch.tensor([3.0] * n + [0] * (5 - n))) for n in (0, 1, 3, 5, 5)])
    x[4, 0, 0] = torch.inf
    found = effective_rank(x, all_real(x)).tolist()
    assert found == pytest.approx([0, 1, 3, 5, float("nan")], nan_ok=True)


def test_effective_rank_weighs_unequal_directions():
    x = torch.diag(torch.tensor([3.0, 1.0]))[None]
    assert float(effective_rank(x, all_real(x))) == pytest.approx(0.75**-0.75 * 0.25**-0.25)


@pytest.mark.parametrize("architecture", ["encoder", "decoder", BOTH])
def test_padding_changes_nothing(architecture):
    net, given = model(architecture), examples(architecture)
    alone = [given.batch(np.array([row])) for row in range(3)]
    together = [given.batch(np.arange(3))]
    found = (by_layer(net, x, relative_residual, effective_rank) for x in (alone, together))
    torch.testing.assert_close(*found, rtol=1e-10, atol=0)


def test_a_sentence_of_one_token_is_left_out():
    found = by_layer(model(), [batch(lengths=(4, 1, 3))], relative_residual)["encoder"]
    assert found.shape == (1, 4, 2) and found.min() > 0


def test_layer_0_has_the_positions_and_the_last_is_the_output_and_no_hook_stays():
    net, given = model(positions="learned"), batch()
    states = layer_states(net, given)["encoder"]
    assert len(states) == 4
    assert torch.equal(states[0], net.output[given.src] * 4 + net.encoder.positions.table[:7])
    assert torch.equal(states[-1], net(given.src, None))
    assert not any(part._forward_hooks or part._forward_pre_hooks for part in net.modules())


def untrained(**settings):
    net = model(shaken=False, layers=8, d_model=64, ffn="none", **settings)
    found = by_layer(net, [batch(lengths=(12, 9, 10))], relative_residual, residual_norm)
    return found["encoder"].mean(dim=-1).tolist()


@pytest.mark.parametrize("norm", ["post", "none"])
def test_pure_attention_shrinks_the_residual_by_more_at_each_layer(norm):
    residuals, _ = untrained(residual=False, norm=norm)
    factors = [a / b for a, b in pairwise(r for r in residuals if r > FLOOR)]
    assert len(factors) >= 2 and factors[0] > 1
    assert all(later > 10 * earlier for earlier, later in pairwise(factors))
    assert residuals[-1] < FLOOR


def test_pure_attention_collapses_at_the_cubic_rate():
    assert collapse_order(*untrained(residual=False)) == pytest.approx(3, abs=0.3)


def test_skips_stop_the_collapse():
    residuals, norms = untrained()
    assert min(residuals) > 0.5 * residuals[0]
    assert collapse_order(residuals, norms) is None


@pytest.mark.parametrize("order", [1, 2, 3])
def test_the_fit_finds_the_order_and_ignores_the_floor_and_a_rise(order):
    curve = [0.8]
    for _ in range(12):
        curve.append(max(0.2 * curve[-1] ** order, 2e-16))
    assert collapse_order([0.8, *curve], [0.1, *(5 * r for r in curve)]) == pytest.approx(order)


@pytest.mark.parametrize("stack", ["encoder", "decoder"])
@pytest.mark.parametrize(
    ("norm", "parts", "switches", "name"),
    [
        ("post", [], {}, "transformer"),
        ("post", ["skip"], {"attention_residual": False}, "SAN+MLP"),
        ("post", ["mlp"], {"ffn": "none"}, "SAN+skip"),
        ("pre", ["skip", "mlp"], {"residual": False, "ffn": "none"}, "SAN"),
        ("pre", ["norm"], {"norm": "none"}, "transformer, no norm"),
        ("post", ["mlp", "norm"], {"ffn": "none", "norm": "none"}, "SAN+skip, no norm"),
    ],
)
def test_a_cut_is_the_model_built_without_that_part(stack, norm, parts, switches, name):
    whole, built = model(BOTH, norm=norm), model(BOTH, norm=norm, **{stack: switches})
    assert not built.load_state_dict(whole.state_dict(), strict=False).missing_keys
    src, tgt, *_ = batch(BOTH)
    before, copy = whole(src, tgt), cut(whole, stack, parts)
    assert torch.equal(copy(src, tgt), built(src, tgt))
    assert torch.equal(whole(src, tgt), before)
    assert variant(getattr(copy, stack)) == name


def test_the_lipschitz_factor_scales_the_mlps_alone():
    net, src = model(branch_scale=0.5), batch().src
    scaled = cut(net, "encoder", lipschitz=3)
    for layer in net.encoder.layers:
        layer.ffn.outer.weight *= 3
        layer.ffn.outer.bias *= 3
    torch.testing.assert_close(scaled(src, None), net(src, None))


@pytest.mark.parametrize(("count", "lengths"), [(2, [1, 4]), (99, [1, 2, 3, 4, 5, 6])])
def test_a_sample_spans_the_set(count, lengths):
    [found] = sample(examples(lengths=range(1, 7)), count, torch.device("cpu"))
    assert (found.src != 0).sum(dim=1).tolist() == lengths
