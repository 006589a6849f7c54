import itertools
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from xformer_lab.errors import UserError
from xformer_lab.model.basics import Dropout
from xformer_lab.model.config import DROPOUTS, ModelConfig
from xformer_lab.model.cost import cost, matching_d_ff
from xformer_lab.model.parts import built_in
from xformer_lab.model.scope import Cache
from xformer_lab.model.transformer import Transformer
from xformer_lab.symbols import PAD

SMALL = ModelConfig(vocab_size=40, layers=2, d_model=16, d_ff=24, heads=4, dropout=0.0)


def build(seed=0, **changes):
    torch.manual_seed(seed)
    return Transformer(replace(SMALL, **changes)).double()


def inputs(src_length=7, tgt_length=6):
    generator = torch.Generator().manual_seed(1)
    src = torch.randint(4, 40, (3, src_length), generator=generator)
    src[0, 3:] = src[1, -1:] = PAD
    return src, torch.randint(4, 40, (3, tgt_length), generator=generator)


def stock_twin(model):
    """torch.nn.Transformer with our weights, and its parameters beside the ones they copy."""
    pre = model.config.norm == "pre"
    stock = nn.Transformer(16, 4, 2, 2, 24, 0.0, batch_first=True, norm_first=pre).double()
    pairs = []

    def copy(theirs, ours):
        pairs.extend([(theirs.weight, [ours.weight]), (theirs.bias, [ours.bias])])

    def copy_attention(theirs, ours):
        projections = [ours.query, ours.key, ours.value]
        pairs.append((theirs.in_proj_weight, [p.weight for p in projections]))
        # Their key bias gets a random value, to show that it makes no difference.
        pairs.append((theirs.in_proj_bias, [ours.query.bias, None, ours.value.bias]))
        copy(theirs.out_proj, ours.output)

    for theirs, ours in ((stock.encoder, model.encoder), (stock.decoder, model.decoder)):
        if pre:
            copy(theirs.norm, ours.final_norm)
        else:
            theirs.norm = None
        for their, our in zip(theirs.layers, ours.layers, strict=True):
            copy_attention(their.self_attn, our.mixer.heads)
            if our.cross is not None:
                copy_attention(their.multihead_attn, our.cross.heads)
            copy(their.linear1, our.ffn.inner)
            copy(their.linear2, our.ffn.outer)
            sublayers = [m for name, m in our.named_children() if name.startswith("around")]
            for n, sublayer in enumerate(sublayers, 1):
                copy(getattr(their, f"norm{n}"), sublayer.norm_before or sublayer.norm_after)
    for theirs, ours in pairs:
        theirs.data = torch.cat([torch.randn(16).double() if p is None else p.data for p in ours])
    return stock, pairs


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("norm", ["post", "pre"])
@pytest.mark.parametrize("lengths", [(7, 6), (270, 260)], ids=["plain products", "fused kernel"])
def test_outputs_and_gradients_equal_torch_transformer(norm, lengths):
    model, (src, tgt) = build(norm=norm), inputs(*lengths)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    stock, pairs = stock_twin(model)
    table = model.output.detach().clone().requires_grad_()

    def embed(ids):
        at, i = torch.arange(ids.size(1)).double()[:, None], torch.arange(16).double()
        angle = at / 10000 ** (2 * (i // 2) / 16)
        return table[ids] * 4 + torch.where(i % 2 == 0, angle.sin(), angle.cos())

    expected = (
        stock(
            embed(src),
            embed(tgt),
            tgt_mask=torch.ones(tgt.size(1), tgt.size(1), dtype=torch.bool).triu(1),
            src_key_padding_mask=src == PAD,
            memory_key_padding_mask=src == PAD,
        )
        @ table.T
    )
    found = model.logits(model(src, tgt))
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)

    direction = torch.randn_like(found)
    found.backward(direction)
    expected.backward(direction)
    pairs.append((table, [model.output]))
    assert {p for _, ours in pairs for p in ours} - {None} == set(model.parameters())
    for theirs, ours in pairs:
        gradient = torch.cat([torch.zeros(16).double() if p is None else p.grad for p in ours])
        torch.testing.assert_close(gradient, theirs.grad, rtol=1e-8, atol=1e-8)


@st.composite
def switches(draw):
    def one_of(values):
        return draw(st.sampled_from(list(values)))

    mixer = one_of(["attention", *built_in("mixer")])
    outside = ["sinusoidal", "learned", "none"]
    return {
        "layers": one_of([1, 2]),
        "d_model": one_of([9, 16]),
        "heads": one_of([1, 3]),
        "d_k": one_of([2, 6]),
        "d_v": one_of([1, 5]),
        "mixer": mixer,
        "positions": one_of(built_in("positions") if mixer == "attention" else outside),
        "residual": draw(st.booleans()),
        "ffn_residual": one_of([None, True, False]),
        "norm": one_of(["post", "pre", "none"]),
        "tie_embeddings": draw(st.booleans()),
        "decoder": one_of([{}, {"layers": 1, "heads": 2}, {"ffn": "none", "norm": "pre"}]),
    } | {kind: one_of(built_in(kind)) for kind in ("ffn", "attention", "normalizer")}


@given(switches())
@settings(max_examples=120)
def test_any_combination_is_sound(changes):
    model, (src, tgt) = build(**changes), inputs()
    whole = model(src, tgt)
    exact = {"rtol": 1e-9, "atol": 1e-11}

    later = torch.cat([tgt[:, :3], tgt[:, 3:].flip(0)], dim=1)
    torch.testing.assert_close(model(src, later)[:, :3], whole[:, :3], **exact)
    torch.testing.assert_close(model(src[:1, :3], tgt[:1]), whole[:1], **exact)

    source, cache = model.encode(src), Cache()
    steps = [model.decode(token, source, cache) for token in tgt.split(1, dim=1)]
    torch.testing.assert_close(torch.cat(steps, dim=1), whole, **exact)

    logits = model.logits(whole)
    logits.backward(torch.randn_like(logits))
    assert [n for n, p in model.named_parameters() if p.grad is None or not p.grad.any()] == []


CHANGES = [
    *({key: 3} for key in ("layers", "d_k", "d_v", "d_ff")),
    {"heads": 2},
    *({"norm": norm} for norm in ("pre", "none")),
    *({key: False} for key in ("residual", "attention_residual", "ffn_residual")),
    *({key: False} for key in ("tie_embeddings", "scale_embeddings")),
    *({key: 0.3} for key in DROPOUTS),
    {"branch_scale": 0.5},
    *({stack: {"residual": False}} for stack in ("encoder", "decoder")),
    *(
        {kind: name}
        for kind in ("positions", "ffn", "attention", "mixer", "normalizer")
        for name in built_in(kind)
        if name != getattr(SMALL, kind)
    ),
]


def test_each_switch_gives_an_output_of_its_own():
    changed = [{}, {"output_gain": 1.0}, *CHANGES]
    outputs = {str(changes): build(**changes)(*inputs()) for changes in changed}
    for (one, x), (other, y) in itertools.combinations(outputs.items(), 2):
        assert (x - y).abs().max() > 1e-3, (one, other)


@pytest.mark.parametrize("changes", CHANGES, ids=str)
def test_shared_parameters_start_alike(changes):
    base, variant = build().state_dict(), build(**changes).state_dict()
    shared = [n for n in base if n in variant and base[n].shape == variant[n].shape]
    assert len(shared) > 10
    assert [n for n in shared if not torch.equal(base[n], variant[n])] == []


def test_no_two_matrices_or_seeds_start_alike():
    matrices = [p for seed in (0, 1) for p in build(seed).parameters() if p.dim() == 2]
    assert len({float(p.detach()[0, 0]) for p in matrices}) == len(matrices)


def test_what_is_off_is_not_built():
    names = " ".join(dict(build(norm="none", ffn="none", positions="none").named_parameters()))
    assert "norm" not in names and "ffn" not in names and "positions" not in names
    alone = dict(build(architecture="decoder").named_parameters())
    assert not any("encoder" in name or "cross" in name for name in alone)


def test_a_stack_setting_leaves_the_other_stack_alone():
    src = inputs()[0]
    base = build().encode(src).states
    assert torch.equal(build(decoder={"residual": False}).encode(src).states, base)
    assert not torch.equal(build(encoder={"residual": False}).encode(src).states, base)


def test_a_learned_table_refuses_a_longer_sentence():
    model = build(positions={"class_path": "learned", "init_args": {"length": 6}})
    with pytest.raises(UserError, match=r"7 tokens.*6 rows"):
        model(*inputs())


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    torch.manual_seed(0)
    first, second = (Dropout(p)(torch.ones(1001, 501)) for _ in range(2))
    assert (first == 0).float().mean() == pytest.approx(p, abs=0.002)
    assert first.mean() == pytest.approx(1, abs=0.005)
    for one, other in ((first, second), (first[:, 1:], first[:, :-1])):
        assert ((one == 0) & (other == 0)).float().mean() == pytest.approx(p * p, abs=0.002)
    assert Dropout(p).eval()(first) is first


def test_token_dropout_blanks_its_share_of_whole_tokens_and_keeps_their_positions():
    model, seen = build(encoder={"token_dropout": 0.25}), []
    for stack in (model.encoder, model.decoder):
        stack.layers[0].register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    tokens = torch.randint(4, 40, (200, 20))
    model(tokens, tokens)
    model.eval()(tokens, tokens)
    source, target, whole_source, whole_target = seen
    assert torch.equal(target, whole_target)
    blank = (source != whole_source).any(dim=-1)
    assert blank.double().mean() == pytest.approx(0.25, abs=0.02)
    assert torch.allclose(source[blank], (whole_source - model.embed(tokens, "encoder"))[blank])


def test_flops_equal_the_count_by_hand():
    d, ff, s, t = 16, 24, 7, 5
    encoder = s * (4 * d * d + 2 * d * ff) + 2 * s * s * d
    decoder = t * (6 * d * d + 2 * d * ff) + 2 * s * d * d + 2 * t * t * d + 2 * t * s * d
    multiplications = 2 * (encoder + decoder) + t * d * 40
    assert cost(SMALL, s, t).flops_per_token == pytest.approx(3 * 2 * multiplications / t)


@pytest.mark.parametrize(
    "changes", [{"ffn": "swiglu"}, {"d_k": 2}, {"mixer": "recurrent"}], ids=str
)
def test_no_other_d_ff_matches_the_baseline_better(changes):
    def gap(d_ff):
        size = sum(p.numel() for p in build(**changes, d_ff=d_ff).parameters())
        return abs(size - sum(p.numel() for p in build().parameters()))

    d_ff = matching_d_ff(replace(SMALL, **changes), SMALL)
    assert d_ff != SMALL.d_ff
    assert gap(d_ff) <= min(gap(d_ff - 1), gap(d_ff + 1))


def test_inference_gives_what_training_computes():
    """Without gradients, large products in fp32 take another route."""
    model, (src, tgt) = build().float(), inputs(20, 18)
    with torch.no_grad():
        found = model.logits(model(src, tgt))
    torch.testing.assert_close(found, model.logits(model(src, tgt)), rtol=1e-4, atol=1e-5)
