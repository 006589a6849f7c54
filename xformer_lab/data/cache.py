"""The training split as ids: encoded once, keyed by content, and memory-mapped by every run."""

import hashlib
import json
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from xformer_lab.data import store
from xformer_lab.data.corpus import Corpus, EvaluationSet, sentence_hash
from xformer_lab.data.readers import Pair
from xformer_lab.data.splits import MissingSplit
from xformer_lab.data.tokenizer import Tokenizer, train_tokenizer
from xformer_lab.errors import require
from xformer_lab.symbols import EOS

SAMPLE_PAIRS = 500_000  # what the tokenizer learns from, at most
CHUNK_PAIRS = 50_000


@dataclass(frozen=True)
class Sentences:
    """Sentence i is `ids[offsets[i] : offsets[i + 1]]`, and ends with EOS."""

    ids: np.ndarray  # uint16, or int32 for a vocabulary that needs it
    offsets: np.ndarray  # int64, n + 1


@dataclass(frozen=True)
class Prepared:
    tokenizer: Tokenizer
    src: Sentences
    tgt: Sentences
    fingerprint: str  # of the training sentences, whatever their files and the vocabulary
    dropped: dict[str, int]  # training pairs, by cause
    overlap: dict[str, int]  # evaluation pairs with a side that is trained on, by split


def prepare(corpus: Corpus, vocab_size: int | None, max_length: int) -> Prepared:
    """Pairs with more than `max_length` pieces on a side, EOS included, are dropped and counted."""
    corpus.check()
    evaluation = {"val": corpus.evaluation("val")}  # first, so that a fault in them shows at once
    with suppress(MissingSplit):
        evaluation["test"] = corpus.evaluation("test")
    text = _TrainingText(corpus, evaluation["val"])

    learnt = store.entry(
        "tokenizer", (text.key, vocab_size), lambda folder: _learn(text, vocab_size, folder)
    )
    tokenizer = Tokenizer((learnt / "tokenizer.model").read_bytes())
    total = int((learnt / "pairs.txt").read_text())
    folder = store.entry(
        "encoded",
        (text.key, tokenizer.fingerprint, max_length),
        lambda folder: _encode(text, total, tokenizer, max_length, folder),
    )

    summary = json.loads((folder / "summary.json").read_text())
    src, tgt = folder / text.sides[0], folder / text.sides[-1]
    overlap = {
        split: int((_occurs(found.sources, src) | _occurs(found.references, tgt)).sum())
        for split, found in evaluation.items()
    }
    sentences = [
        Sentences(_map(side, ".ids", _id_type(tokenizer)), _map(side, ".offsets", np.int64))
        for side in (src, tgt)
    ]
    return Prepared(
        tokenizer, sentences[0], sentences[1], summary["fingerprint"], summary["dropped"], overlap
    )


class _TrainingText:
    """The pairs to train on. Each pass reads the files again, and counts what it leaves out."""

    def __init__(self, corpus: Corpus, val: EvaluationSet) -> None:
        self.split = corpus.split(corpus.train)
        self.sides = ("src",) if corpus.src == corpus.tgt else ("src", "tgt")
        self.held_out = {*val.sources, *val.references} if corpus.holds_out() else set()
        self.digest = self.split.digest()
        self.key = (self.digest, corpus.languages, bool(self.held_out))
        self.dropped: dict[str, int] = {}

    def __iter__(self) -> Iterator[Pair]:
        self.dropped = {"empty": 0, "too_long": 0} | ({"held_out": 0} if self.held_out else {})
        for pair in self.split.pairs():
            if not all(pair):
                self.dropped["empty"] += any(pair)  # a blank row is no pair
            elif self.held_out and not self.held_out.isdisjoint(pair):
                self.dropped["held_out"] += 1
            else:
                yield pair
        require(
            self.split.digest() == self.digest,
            f"{self.split.files[0]} or its other side changed while being read. Run again.",
        )


