"""The training split as ids: encoded once, keyed by content, and memory-mapped by every run."""

import json
import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xformer_lab.data import encoding, store
from xformer_lab.data.corpus import Corpus, EvaluationSet
from xformer_lab.data.encoding import Sentences, Side
from xformer_lab.data.readers import Pair
from xformer_lab.data.splits import MissingSplit
from xformer_lab.data.tokenizer import Tokenizer, train_tokenizer
from xformer_lab.errors import require
from xformer_lab.progress import progress

SAMPLE_PAIRS = 250_000  # what the tokenizer learns from, at most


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
    encoded = store.entry(
        "encoded",
        (text.key, tokenizer.fingerprint, max_length),
        lambda folder: _encode(text, total, tokenizer, max_length, folder),
    )

    summary = json.loads((encoded / "summary.json").read_text())
    src, tgt = (Side(encoded / text.sides[i], tokenizer) for i in (0, -1))
    overlap = {
        split: int((src.holds(found.sources) | tgt.holds(found.references)).sum())
        for split, found in evaluation.items()
    }
    return Prepared(tokenizer, src.sentences(), tgt.sentences(), overlap=overlap, **summary)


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
            f"The files of the split {self.split.name} changed while they were read. Run again.",
        )


def _learn(text: _TrainingText, vocab_size: int | None, folder: Path) -> None:
    sample, total = _sample(progress(text, "Reading"))
    dropped = ", ".join(f"{count} {cause}" for cause, count in text.dropped.items() if count)
    require(total > 0, f"{text.split.files[0]} has no pairs to train on ({dropped or 'no text'}).")
    sentences = (sentence for pair in sample for sentence in pair[: len(text.sides)])
    tokenizer = train_tokenizer(sentences, vocab_size)
    (folder / "tokenizer.model").write_bytes(tokenizer.model)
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
    sides = [Side(folder / name, tokenizer) for name in text.sides]
    content, too_long = encoding.write(progress(text, "Encoding", total), sides, max_length)
    require(
        too_long < total,
        f"Every training pair has a side of more than {max_length} pieces. Raise data.max_length.",
    )
    summary = {"fingerprint": content, "dropped": text.dropped | {"too_long": too_long}}
    (folder / "summary.json").write_text(json.dumps(summary))
