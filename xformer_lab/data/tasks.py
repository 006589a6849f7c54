"""What a run learns: each task turns a data config into examples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from xformer_lab.data.batching import Examples, ragged
from xformer_lab.data.cache import Prepared, prepare
from xformer_lab.data.config import MAX_CHARACTERS, MAX_TOKENS, DataConfig
from xformer_lab.data.corpus import Corpus, EvaluationSet
from xformer_lab.data.encoding import Sentences
from xformer_lab.data.tokenizer import DEFAULT_VOCAB_SIZE, Tokenizer
from xformer_lab.errors import require
from xformer_lab.hashing import fingerprint

Split = Literal["val", "test"]

NOMINAL_LENGTH = 30  # pieces in a sentence of news text, for estimates made without data


@dataclass(frozen=True)
class Evaluation:
    name: str
    fingerprint: str
    examples: Examples
    text: EvaluationSet | None = None  # where outputs are decoded and scored as text


class Task:
    """With a `tokenizer`, that of a trained run, evaluation leaves the training data alone."""

    architecture: str
    nominal_length = NOMINAL_LENGTH

    def __init__(self, config: DataConfig, tokenizer: Tokenizer | None = None) -> None:
        self.config, self.given_tokenizer = config, tokenizer

    def interface(self, nominal: bool = False) -> dict[str, Any]:
        """The model's settings that follow from the data; if `nominal`, without reading it."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return f"generated {self.config.task.replace('_', ' ')} task"

    @property
    def tokenizer(self) -> Tokenizer | None:
        return None

    @cached_property
    def training(self) -> Examples:
        raise NotImplementedError

    def evaluation(self, split: Split) -> Evaluation:
        raise NotImplementedError

    def description(self) -> dict[str, Any]:
        """What `result.json` says of the training data."""
        raise NotImplementedError


def encode(tokenizer: Tokenizer, lines: list[str], where: str, first: int = 1) -> Sentences:
    """Whole sentences, never cut. `where` and `first` name a line in the message."""
    encoded = tokenizer.encode([line[:MAX_CHARACTERS] for line in lines])
    for number, (line, ids) in enumerate(zip(lines, encoded, strict=True), first):
        require(
            len(ids) < MAX_TOKENS and len(line) <= MAX_CHARACTERS,
            f"Sentence {number} of {where} is longer than the limit of {MAX_TOKENS} pieces.",
        )
    return ragged(encoded)


class Translation(Task):
    architecture = "encoder-decoder"

    @cached_property
    def corpus(self) -> Corpus:
        c = self.config
        src = c.src if c.task == "translation" else c.tgt
        return Corpus(c.path, src, c.tgt, c.train, c.val, c.test)

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(self.corpus, self.config.vocab_size, self.config.max_length)

    def interface(self, nominal: bool = False) -> dict[str, Any]:
        size = (self.config.vocab_size or DEFAULT_VOCAB_SIZE) if nominal else self.tokenizer.size
        return {"vocab_size": size, "architecture": self.architecture}

    @property
    def label(self) -> str:
        return self.corpus.label

    @property
    def tokenizer(self) -> Tokenizer:
        return self.given_tokenizer or self.prepared.tokenizer

    @cached_property
    def training(self) -> Examples:
        return Examples(self.prepared.src, self.prepared.tgt)

    def evaluation(self, split: Split) -> Evaluation:
        text = self.corpus.evaluation(split)
        src, tgt = (encode(self.tokenizer, x, text.name) for x in (text.sources, text.references))
        return Evaluation(text.name, text.fingerprint, Examples(src, tgt), text)

    def description(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "generated": self.corpus.generated,
            "fingerprint": self.prepared.fingerprint,
            "tokenizer": self.tokenizer.fingerprint,
            "vocab_size": self.tokenizer.size,
            "pairs": len(self.training),
            "dropped": self.prepared.dropped,
            "overlap": self.prepared.overlap,
        }


class LanguageModel(Translation):
    architecture = "decoder"

    @cached_property
    def training(self) -> Examples:
        return Examples(None, self.prepared.tgt)

    def evaluation(self, split: Split) -> Evaluation:
        text = self.corpus.evaluation(split)
        labels = encode(self.tokenizer, text.references, text.name)
        return Evaluation(text.name, text.fingerprint, Examples(None, labels))


class Memorization(Translation):
    """Dong et al.: recall a random bit for each token of some texts. It is scored on those."""

    architecture = "encoder"
    EXAMPLES, LONGEST = 500, 128

    def interface(self, nominal: bool = False) -> dict[str, Any]:
        return super().interface(nominal) | {"classes": 2}

    @cached_property
    def training(self) -> Examples:
        text, random = self.prepared.tgt, np.random.default_rng(0)
        wanted, there = self.config.examples or self.EXAMPLES, len(text.offsets) - 1
        require(wanted <= there, f"data.examples is {wanted}, and the corpus has {there} texts.")
        rows = [
            text.ids[text.offsets[i] : text.offsets[i + 1] - 1][: self.LONGEST].tolist()
            for i in random.choice(there, wanted, replace=False)
        ]
        inputs = ragged(rows, end=False)
        bits = Sentences(random.integers(2, size=len(inputs.ids)), inputs.offsets)
        return Examples(inputs, bits, generative=False)

    def evaluation(self, split: Split) -> Evaluation:
        require(
            self.tokenizer.fingerprint == self.prepared.tokenizer.fingerprint,
            "Memorization is scored on the training texts, and these are other texts.",
        )
        content = fingerprint(self.prepared.fingerprint, self.training.labels.offsets.tolist())
        return Evaluation("the training texts", content, self.training)

    def description(self) -> dict[str, Any]:
        return super().description() | {"overlap": {}}
