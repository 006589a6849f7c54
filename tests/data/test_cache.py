import os
import resource
import subprocess
import sys
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from xformer_lab.data import cache, encoding
from xformer_lab.data.cache import prepare
from xformer_lab.data.corpus import Corpus
from xformer_lab.data.grammar import generate
from xformer_lab.errors import UserError
from xformer_lab.symbols import EOS

TRAIN, VAL = list(generate("test")), list(islice(generate("val"), 20))
PREPARE = """
import sys
from xformer_lab.data.cache import prepare
from xformer_lab.data.corpus import Corpus
prepared = prepare(Corpus(sys.argv[1], "en", "de", "train", "val", "test"), None, 99)
print(prepared.fingerprint, prepared.tokenizer.fingerprint, prepared.tgt.ids.sum())
print(sorted({"pyarrow", "datasets", "torch"} & set(sys.modules)))
"""


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XFORMER_LAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def write(folder, parquet=False, **splits):
    folder.mkdir(exist_ok=True)
    for name, pairs in splits.items():
        sides = dict(zip(("en", "de"), zip(*pairs, strict=True), strict=True))
        if parquet:
            pq.write_table(pa.table(sides), folder / f"{name}.parquet")
            continue
        for code, side in sides.items():
            (folder / f"{name}.{code}").write_text("\n".join(side) + "\n", "utf-8")
    return Corpus(str(folder), "en", "de", "train", "val", "test")


@pytest.fixture
def corpus(tmp_path):
    return write(tmp_path, train=TRAIN, val=VAL)


def lists(sentences):
    return [sentences.ids[a:b].tolist() for a, b in pairwise(sentences.offsets)]


def texts(prepared):
    sides = (prepared.tokenizer.decode(lists(side)) for side in (prepared.src, prepared.tgt))
    return list(zip(*sides, strict=True))