def _learn(text: _TrainingText, vocab_size: int | None, folder: Path) -> None:
    sample, total = _sample(store.progress(text, "Reading"))
    require(
        total > 0, f"{text.split.files[0]} leaves no pairs to train on. Dropped: {text.dropped}."
    )
    sentences = (sentence for pair in sample for sentence in pair[: len(text.sides)])
    (folder / "tokenizer.model").write_bytes(train_tokenizer(sentences, vocab_size).model)
    (folder / "pairs.txt").write_text(str(total))


def _sample(pairs: Iterable[Pair]) -> tuple[list[Pair], int]:
    """A seeded, uniform sample (a corpus is often sorted by domain), and the number of pairs."""
    draw, sample, total = random.Random(0).random, [], 0
    for total, pair in enumerate(pairs, 1):
        if total <= SAMPLE_PAIRS:
            sample.append(pair)
        elif (slot := int(draw() * total)) < SAMPLE_PAIRS:
            sample[slot] = pair
    return sample, total


def _encode(
    text: _TrainingText, total: int, tokenizer: Tokenizer, max_length: int, folder: Path
) -> None:
    content = hashlib.sha256()
    pairs = store.progress(text, "Encoding", total)
    with ExitStack() as stack:
        writers = [_SideWriter(folder / side, stack) for side in text.sides]
        while chunk := list(islice(pairs, CHUNK_PAIRS)):
            sides = [[pair[i] for pair in chunk] for i in range(len(writers))]
            hashes = [_hashes(side) for side in sides]
            content.update(np.stack(hashes, axis=1).tobytes())
            encoded = [_ragged(tokenizer, side) for side in sides]
            keep = np.all([lengths <= max_length for _, lengths in encoded], axis=0)
            text.dropped["too_long"] += int((~keep).sum())
            for writer, (ids, lengths), hashed in zip(writers, encoded, hashes, strict=True):
                writer.append(ids[keep.repeat(lengths)], lengths[keep], hashed[keep])
    require(
        text.dropped["too_long"] < total,
        f"Every training pair has a side of more than {max_length} pieces. Raise data.max_length.",
    )
    for side in text.sides:
        np.memmap(folder / f"{side}.hashes", np.uint64, "r+").sort()
    summary = {"fingerprint": content.hexdigest()[:16], "dropped": text.dropped}
    (folder / "summary.json").write_text(json.dumps(summary))


def _ragged(tokenizer: Tokenizer, sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
    encoded = tokenizer.encode(sentences)
    for ids in encoded:
        ids.append(EOS)
    lengths = np.fromiter(map(len, encoded), np.int64)
    return np.fromiter(chain.from_iterable(encoded), _id_type(tokenizer)), lengths


class _SideWriter:
    def __init__(self, stem: Path, stack: ExitStack) -> None:
        self.ids, self.offsets, self.hashes = (
            stack.enter_context(stem.with_suffix(suffix).open("wb"))
            for suffix in (".ids", ".offsets", ".hashes")
        )
        self.end = 0
        self.offsets.write(np.int64(0).tobytes())

    def append(self, ids: np.ndarray, lengths: np.ndarray, hashes: np.ndarray) -> None:
        self.ids.write(ids.tobytes())
        self.offsets.write((self.end + lengths.cumsum(dtype=np.int64)).tobytes())
        self.hashes.write(hashes.tobytes())
        self.end += len(ids)


def _id_type(tokenizer: Tokenizer) -> type:
    return np.uint16 if tokenizer.size <= 2**16 else np.int32


def _map(stem: Path, suffix: str, dtype: type) -> np.ndarray:
    return np.memmap(stem.with_suffix(suffix), dtype, "r")


def _hashes(sentences: Sequence[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(sentence_hash, sentences)), np.uint64)


def _occurs(sentences: Sequence[str], side: Path) -> np.ndarray:
    """Which of `sentences` are among the training sentences of that side."""
    trained, wanted = _map(side, ".hashes", np.uint64), _hashes(sentences)
    return np.searchsorted(trained, wanted, "right") > np.searchsorted(trained, wanted, "left")
