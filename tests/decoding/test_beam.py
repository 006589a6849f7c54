import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from xformer_lab.decoding.beam import beam_search, top_k
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.transformer import Transformer
from xformer_lab.symbols import BOS, EOS, PAD, UNK

SRC = torch.tensor([[4, 5, 4, EOS], [5, EOS, PAD, PAD], [5, 5, EOS, PAD]])


def model(seed, vocab_size=6, **changes):
    torch.manual_seed(seed)
    config = ModelConfig(vocab_size, layers=1, d_model=16, d_ff=16, heads=2, **changes)
    made = Transformer(config).eval().requires_grad_(False)
    for parameter in made.parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    return made


def log_probs(model, src, prefix):
    return model.logits(model(src[None], torch.tensor([[BOS, *prefix]])))[0].log_softmax(-1)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 3.0])
def test_a_wide_beam_equals_exhaustive_search(alpha):
    lengths = set()
    for seed in range(6):
        made = model(seed, tie_embeddings=False)
        found = beam_search(made, SRC, DecodeConfig(beam=400, alpha=alpha, extra_length=1))
        for row, output in zip(SRC, found, strict=True):
            src = row[row != PAD]

            def score(words, made=made, src=src):
                total = log_probs(made, src, words)[range(len(words) + 1), [*words, EOS]].sum()
                return total / ((5 + len(words) + 1) / 6) ** alpha

            every = (
                w for n in range(len(src) + 1) for w in itertools.product([UNK, 4, 5], repeat=n)
            )
            assert output == list(max(every, key=score))
            lengths.add(len(output))
    assert len(lengths) > 1


def uncached_search(model, src, config):
    """One sentence, no cache, no early stop."""
    limit, open_, ended = len(src) + config.extra_length, [(0.0, [])], []
    for length in range(1, limit + 1):
        grown = [
            (score + float(p), [*words, word])
            for score, words in open_
            for word, p in enumerate(log_probs(model, src, words)[-1])
            if word not in (PAD, BOS) and (length < limit or word == EOS)
        ]
        best = sorted(grown, reverse=True)[: config.beam]
        penalty = ((5 + length) / 6) ** config.alpha
        ended += [(score / penalty, words[:-1]) for score, words in best if words[-1] == EOS]
        open_ = [(score, words) for score, words in best if words[-1] != EOS]
    return max(ended)[1]


@pytest.mark.parametrize("beam", [1, 2, 4])
@pytest.mark.parametrize("mixer", ["attention", "recurrent", "convolutional"])
def test_batched_cached_search_equals_a_plain_one(beam, mixer):
    config = DecodeConfig(beam=beam, alpha=1.5, extra_length=5)
    for seed in range(4):
        made = model(seed, 9, mixer=mixer, tie_embeddings=False)
        expected = [uncached_search(made, row[row != PAD], config) for row in SRC]
        assert beam_search(made, SRC, config) == expected


def test_an_empty_source_gives_an_empty_output():
    src = torch.tensor([[EOS, PAD], [4, EOS]])
    empty, other = beam_search(model(0, 50), src, DecodeConfig(beam=1))
    assert empty == [] != other


def test_output_stays_within_a_learned_table():
    made = model(0, 50, positions={"class_path": "learned", "init_args": {"length": 5}})
    assert max(map(len, beam_search(made, SRC, DecodeConfig(beam=1)))) == 4


def test_a_broken_model_ends_the_search():
    made = model(0)
    made.output.fill_(torch.nan)
    assert beam_search(made, SRC, DecodeConfig()) == [[], [], []]


@given(st.integers(1, 3000), st.integers(1, 6), st.integers(0, 99))
def test_top_k_equals_torchs(columns, k, seed):
    scores = torch.randn(5, columns, generator=torch.Generator().manual_seed(seed))
    values, at = top_k(scores, k)
    assert torch.equal(values, scores.topk(min(k, columns)).values)
    assert torch.equal(scores.gather(1, at), values)
