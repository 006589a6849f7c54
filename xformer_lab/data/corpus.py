"""A corpus and its splits, wherever it is kept: generated, in a folder, or on the Hub."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xformer_lab.data import grammar, hub, lexicon, splits, store
from xformer_lab.data.readers import Languages, Pair, form
from xformer_lab.data.splits import VALIDATION_NAMES, MissingSplit, Split
from xformer_lab.errors import UserError, require
from xformer_lab.hashing import fingerprint
from xformer_lab.progress import progress

HELD_OUT_PAIRS = 1000  # at most, and at most a tenth of the corpus


@dataclass(frozen=True)
class EvaluationSet:
    name: str
    sources: list[str]
    references: list[str]
    fingerprint: str  # of the sentences, so the same for every file format


@dataclass(frozen=True)
class Corpus:
    """`path` is a folder, a Hub id, or None for the generated corpus.

    With `src == tgt` the corpus is monolingual, and each sentence is paired with itself.
    """

    path: str | None
    src: str
    tgt: str
    train: str
    val: str
    test: str

    @property
    def generated(self) -> bool:
        return self.path is None

    @property
    def label(self) -> str:
        if self.path is None:
            return "generated English-German corpus"
        return self.path if self._on_hub else Path(self.path).expanduser().resolve().name

    @property
    def languages(self) -> Languages:
        return self.src, self.tgt

    def check(self) -> None:
        """Refuses what can be seen to be wrong without opening a file or using the network."""
        for key in ("src", "tgt", "train", "val", "test"):
            require(bool(getattr(self, key).strip()), f"data.{key} is empty.")
        if not self._on_hub:
            self.split(self.train)
            self.holds_out()

    def split(self, name: str) -> Split:
        """Raises MissingSplit if there is none of that name."""
        found = self._find(name)
        if found is not None:
            return found
        if self.generated or self._on_hub:
            known = ", ".join(self._split_names())
            raise MissingSplit(f"There is no split {name} in {self.label}, only {known}.")
        raise splits.missing(self._folder(), name, self.languages)

    def holds_out(self) -> bool:
        """Whether the validation set comes out of the training split, for want of its own."""
        if self.val in VALIDATION_NAMES:
            return self._find(self.val) is None
        self.split(self.val)  # any other name is a choice, and must exist
        return False

    def evaluation(self, split: Literal["val", "test"]) -> EvaluationSet:
        if split == "val" and self.holds_out():
            train = self.split(self.train)
            name = f"held out from {train.name}"
            key = (train.digest(), self.languages)
            pairs = store.remember("held-out", key, lambda: _hold_out(train))
        else:
            found = self.split(getattr(self, split))
            name, pairs = found.name, self._rows(found)
            for side, code in enumerate(self.languages):
                if not any(pair[side] for pair in pairs):  # such as a blind test set
                    raise MissingSplit(f"{found.files[0]}: the split has no {code} sentences.")
        sources, references = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return EvaluationSet(name, sources, references, fingerprint(sources, references))

    def _rows(self, split: Split) -> list[Pair]:
        def read() -> list[Pair]:
            return [pair for pair in split.pairs() if any(pair)]  # a blank row is no sentence

        if form(split.files[0]) == "parquet":  # spares later runs the import of pyarrow
            return store.remember("rows", (split.digest(), self.languages), read)
        return read()

    @property
    def _on_hub(self) -> bool:
        return self.path is not None and hub.could_be_id(self.path)

    def _folder(self) -> Path:
        require(bool(self.path), "data.path is empty. Leave it unset for the generated corpus.")
        folder = Path(str(self.path)).expanduser()
        if folder.is_file():
            raise UserError(f"data.path {folder} is a file. Give the folder that holds the splits.")
        require(
            folder.is_dir(),
            f"data.path: there is no folder {folder.absolute()}. (A Hugging Face id is owner/name, "
            "where the current folder holds nothing called owner.)",
        )
        return folder

    def _split_names(self) -> list[str]:
        if self.path is None:
            return list(grammar.SPLITS)
        return hub.split_names(self.path, self.languages)

    def _find(self, name: str) -> Split | None:
        if not (self.generated or self._on_hub):
            return splits.find(self._folder(), name, self.languages)
        found = splits.spellings(name, self._split_names().__contains__, self.label)
        if found is None:
            return None
        if self.path is None:
            return _generated(found, self.languages)
        return hub.download(self.path, found, self.languages)


def _generated(name: str, languages: Languages) -> Split:
    require(
        set(languages) <= set(grammar.LANGUAGES),
        f"The generated corpus has the languages en and de, not {' and '.join(languages)}. "
        "Set data.path to a folder or a Hugging Face dataset.",
    )
    src, tgt = map(grammar.LANGUAGES.index, languages)
    code = (Path(grammar.__file__), Path(lexicon.__file__))
    return Split(name, code, lambda: ((pair[src], pair[tgt]) for pair in grammar.generate(name)))


def sentence_hash(sentence: str) -> bytes:
    return hashlib.blake2b(sentence.encode(), digest_size=8).digest()


def _hold_out(train: Split) -> list[Pair]:
    """The pairs whose sources hash lowest: a fixed draw that does not depend on their order."""
    count = 0

    def ranked(pairs: Iterable[Pair]) -> Iterator[tuple[bytes, Pair]]:
        nonlocal count
        for pair in filter(all, pairs):
            count += 1
            yield sentence_hash(pair[0]), pair

    pairs = progress(train.pairs(), "Drawing a validation set")
    lowest = heapq.nsmallest(HELD_OUT_PAIRS, ranked(pairs))
    require(
        count >= 2,
        f"{train.files[0]} has {count} complete pairs, too few to hold out a validation set.",
    )
    return list(dict(lowest[: max(1, count // 10)]).values())  # one pair for a repeated source
