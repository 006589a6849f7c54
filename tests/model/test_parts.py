"""Each built-in part against its formula, or against another implementation."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from xformer_lab.errors import UserError
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.parts import build
from xformer_lab.model.scope import Scope

CONFIG = ModelConfig(vocab_size=8, d_model=12, d_ff=20, heads=3, d_k=4, d_v=5)
CPU = torch.device("cpu")


def part(kind, name, *args, config=CONFIG, **options):
    torch.manual_seed(0)
    spec = {"class_path": name, "init_args": options}
    made = build(kind, replace(config, **{kind: spec}), *args).double()
    for parameter in made.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return made


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_rotary_is_a_rotation_of_each_pair():
    rotary, x = part("positions", "rotary"), randn(2, 3, 5, 4)
    found = rotary.rotate(x, torch.arange(3, 8))
    for t in range(5):
        angles = [(3 + t) * 10000 ** (-2 * i / 4) for i in range(2)]
        blocks = [[[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]] for a in angles]
        matrix = torch.block_diag(*torch.tensor(blocks, dtype=torch.float64))
        torch.testing.assert_close(found[:, :, t], x[:, :, t] @ matrix.T)


@pytest.mark.parametrize("heads", [1, 4, 6, 8, 12])
def test_alibi_slopes_equal_blooms(heads):
    from transformers.models.bloom.modeling_bloom import build_alibi_tensor

    slopes = build_alibi_tensor(torch.ones(1, 2), heads, torch.float64)[:, 0, 1]
    alibi = part("positions", "alibi", config=replace(CONFIG, heads=heads))
    expected = -slopes[:, None] * torch.tensor([3, 0, 2])
    torch.testing.assert_close(alibi.bias(torch.tensor([-3, 0, 2])), expected, rtol=1e-6, atol=0)


def test_relative_buckets_equal_t5s():
    from transformers.models.t5.modeling_t5 import T5Attention

    relative, offsets = part("positions", "relative"), torch.arange(-300, 300)
    buckets = T5Attention._relative_position_bucket(offsets, True, 32, 128)
    assert torch.equal(relative.bias(offsets), relative.table[buckets].T)


SCORES = {
    "scaled_dot": lambda a, h, q, k: q @ k / 2,
    "dot": lambda a, h, q, k: q @ k,
    "additive": lambda a, h, q, k: a.w[h] @ (q + k).tanh(),
    "cosine": lambda a, h, q, k: a.log_scale[h, 0, 0].exp() * q @ k / q.norm() / k.norm(),
}


@pytest.mark.parametrize("name", SCORES)
def test_attention_follows_its_formula(name):
    attention = part("attention", name)
    q, k, v = randn(1, 3, 4, 4), randn(1, 3, 4, 4), randn(1, 3, 4, 5)
    found = attention(q, k, v, Scope(4, 4, CPU, causal=True))
    for h in range(3):
        for t in range(4):
            scores = [SCORES[name](attention, h, q[0, h, t], k[0, h, s]) for s in range(t + 1)]
            torch.testing.assert_close(
                found[0, h, t], torch.stack(scores).softmax(0) @ v[0, h, : t + 1]
            )


@pytest.mark.parametrize("length", [7, 53, 150])
@pytest.mark.parametrize("causal", [False, True])
def test_window_equals_attention_under_a_band_mask(length, causal):
    window, alibi = part("attention", "window", radius=3), part("positions", "alibi")
    q, k, v = (randn(2, 3, length, width).requires_grad_() for width in (4, 4, 5))
    at = torch.arange(length)
    real = at < torch.tensor([[length], [length if causal else length // 3]])
    offsets = at - at[:, None]
    visible = (offsets.abs() <= 3) & real[:, None, None] & ((offsets <= 0) | (not causal))
    mask = torch.where(visible, alibi.bias(offsets), -1e9)
    expected = nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)[real]
    scope = Scope(length, length, CPU, None if causal else ~real, causal, positions=alibi)
    whole = window(q, k, v, scope)
    found = whole.transpose(1, 2)[real]
    assert whole.isfinite().all()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), (q, k, v)) for y in (found, expected))
    )


def test_the_work_of_a_window_is_linear_in_length():
    def flops(length):
        x = randn(1, 3, length, 4)
        with FlopCounterMode(display=False) as counter:
            part("attention", "window")(x, x, x, Scope(length, length, CPU))
        return counter.get_total_flops()

    assert flops(1024) == 8 * flops(128) > 0


def test_recurrent_equals_a_packed_bidirectional_gru():
    mixer, x, lengths = part("mixer", "recurrent", False), randn(2, 6, 12), torch.tensor([6, 4])
    gru = nn.GRU(12, 6, batch_first=True, bidirectional=True).double()
    backwards = {f"{name}_reverse": p for name, p in mixer.backwards.state_dict().items()}
    gru.load_state_dict(mixer.forwards.state_dict() | backwards)
    packed = gru(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))[0]
    expected = mixer.output(nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)[0])
    real = torch.arange(6) < lengths[:, None]
    torch.testing.assert_close(mixer(x, Scope(6, 6, CPU, ~real))[real], expected[real])


@pytest.mark.parametrize(("causal", "padding"), [(False, (2, 2)), (True, (4, 0))])
def test_convolutional_equals_conv1d(causal, padding):
    mixer, x = part("mixer", "convolutional", causal, kernel=5), randn(2, 7, 12)
    weight = mixer.taps.weight.view(24, 12, 5)
    a, b = nn.functional.conv1d(nn.functional.pad(x.mT, padding), weight, mixer.taps.bias).chunk(
        2, 1
    )
    torch.testing.assert_close(mixer(x, Scope(7, 7, CPU, causal=causal)), (a * b.sigmoid()).mT)


@pytest.mark.parametrize(
    ("name", "hidden"),
    [
        ("relu", lambda f, x: f.inner(x).clamp(min=0)),
        ("gelu", lambda f, x: f.inner(x) * (1 + (f.inner(x) / 2**0.5).erf()) / 2),
        ("swiglu", lambda f, x: f.gate(x) / (1 + (-f.gate(x)).exp()) * f.inner(x)),
    ],
)
def test_ffn_follows_its_formula(name, hidden):
    ffn, x = part("ffn", name), randn(2, 3, 12)
    torch.testing.assert_close(ffn(x), ffn.outer(hidden(ffn, x)))


def test_rms_norm_follows_its_formula():
    norm, x = part("normalizer", "rms"), randn(2, 3, 12)
    expected = x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * norm.weight
    torch.testing.assert_close(norm(x), expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("swigloo", {}, "Did you mean swiglu"),
        ("relu", {"width": 3}, "unexpected keyword argument 'width'"),
        ("nowhere.Part", {}, "cannot import nowhere.Part"),
        ("torch.nn.Identity", {}, "no subclass of .*FeedForward"),
        ("os.system", {}, "Python's own"),
    ],
)
def test_only_parts_are_ever_called(name, options, message):
    with pytest.raises(UserError, match=message):
        part("ffn", name, **options)
