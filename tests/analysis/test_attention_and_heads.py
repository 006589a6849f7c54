from copy import deepcopy

import numpy as np
import pytest
import torch
from scipy import stats

from tests.analysis.models import batch, examples, model
from xformer_lab.analysis.attention import Site, maps, sites
from xformer_lab.analysis.heads import importance
from xformer_lab.analysis.rank import layer_states
from xformer_lab.errors import UserError

BOTH = "encoder-decoder"
PARTS = "tests.analysis.models"


def torchs_weights(heads, x, keys, **masks):
    theirs = torch.nn.MultiheadAttention(16, 2, batch_first=True, dtype=torch.float64)
    parts = heads.query, heads.key, heads.value
    theirs.in_proj_weight.data = torch.cat([part.weight for part in parts])
    theirs.in_proj_bias.data[:16] = heads.query.bias
    return theirs(x, keys, keys, average_attn_weights=False, **masks)[1]


def test_all_three_kinds_of_map_are_torchs():
    net, given = model(BOTH), batch(BOTH, (10, 3, 5))  # more keys than a head has value channels
    states, found, where = layer_states(net, given), maps(net, given), sites(net)
    assert set(found) == {(kind, n) for kind in ("encoder", "decoder", "cross") for n in (1, 2, 3)}
    x, y, padding = states["encoder"][1], states["decoder"][1], {"key_padding_mask": given.src == 0}
    future = {"attn_mask": torch.ones(11, 11, dtype=torch.bool).triu(1)}
    queries = []
    net.decoder.layers[1].cross.register_forward_pre_hook(lambda _, args: queries.extend(args))
    net(given.src, given.tgt)
    for kind, query, keys, masks in [
        ("encoder", x, x, padding),
        ("decoder", y, y, future),
        ("cross", queries[0], states["encoder"][-1], padding),
    ]:
        site = Site(kind, 2)
        torch.testing.assert_close(found[site], torchs_weights(where[site], query, keys, **masks))


@pytest.mark.parametrize("length", [12, 130])  # the blocked and the fused path too
def test_a_window_shows_as_a_band(length):
    window = {"class_path": "window", "init_args": {"radius": 2}}
    found = maps(model(attention=window, layers=1), batch(lengths=(length,)))[Site("encoder", 1)]
    near = (torch.arange(length)[:, None] - torch.arange(length)).abs() <= 2
    assert torch.equal(found[0, 0] > 0, near)


@pytest.mark.parametrize("part", [{"attention": f"{PARTS}.Kernel"}, {"mixer": f"{PARTS}.Gated"}])
def test_plug_ins_have_maps(part):
    found = maps(model("decoder", d_k=3, d_v=5, **part), batch("decoder"))[Site("decoder", 3)]
    torch.testing.assert_close(found.tril().sum(dim=-1), torch.ones(3, 2, 8, dtype=torch.float64))


def test_a_recurrent_model_has_only_its_cross_attention():
    assert {site.kind for site in sites(model(BOTH, mixer="recurrent"))} == {"cross"}
    with pytest.raises(UserError, match="no attention heads"):
        sites(model("decoder", mixer="recurrent"))


def sentence_losses(net, given):
    found = []
    for row in range(len(given)):
        one = given.batch(np.array([row]))
        logits = net.logits(net(one.src, one.tgt))[0]
        found.append(float(torch.nn.functional.cross_entropy(logits, one.labels, reduction="sum")))
    return np.array(found)


@pytest.mark.parametrize("architecture", ["encoder", "decoder", BOTH])
def test_masking_a_head_is_zeroing_its_columns_of_the_output_matrix(architecture):
    net, given = model(architecture, layers=2, d_k=3, d_v=5), examples(architecture)
    whole, changes = importance(net, [given.batch(np.array(rows)) for rows in ([0, 1], [2])])
    before, tokens = sentence_losses(net, given), given.lengths[1].sum()
    assert whole == pytest.approx(before.sum() / tokens)
    assert len(changes) == (12 if architecture == BOTH else 4)
    for site, head, loss, _ in changes:
        without = deepcopy(net)
        sites(without)[site].output.weight[:, 5 * (head - 1) : 5 * head] = 0
        assert loss == pytest.approx((sentence_losses(without, given) - before).sum() / tokens)


def test_for_equal_lengths_the_error_is_the_standard_error_of_the_mean():
    net, given = model(layers=1), examples(lengths=(4,) * 6)
    first = importance(net, [given.batch(np.arange(6))])[1][0]
    before = sentence_losses(net, given)
    net.encoder.layers[0].mixer.heads.output.weight[:, :8] = 0
    assert first.error == pytest.approx(stats.sem((sentence_losses(net, given) - before) / 4))
