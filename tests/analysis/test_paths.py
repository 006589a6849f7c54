import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn.functional import layer_norm

from tests.analysis.models import batch, model
from xformer_lab.analysis.attention import Site, maps
from xformer_lab.analysis.effectiveness import accuracy, commonest_label, draw_path, follow
from xformer_lab.analysis.paths import (
    REST,
    contributions,
    counts,
    decompose,
    each_path,
    embedded,
    total,
)
from xformer_lab.errors import UserError

PURE = {"ffn": "none", "norm": "none"}
PARTS = "tests.analysis.models"


def length(path):
    return sum(head is not None for head in path)


@pytest.mark.parametrize("residual", [True, False])
@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("encoder", PURE),
        ("encoder", {"ffn": "none"}),
        ("encoder", {"norm": "pre", "normalizer": "rms", "ffn": "swiglu", "branch_scale": 0.7}),
        ("encoder", {"d_k": 6, "d_v": 3, "heads": 3, "positions": "rotary"}),
        ("encoder", {"ffn_residual": False, "positions": "relative", "attention": "additive"}),
        ("encoder", {"attention": f"{PARTS}.Kernel", "norm": "pre"}),
        ("decoder", {"positions": "alibi", "attention": "window"}),
        ("encoder-decoder", {"encoder": {"layers": 2, "heads": 4}}),
    ],
)
def test_the_paths_sum_to_the_output(architecture, settings, residual):
    net, given = model(architecture, residual=residual, **settings), batch(architecture)
    output = net(given.src, given.tgt if given.src is None else None)
    real = given.tgt != 0 if given.src is None else given.src != 0
    for terms in (decompose(net, given, each_path), decompose(net, given)):
        assert (total(terms) - output)[real].abs().max() < 1e-10


def test_a_term_is_the_product_of_its_attention_matrices_and_value_maps():
    net, given = model(**PURE, d_v=5), batch()
    p, terms = maps(net, given), decompose(net, given, each_path)
    first, _, third = (layer.mixer.heads for layer in net.encoder.layers)
    p_path = p[Site("encoder", 3)][:, 0] @ p[Site("encoder", 1)][:, 1]
    w_path = first.value.weight[5:].T @ first.output.weight[:, 5:].T
    w_path = w_path @ third.value.weight[:5].T @ third.output.weight[:, :5].T
    torch.testing.assert_close(terms[1, None, 0], p_path @ embedded(net, given)[0] @ w_path)
    # The bias is the same for every token.
    torch.testing.assert_close(terms[REST], terms[REST][:1, :1].expand_as(terms[REST]))


@pytest.mark.parametrize(("layers", "heads"), [(1, 4), (3, 1), (6, 2)])
def test_there_are_l_choose_l_times_h_to_the_l_paths(layers, heads):
    net = model(layers=layers, heads=heads, **PURE)
    found = Counter(length(p) for p in decompose(net, batch(), each_path) if p != REST)
    expected = {n: math.comb(layers, n) * heads**n for n in range(layers + 1)}
    assert found == expected == counts(net.encoder)


def test_without_skips_every_path_has_full_length():
    net = model(residual=False, **PURE)
    found = Counter(length(p) for p in decompose(net, batch(), each_path) if p != REST)
    assert found == {3: 8} == counts(net.encoder)


def test_contributions_are_those_of_the_paths_of_each_length():
    net, given = model(), batch()
    real, found = given.src != 0, contributions(net, [given, given])
    terms, output = decompose(net, given, each_path), net(given.src, None)[real]
    twos = sum(x for path, x in terms.items() if path != REST and length(path) == 2)[real]
    assert found.norm[2] == pytest.approx(float(twos.norm() / output.norm()))
    assert found.share[2] == pytest.approx(float((twos * output).sum() / output.norm() ** 2))
    assert sum(found.share.values()) == pytest.approx(1) and found.error < 1e-10


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"mixer": "recurrent"}, "mixer is Recurrent"),
        ({"mixer": f"{PARTS}.Gated"}, "mixer is Gated"),
        ({"normalizer": f"{PARTS}.Tanh"}, "has Tanh"),
        ({"attention": f"{PARTS}.Squashed"}, "not linear"),
    ],
)
def test_a_model_with_no_paths_is_refused(settings, why):
    with pytest.raises(UserError, match=why):
        decompose(model(**settings), batch())


def test_a_followed_path_is_one_head_and_a_plain_norm():
    net, given = model(d_k=4, d_v=5), batch(lengths=(6,))
    x, scope = embedded(net, given)
    heads = net.encoder.layers[1].mixer.heads
    q, k, v = heads.query(x)[..., 4:], heads.key(x)[..., 4:], heads.value(x)[..., 5:]
    y = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    expected = layer_norm(y @ heads.output.weight[:, 5:].T + heads.output.bias, [16])
    torch.testing.assert_close(follow(net.encoder, (None, 1, None), x, scope), expected)


def test_every_path_of_a_length_is_drawn_about_as_often():
    stack, random = model().encoder, np.random.default_rng(0)
    drawn = Counter(draw_path(stack, 2, random) for _ in range(1200))
    assert len(drawn) == 12 and set(map(length, drawn)) == {2}
    assert min(drawn.values()) > 70


def test_accuracy_scores_the_sum_of_the_paths():
    net, given, paths = model(), batch(), [(0, None, None), (None, None, 1)]
    states = sum(follow(net.encoder, path, *embedded(net, given)) for path in paths)
    labels = net.logits(layer_norm(states, [16]))[given.src != 0].argmax(dim=1)
    labels[:3] += 1
    given = given._replace(labels=labels)
    assert accuracy(net, [given], paths) == 12 / 15
    assert accuracy(net, [given]) < 12 / 15
    assert commonest_label([given._replace(labels=torch.tensor([1, 5, 5, 2]))]) == 0.5
