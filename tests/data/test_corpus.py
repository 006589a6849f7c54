import gzip
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xformer_lab.data.corpus import Corpus
from xformer_lab.errors import UserError

GENERATED = Corpus(None, "en", "de", "train", "val", "test")
SOURCES, REFERENCES = ["A dog.", "12 m²"], ["Ein Hund.", "12 qm"]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("XFORMER_LAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def corpus_of(tmp_path):
    """Writes the two sentences to files of these names, or sentence n to shard n."""

    def write(*names, **settings):
        for name in names:
            path = tmp_path / "my corpus" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            rows = [{"en": a, "de": b} for a, b in zip(SOURCES, REFERENCES, strict=True)]
            if "-of-00002" in name:
                rows = [rows["00001-of" in name]]
            if ".parquet" in name:
                pq.write_table(pa.Table.from_pylist([{"translation": row} for row in rows]), path)
                continue
            lines = REFERENCES if "de" in name.lower().split(".") else SOURCES
            if ".tsv" in name:
                lines = ["en\tde", *("\t".join(row.values()) for row in rows)]
            text = "\n".join(lines).encode()
            path.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        return replace(GENERATED, **{"path": "my corpus", **settings})

    return write


@pytest.mark.parametrize(
    "names",
    [
        "val.en val.de val.fr dev.en",
        "dev.en.gz dev.de",
        "Valid.EN Valid.DE",
        "validation.de-en.en validation.de-en.de",
        "val.en.txt val.de.txt",
        "dev.tsv.gz",
        "data/validation-00000-of-00001-9f2c.parquet",
        "de-en/validation-00001-of-00002.parquet de-en/validation-00000-of-00002.parquet "
        "fr-en/validation-00000-of-00001.parquet",
    ],
)
def test_every_layout_gives_the_same_set_without_training_files(corpus_of, names):
    found = corpus_of(*names.split()).evaluation("val")
    assert (found.sources, found.references) == (SOURCES, REFERENCES)
    assert found.fingerprint == corpus_of("a.en", "a.de", test="a").evaluation("test").fingerprint


def test_the_other_direction_swaps_the_sides(corpus_of):
    corpus = corpus_of("de-en/test.parquet")
    forth, back = corpus.evaluation("test"), replace(corpus, src="de", tgt="en").evaluation("test")
    assert (back.sources, back.references) == (REFERENCES, SOURCES)
    assert back.fingerprint != forth.fingerprint


@pytest.mark.parametrize("name", ["val.en", "val.txt", "val.tsv", "de-en/val.parquet"])
def test_one_language_twice_is_monolingual(corpus_of, name):
    found = corpus_of(name, tgt="en").evaluation("val")
    assert found.sources == found.references == SOURCES


@pytest.mark.parametrize("test", ["../news/2014", "both.tsv"])
def test_a_split_may_be_a_path_or_a_file_name(corpus_of, test):
    corpus = corpus_of("../news/2014.en", "../news/2014.de", "both.tsv", "both.parquet", test=test)
    assert corpus.evaluation("test").references == REFERENCES


@pytest.mark.parametrize(
    ("names", "settings", "message"),
    [
        ("train.en val.tsv", {}, "no split train: expected train.en and train.de.*Found train.en"),
        ("train.tsv val.en", {}, "no split val: expected val.en and val.de"),
        ("train.tsv dev.xlsx", {}, "no split val.*Found dev.xlsx"),
        ("train.tsv", {"val": "newstest"}, "no split newstest.*Found train.tsv"),
        ("train.tsv dev.tsv valid.tsv", {}, "has valid and dev. Choose one"),
        ("train.tsv train.en train.de", {}, "could be .*train.tsv or .*train.en"),
        ("train.en train.en.gz train.de", {}, "train.en.gz hold the same side"),
        ("train-00000-of-00002.parquet", {}, "1 shards of train, and their names say 2"),
        ("train.tsv", {"path": "my corpus/train.tsv"}, "is a file"),
        ("", {"path": ""}, "data.path is empty"),
        ("", {"path": None, "tgt": "fr"}, "has the languages en and de, not en and fr"),
        ("", {"path": None, "val": "newstest"}, "no split newstest in generated"),
        ("", {"path": None, "src": ""}, "data.src is empty"),
    ],
)
def test_check_names_what_is_wrong(corpus_of, names, settings, message):
    with pytest.raises(UserError, match=message):
        corpus_of(*names.split(), **settings).check()


@pytest.mark.parametrize("path", ["corpus", "./a/b", "../b", "/a/b", "a/b/c", "a/b c", "here/typo"])
def test_a_path_that_is_no_hub_id_is_a_missing_folder(tmp_path, path):
    (tmp_path / "here").mkdir()
    with pytest.raises(UserError, match="there is no folder"):
        replace(GENERATED, path=path).check()


def test_a_missing_test_split_is_an_error_only_when_asked_for(corpus_of):
    corpus = corpus_of("train.tsv", "test.en")
    corpus.check()
    with pytest.raises(UserError, match="no split test"):
        corpus.evaluation("test")


def test_labels(corpus_of):
    assert GENERATED.label == "generated English-German corpus"
    assert corpus_of("train.tsv", path="./my corpus/").label == "my corpus"
    assert replace(GENERATED, path="wmt/wmt14").label == "wmt/wmt14"


def test_evaluation_keeps_long_and_one_sided_pairs_and_skips_blank_rows(tmp_path):
    long = "word " * 5000 + "end"
    (tmp_path / "val.en").write_text(f"{long}\n\n\nb\n")
    (tmp_path / "val.de").write_text("x\n\ny\n\n")
    found = replace(GENERATED, path=".").evaluation("val")
    assert (found.sources, found.references) == ([long, "", "b"], ["x", "y", ""])


def test_a_set_without_references_is_refused(tmp_path):
    (tmp_path / "test.csv").write_text("en,de\na,\nb,\n")
    with pytest.raises(UserError, match=r"test\.csv: the split has no de sentences"):
        replace(GENERATED, path=".").evaluation("test")


@pytest.mark.parametrize(("count", "held_out"), [(5, 1), (500, 50), (12_000, 1000)])
def test_a_held_out_set_does_not_depend_on_the_order_of_the_corpus(tmp_path, count, held_out):
    rows, found = [f"s{i},t{i}" for i in range(count)], []
    for ordered in (rows, rows[::-1]):
        (tmp_path / "train.csv").write_text("\n".join(["en,de", *ordered]))
        found.append(replace(GENERATED, path=".").evaluation("val"))
    assert found[0] == found[1]
    assert found[0].name == "held out from train"
    assert len(set(found[0].sources)) == held_out
    assert found[0].references == [source.replace("s", "t") for source in found[0].sources]
