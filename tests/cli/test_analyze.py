import csv
import math
import shutil

import pytest
from PIL import Image

from tests.support import fit, refusal, write_corpus
from xformer_lab.cli.main import main
from xformer_lab.training.translator import Translator

RUNS = {
    "translation": "model.d_k=6 model.d_v=3 model.decoder.heads=3 model.decoder.layers=2 "
    "model.encoder.norm=pre decode.average=2 checkpoint.every=2",
    "language_model": "data.task=language_model model.attention=tests.analysis.models.Kernel",
    "convex_hull": "data.task=convex_hull data.examples=40 model.ffn=none model.layers=2",
    "recurrent": "data.task=sorting model.mixer=recurrent",
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("analyzed")
    return {name: fit(root / name, settings) for name, settings in RUNS.items()}


def analyze(*argv):
    main(["analyze", *map(str, argv)])


def read(folder, stem):
    """The rows of an analysis, whose figure must be there too."""
    assert Image.open(folder / f"{stem}.png").convert("L").getextrema()[0] < 50
    with (folder / f"{stem}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def distinct(rows, *names):
    return list(dict.fromkeys(" ".join(row[name] for name in names) for row in rows))


def test_rank_has_a_curve_for_each_stack_and_cut(runs):
    run = runs["translation"]
    analyze("rank", run.path)
    rows = read(run.analysis, "rank")
    names = ["transformer", "SAN+skip", "SAN+MLP", "SAN", "transformer, no norm", "SAN, no norm"]
    expected = [f"{stack} {name}" for stack in ("encoder", "decoder") for name in names]
    assert distinct(rows, "stack", "variant") == expected
    assert len(rows) == 6 * 2 + 6 * 3


def test_rank_cuts_only_what_is_there(runs):
    analyze("rank", runs["convex_hull"].path, "--cut", "none", "mlp", "skip", "mlp+skip")
    rows = read(runs["convex_hull"].analysis, "rank")
    assert distinct(rows, "variant", "cut") == ["SAN+skip none", "SAN skip"]


def test_a_larger_lipschitz_constant_slows_an_untrained_collapse(tmp_path):
    config = "--config", "sorting", "--model.ffn", "relu", "--model.layers=3"
    analyze("rank", *config, "--cut", "skip+norm", "--lipschitz", 1, 30, "--out", tmp_path)
    small, large = (r for r in read(tmp_path, "rank-lipschitz") if r["layer"] == "3")
    assert float(small["residual"]) * 100 < float(large["residual"])


def test_rank_survives_a_network_that_overflows(tmp_path):
    config = "--config", "sorting", "--model.branch_scale", "1e200", "--model.norm", "none"
    analyze("rank", *config, "--cut", "none", "--out", tmp_path)
    first, *_, last = read(tmp_path, "rank")
    assert float(first["residual"]) > 0.1 and math.isnan(float(last["effective_rank"]))


@pytest.mark.parametrize("name", ["translation", "language_model"])
def test_heads_starts_from_the_runs_own_validation_loss(runs, name):
    analyze("heads", runs[name].path)
    rows = read(runs[name].analysis, "heads")
    assert len(rows) == {"translation": 2 + 2 * 2 * 3, "language_model": 2}[name]
    ppl = runs[name].result().metrics["val/ppl"]
    assert float(rows[0]["whole_loss"]) == pytest.approx(math.log(ppl), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "paths"), [("convex_hull", "1 4 4"), ("translation", "1 2"), ("language_model", "1 2")]
)
def test_paths(runs, name, paths):
    analyze("paths", runs[name].path, "--sentences", 1000, "--paths", 2, "--repeats", 2)
    rows = read(runs[name].analysis, "paths")
    assert [row["paths"] for row in rows] == [*paths.split(), ""]
    assert sum(float(row["share"]) for row in rows) == pytest.approx(1, abs=1e-10)
    if accuracy := runs[name].result().metrics.get("val/accuracy"):
        assert float(rows[0]["whole_accuracy"]) == accuracy


def test_attention_has_three_kinds_with_the_tokens(runs, tmp_path):
    text = "--text", "The cat", "--target", "Die Katze"
    analyze("attention", runs["translation"].path, *text, "--out", tmp_path)
    for kind, heads, queries, keys in [
        ("encoder", 2, "▁The▁cat</s>", "▁The▁cat</s>"),
        ("decoder", 6, "<s>▁Die▁Katze", "<s>▁Die▁Katze"),
        ("cross", 6, "▁Die▁Katze</s>", "▁The▁cat</s>"),
    ]:
        rows = read(tmp_path, f"attention-{kind}")
        assert len(distinct(rows, "layer", "head")) == heads
        for side, spelt in (("query", queries), ("key", keys)):
            tokens = {row[f"{side}_position"]: row[side] for row in rows}
            assert "".join(tokens.values()) == spelt
        sums = len(distinct(rows, "layer", "head", "query_position"))
        assert sum(float(row["weight"]) for row in rows) == pytest.approx(sums)


def test_attention_follows_the_models_own_translation(runs, tmp_path):
    analyze("attention", runs["translation"].path, "--text", "The cat", "--out", tmp_path)
    tokens = {row["query_position"]: row["query"] for row in read(tmp_path, "attention-cross")}
    spelt = "".join(tokens.values()).removesuffix("</s>").replace("▁", " ").strip()
    assert [spelt] == Translator(runs["translation"])(["The cat"])


def test_attention_names_a_puzzles_inputs(runs):
    analyze("attention", runs["convex_hull"].path, "--example", 1000)
    keys = distinct(read(runs["convex_hull"].analysis, "attention-encoder"), "key")
    assert len(keys) == 10 and all(key.startswith("(") for key in keys)


def test_text_stays_text_and_a_moved_run_finds_its_corpus(tmp_path, capsys):
    corpus = write_corpus(tmp_path / "corpus")
    (corpus / "train.de").write_text("a$\\x_$ b=1\n" * 300)
    run = fit(tmp_path / "run", f"data.task=language_model data.path={corpus} data.vocab_size=null")
    moved = shutil.move(corpus, tmp_path / "moved")
    analyze("attention", run.path, "--text", "a$\\x_$ 1=")
    assert "'=" in distinct(read(run.analysis, "attention-decoder"), "key")
    assert str(corpus) in refusal(capsys, "analyze", "heads", run.path)
    analyze("heads", run.path, "--data.path", moved, "--sentences", 1)
    assert len(read(run.analysis, "heads")) == 2


def test_circle(tmp_path):
    analyze("circle", "--out", tmp_path, "--widths", 8, "--steps", 2, "--seeds", 1)
    rows = read(tmp_path, "circle")
    assert distinct(rows, "variant") == ["SAN", "SAN+MLP", "SAN+skip", "transformer"]
    assert rows[0]["merged_at"]


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("rank", "Which model?"),
        ("rank nowhere", "not a run folder"),
        ("rank --config sorting", "give --out"),
        ("rank --config sorting --model.layer 2 --out x", "Did you mean model.layers?"),
        ("rank {translation} --model.layers 2", "for an untrained model"),
        ("rank {translation} --untrained", "go with --pretrained"),
        ("rank {translation} --pretrained x", "neither RUN_DIR"),
        ("rank --pretrained x", "needs --text"),
        ("rank {convex_hull} --lipschitz 2", "has none"),
        ("rank {translation} --lipschitz 2 --cut mlp", "has none"),
        ("heads {recurrent}", "no attention heads"),
        ("attention {recurrent}", "no attention heads"),
        ("paths {recurrent}", "mixer is Recurrent"),
        ("attention {convex_hull} --text a", "reads no text"),
        ("attention {convex_hull} --example 1001", "has 1000 examples"),
        ("attention {language_model} --text a --target b", "translation model"),
        ("attention {translation} --text=", "is empty"),
        ("attention {translation} --text \udcff", "UTF-8"),
        ("attention {translation} --text " + "a." * 300, "room for 256"),
        ("circle --out x --widths 7", "even width"),
    ],
    ids=lambda text: ascii(text[:40]),
)
def test_refusals(runs, capsys, words, why):
    argv = words.format(**{name: run.path for name, run in runs.items()}).split()
    assert why in refusal(capsys, "analyze", *argv)


@pytest.mark.parametrize("words", ["--cut skips", "--lipschitz nan", "--sentences 0"])
def test_bad_values_are_named(capsys, words):
    with pytest.raises(SystemExit):
        analyze("rank", *words.split())
    assert f"argument {words.split()[0]}: {words.split()[1]} is no" in capsys.readouterr().err
