import csv
import json
import shutil
from argparse import Namespace

import numpy as np
import pytest
import torch
import transformers

from tests.support import refusal
from xformer_lab.analysis import bert
from xformer_lab.analysis.rank import layer_states
from xformer_lab.cli.analyses.rank import _published
from xformer_lab.cli.main import main

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Named so that the published curves are drawn."""
    folder = tmp_path_factory.mktemp("hub") / "bert-base-cased"
    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "num_attention_heads": 3, "intermediate_size": 40}
    config = transformers.BertConfig(
        vocab_size=len(WORDS), num_hidden_layers=3, max_position_embeddings=10, **sizes
    )
    theirs = transformers.BertModel(config)
    for parameter in theirs.parameters():  # the key's bias too
        parameter.data += 0.2 * torch.randn_like(parameter)
    theirs.save_pretrained(folder)
    transformers.BertTokenizer(vocab={w: i for i, w in enumerate(WORDS)}).save_pretrained(folder)
    (folder / "text").write_text("a b c d e\n\nf g h a b c\n")
    return folder


def test_our_layers_give_transformers_hidden_states(saved):
    ours, tokenizer = bert.load(str(saved))
    batch = bert.passages(ours, tokenizer, ["a b c d e", "f g h [PAD] c"], 9).batch(np.arange(2))
    assert batch.src.tolist() == [[2, *range(5, 13), 3], [2, 1, 1, 1, 7, 3, 0, 0, 0, 0]]
    real, theirs = batch.src != 0, transformers.BertModel.from_pretrained(saved).eval()
    expected = theirs(batch.src, attention_mask=real, output_hidden_states=True).hidden_states
    for mine, reference in zip(layer_states(ours, batch)["encoder"], expected, strict=True):
        assert (mine - reference)[real].abs().max() < 1e-4


def test_rank_of_bert_trained_and_untrained(saved, tmp_path):
    argv = f"analyze rank --pretrained {saved} --text {saved}/text --out {tmp_path} --cut skip+mlp"
    main(argv.split())
    main([*argv.split(), "--untrained"])
    trained, untrained = (
        list(csv.DictReader((tmp_path / f"{stem}.csv").read_text().splitlines()))
        for stem in ("rank", "rank-untrained")
    )
    assert [(r["variant"], r["layer"], r["sentences"]) for r in trained] == [
        ("SAN", str(layer), "2") for layer in range(4)
    ]
    assert float(untrained[2]["residual"]) < float(trained[2]["residual"]) / 100


def test_the_published_curves_go_with_their_own_model_alone():
    rows = _published(Namespace(pretrained="google-bert/bert-base-cased", untrained=True))
    assert len(rows) == 4 * 13 and {row["weights"] for row in rows} == {"init"}
    assert not _published(Namespace(pretrained="google-bert/bert-base-uncased", untrained=False))


@pytest.mark.parametrize(
    ("change", "text", "why"),
    [
        ({"model_type": "roberta"}, b"a", "no BERT encoder"),
        ({"num_hidden_layers": 4}, b"a", "weights are missing"),
        ({"intermediate_size": 8}, b"a", "Cannot use"),
        ({}, b" \n", "no text"),
        ({}, b"a \xff\n", "not UTF-8"),
    ],
)
def test_what_is_no_bert_or_no_text_is_refused(saved, tmp_path, capsys, change, text, why):
    folder = shutil.copytree(saved, tmp_path / "model")
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    (folder / "text").write_bytes(text)
    options = "--pretrained", folder, "--text", folder / "text", "--out", tmp_path
    assert why in refusal(capsys, "analyze", "rank", *options)
