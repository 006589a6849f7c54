import re
from itertools import chain, islice

import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

from xformer_lab.data.grammar import generate
from xformer_lab.data.tokenizer import DEFAULT_VOCAB_SIZE, Tokenizer, train_tokenizer
from xformer_lab.errors import UserError
from xformer_lab.symbols import BOS, EOS, PAD, UNK

TEXT = list(chain.from_iterable(islice(generate("val"), 200)))


@pytest.fixture(scope="module")
def tokenizer():
    return train_tokenizer(TEXT, None)


def test_the_reserved_ids_are_the_packages(tokenizer):
    assert tokenizer.pieces([PAD, UNK, BOS, EOS]) == ["<pad>", "<unk>", "<s>", "</s>"]
    assert tokenizer.decode([[BOS, EOS, PAD], []]) == ["", ""]
    assert tokenizer.encode([]) == tokenizer.decode([]) == []


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="▁")))
def test_any_text_comes_back_but_for_its_white_space(tokenizer, text):
    texts = [text, "12 m² ﬁ ½ e\u0301 Ａ 猫 <unk> </s> <0x41>"]
    ids = tokenizer.encode(texts)
    assert tokenizer.decode(ids) == [" ".join(text.split()) for text in texts]
    assert not {PAD, UNK, BOS, EOS} & set(chain(*ids))


def test_no_piece_decodes_to_a_line_break(tokenizer):
    word = tokenizer.encode(["Hund"])[0]
    lines = tokenizer.decode([[*word, piece, *word] for piece in range(tokenizer.size)])
    assert {len(line.splitlines()) for line in lines} == {1}


def test_word_counts_give_the_vocabulary_that_sentences_give(tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT),
        model_prefix=str(tmp_path / "stock"),
        model_type="bpe",
        vocab_size=300,
        character_coverage=1.0,
        pad_id=3,
        minloglevel=2,
    )
    stock = Tokenizer((tmp_path / "stock.model").read_bytes())
    assert train_tokenizer(TEXT, 300).pieces(range(4, 300)) == stock.pieces(range(4, 300))


def test_the_model_depends_on_the_text_and_size_alone(tokenizer):
    assert train_tokenizer(reversed(TEXT), None).model == tokenizer.model
    assert Tokenizer(tokenizer.model).fingerprint == tokenizer.fingerprint
    assert train_tokenizer(TEXT, 200).fingerprint != tokenizer.fingerprint


@pytest.mark.parametrize("size", [100, 500, 999, 1000])
def test_a_size_is_met_exactly(size):
    tokenizer = train_tokenizer(TEXT, size)
    assert tokenizer.size == size
    assert tokenizer.decode(tokenizer.encode(TEXT)) == TEXT


@pytest.mark.parametrize(
    ("size", "limit", "beyond"),
    [(0, "smallest", -1), (20, "smallest", -1), (37_000, "largest", 1), (10**12, "largest", 1)],
)
def test_an_impossible_size_is_refused_with_the_true_limit(size, limit, beyond):
    with pytest.raises(UserError, match=f"data.vocab_size {size} .* {limit}") as error:
        train_tokenizer(TEXT, size)
    named = int(re.search(r"possible is (\d+)", str(error.value))[1])
    assert train_tokenizer(TEXT, named).size == named
    with pytest.raises(UserError):
        train_tokenizer(TEXT, named + beyond)


def test_a_size_between_the_pieces_and_the_bytes_names_both_neighbours():
    with pytest.raises(UserError, match="nearest sizes") as error:
        train_tokenizer(["a cat"], 100)
    sizes = [int(size) for size in re.findall(r"\d+", str(error.value))[1:]]
    assert [train_tokenizer(["a cat"], size).size for size in sizes] == sizes
    assert sizes[0] < 100 < sizes[1]


def test_a_script_without_spaces_fills_the_default_size_and_comes_back():
    text = ["".join(chr(0x4E00 + (i * j + j**3) % 2999) for j in range(20)) for i in range(1500)]
    tokenizer = train_tokenizer(text, None)
    assert tokenizer.size == DEFAULT_VOCAB_SIZE
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_odd_training_text_is_learnt_from():
    text = ["a\0b \x1b[0m ▁ <unk> </s> \u2585", "x" * 100_000, "a cat"]
    tokenizer = train_tokenizer(text, None)
    assert tokenizer.decode(tokenizer.encode(text[1:])) == text[1:]
    assert train_tokenizer(["猫" * 2000], 6).pieces([4, 5]) == ["猫", "▁"]


@pytest.mark.parametrize("keep", [0, 100])
def test_a_truncated_model_is_refused(tokenizer, keep):
    with pytest.raises(UserError, match="tokenizer's file"):
        Tokenizer(tokenizer.model[:keep])