def start(corpus, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    command = [sys.executable, "-c", PREPARE, corpus.path]
    return subprocess.Popen(command, text=True, cwd=Path(__file__).parents[2], **streams)


@pytest.mark.parametrize("vocab_size", [120, None])
def test_the_ids_are_those_of_each_whole_sentence_in_order(tmp_path, monkeypatch, vocab_size):
    monkeypatch.setattr(encoding, "CHUNK_PAIRS", 7)
    pairs = [*TRAIN, ("a ▁ b▁c ▁", "猫 猫猫 \x1b a\0b"), ("▁", "<s>")]
    prepared = prepare(write(tmp_path, train=pairs, val=VAL), vocab_size, 999)
    for found, side in zip((prepared.src, prepared.tgt), zip(*pairs, strict=True), strict=True):
        assert lists(found) == [[*ids, EOS] for ids in prepared.tokenizer.encode(side)]
        assert isinstance(found.ids, np.memmap)
        assert found.offsets.dtype == np.int64


def test_empty_and_long_pairs_are_dropped_and_counted(tmp_path):
    fits, too_long = " ".join(["dog"] * 29), " ".join(["dog"] * 30)
    extra = [("", "a"), ("a", " "), ("", ""), (too_long, "a"), ("a", too_long), (fits, fits)]
    prepared = prepare(write(tmp_path, train=extra + TRAIN, val=VAL), None, 30)
    assert prepared.dropped == {"empty": 2, "too_long": 2}
    assert texts(prepared) == [(fits, fits), *TRAIN]


def test_a_corpus_with_nothing_left_is_refused(tmp_path, corpus):
    with pytest.raises(UserError, match="more than 3 pieces"):
        prepare(corpus, None, 3)
    with pytest.raises(UserError, match=r"no pairs to train on \(1 empty\)"):
        prepare(write(tmp_path, train=[("a", "")]), None, 99)


def test_format_place_and_chunks_change_nothing(tmp_path, corpus, monkeypatch):
    first = prepare(corpus, 200, 99)
    monkeypatch.setattr(encoding, "CHUNK_PAIRS", 7)
    second = prepare(write(tmp_path / "other", parquet=True, train=TRAIN, val=VAL), 200, 99)
    assert first.tokenizer.model == second.tokenizer.model
    assert first.fingerprint == second.fingerprint == prepare(corpus, 300, 20).fingerprint
    assert prepare(replace(corpus, src="de", tgt="en"), 200, 99).fingerprint != first.fingerprint


def test_an_edit_that_keeps_size_and_date_is_noticed(tmp_path, corpus):
    before, path = prepare(corpus, None, 99), tmp_path / "train.de"
    stat = path.stat()
    path.write_bytes(path.read_bytes().replace(b"Hund", b"Wolf"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = prepare(corpus, None, 99)
    assert texts(after) == [(a, b.replace("Hund", "Wolf")) for a, b in TRAIN]
    assert after.fingerprint != before.fingerprint


def test_an_edit_during_preparation_is_not_cached(tmp_path, corpus, monkeypatch):
    def edit_then_train(*args, train=cache.train_tokenizer):
        write(tmp_path, train=TRAIN[1:])
        return train(*args)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="changed while"):
        patch.setattr(cache, "train_tokenizer", edit_then_train)
        prepare(corpus, None, 99)
    assert texts(prepare(write(tmp_path, train=TRAIN), None, 99)) == TRAIN


@pytest.mark.parametrize("parquet", [False, True])
def test_overlap_follows_the_evaluation_files_and_the_tokenizer_does_not(tmp_path, parquet):
    before = prepare(write(tmp_path, parquet, train=TRAIN, val=VAL), None, 99)
    leaked = [TRAIN[0], (TRAIN[1][0], "Neu."), ("New.", TRAIN[2][1]), ("Øl", "Øl")]
    after = prepare(write(tmp_path, parquet, val=leaked, test=TRAIN[5:7]), None, 99)
    assert (before.overlap, after.overlap) == ({"val": 0}, {"val": 3, "test": 2})
    assert after.tokenizer.model == before.tokenizer.model


def test_a_held_out_set_shares_no_sentence_with_training(tmp_path):
    pairs = TRAIN + [(a, b + "!") for a, b in TRAIN] + [(a + "!", b) for a, b in TRAIN]
    corpus = write(tmp_path, train=pairs)
    prepared, val = prepare(corpus, None, 99), corpus.evaluation("val")
    kept = [(a, b) for a, b in pairs if a not in val.sources and b not in val.references]
    assert texts(prepared) == kept
    assert prepared.dropped["held_out"] == len(pairs) - len(kept) > len(val.sources) > 0
    assert prepared.overlap == {"val": 0}
    assert len(texts(prepare(write(tmp_path, val=VAL), None, 99))) == len(pairs)


def test_monolingual_text_is_read_from_one_file(tmp_path, corpus):
    (tmp_path / "train.de").unlink()
    prepared = prepare(replace(corpus, tgt="en"), None, 99)
    assert texts(prepared) == [(english, english) for english, _ in TRAIN]


def test_the_generated_corpus_takes_the_same_path():
    corpus = Corpus(None, "de", "en", "test", "val", "test")
    assert texts(prepare(corpus, None, 99)) == [(german, english) for english, german in TRAIN]
    assert prepare(replace(corpus, train="val"), None, 99).overlap == {"val": 300, "test": 0}


def test_the_tokenizers_sample_reaches_the_end_of_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SAMPLE_PAIRS", 50)
    pairs = [(chr(0x4E00 + i), "a") for i in range(1000)]
    tokenizer = prepare(write(tmp_path, train=pairs, val=VAL), None, 99).tokenizer
    seen = [ord(p) - 0x4E00 for p in tokenizer.pieces(range(tokenizer.size)) if p[0] > "㐀"]
    assert len(seen) == 50
    assert 15 < sum(i >= 500 for i in seen) < 35


def test_any_truncated_cache_file_is_rebuilt(tmp_path, cache_folder):
    corpus = write(tmp_path, train=TRAIN)
    expected = texts(prepare(corpus, None, 99))
    files = {path: path.read_bytes() for path in cache_folder.glob("*/*")}
    assert len(files) > 10
    for path, content in files.items():
        path.write_bytes(content[: len(content) // 2])
        assert texts(prepare(corpus, None, 99)) == expected
        assert len(path.read_bytes()) == len(content)


def test_an_unwritable_cache_is_explained(tmp_path, corpus, monkeypatch):
    monkeypatch.setenv("XFORMER_LAB_CACHE", str(tmp_path / "train.en" / "cache"))
    with pytest.raises(UserError, match=r"Cannot write to the cache folder .*XFORMER_LAB_CACHE"):
        prepare(corpus, None, 99)


def test_a_full_disk_keeps_the_tokenizer_and_the_next_try_carries_on(corpus, cache_folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, limits[1]))
    try:
        with pytest.raises(UserError, match="Cannot write to the cache folder"):
            prepare(corpus, 100, 99)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (kept,) = (path for path in cache_folder.iterdir() if path.is_dir())
    written = (kept / "tokenizer.model").stat().st_mtime_ns
    assert texts(prepare(corpus, 100, 99)) == TRAIN
    assert (kept / "tokenizer.model").stat().st_mtime_ns == written


def test_what_a_killed_process_left_is_replaced(corpus, cache_folder):
    prepare(corpus, None, 99)
    (folder,) = (path.parent for path in cache_folder.glob("*/src.ids"))
    folder.rename(folder.with_suffix(".partial"))
    assert texts(prepare(corpus, None, 99)) == TRAIN


def test_eight_processes_at_once_encode_once_and_agree(corpus):
    processes = [start(corpus) for _ in range(8)]
    outputs, errors = zip(*(process.communicate() for process in processes), strict=True)
    assert set(errors) == {""}
    results, imported = zip(*(output.splitlines() for output in outputs), strict=True)
    assert len(set(results)) == 1
    assert sorted(imported) == ["['pyarrow']"] + ["[]"] * 7  # only encoding imports it


def test_a_later_run_on_parquet_imports_nothing_slow(tmp_path):
    corpus = write(tmp_path, parquet=True, train=TRAIN, val=VAL, test=VAL)
    prepare(corpus, None, 99)
    assert start(corpus).communicate()[0].splitlines()[1] == "[]"


def test_progress_shows_on_a_terminal(corpus, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stderr:
        assert "Reading" not in start(corpus, stderr=stderr).communicate()[0]
        os.set_blocking(screen, False)
        assert b"Reading" in shown.read(4096)
