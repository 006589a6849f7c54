"""sacreBLEU's statistics for each sentence, counted with arrays.

sacreBLEU counts n-grams one sentence at a time, which for sixty runs takes most of a minute. Its
tokenizers and its formulas are used as they are; the tests hold the counts equal to its own.
"""

from array import array
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics import BLEU, CHRF
from scipy.sparse import csr_array

from xformer_lab.errors import require

Integers = NDArray[np.int64]
# The tokens of all sentences end to end, and the sentences' lengths. A token that the references
# lack is 0.
Corpus = tuple[Integers, Integers]

# sacreBLEU's other tokenizers download a model.
_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")


class Matcher:
    """The n-grams of each reference, as a trie with a sparse matrix for each depth."""

    def __init__(self, references: Corpus, orders: int, symbols: int) -> None:
        self.lengths = references[1]
        tokens, at, node = _walk(references)
        owner = np.arange(len(self.lengths))
        self.depths = []
        for depth in range(orders):
            going = tokens[at + depth] > 0
            at, node = at[going], node[going]
            edges, node, counts = np.unique(
                node * symbols + tokens[at + depth], return_inverse=True, return_counts=True
            )
            parent, token = np.divmod(edges, symbols)
            numbers = np.arange(1, len(edges) + 1)  # a child's index plus 1, since 0 is no child
            children = csr_array((numbers, (parent, token)), shape=(len(owner), symbols))
            owner = owner[parent]
            self.depths.append((children, counts, owner))

    def matches(self, hypotheses: Corpus) -> Integers:
        """Clipped matches, (sentences, orders)."""
        tokens, at, node = _walk(hypotheses)
        matches = np.zeros((len(self.lengths), len(self.depths)), np.int64)
        for depth, (children, counts, owner) in enumerate(self.depths):
            if not len(at):
                break
            child = children[node, tokens[at + depth]]
            found = np.flatnonzero(child)
            at, node = at[found], child[found] - 1
            clipped = np.minimum(np.bincount(node, minlength=len(counts)), counts)
            matches[:, depth] = np.bincount(owner, clipped, len(self.lengths))
        return matches


def _walk(corpus: Corpus) -> tuple[Integers, Integers, Integers]:
    """The tokens with a 0 after each sentence; where each real one is; and its sentence."""
    tokens, lengths = corpus
    sentence = np.repeat(np.arange(len(lengths)), lengths)
    return np.insert(tokens, lengths.cumsum(), 0), np.arange(len(tokens)) + sentence, sentence


def _totals(lengths: Integers, orders: int) -> Integers:
    return np.maximum(lengths[:, None] - np.arange(orders), 0)


def _fields(signature: str) -> dict[str, str]:
    return {key: value for key, _, value in (f.partition(":") for f in signature.split("|"))}


class Bleu:
    def __init__(self, references: Sequence[str], signature: str) -> None:
        fields = _fields(signature)
        named = fields.get("tok", "13a")
        known = [name for name in _TOKENIZERS if named.startswith(name)]
        require(bool(known), f"the tokenizer {named} is not one that works offline")
        self.metric = BLEU(lowercase=fields.get("case") == "lc", tokenize=known[0])
        self.by_word = known[0] == "13a"
        # Each distinct piece of text is tokenized once, and kept as packed ids.
        self.pack = cache(lambda piece: array("q", map(self._id, self._tokens(piece))).tobytes())
        pieces = dict.fromkeys(piece for line in references for piece in self._pieces(line))
        tokens = dict.fromkeys(token for piece in pieces for token in self._tokens(piece))
        self.ids = {token: index for index, token in enumerate(tokens, 1)}
        self.matcher = Matcher(self._encode(references), 4, len(self.ids) + 1)

    def _pieces(self, line: str) -> list[str]:
        line = line.lower() if self.metric.lowercase else line
        # No rule of 13a reaches across a space, so it can be given one word at a time.
        return line.split() if self.by_word else [line.rstrip()]

    def _tokens(self, piece: str) -> list[str]:
        return [piece] if self.by_word and piece.isalnum() else self.metric.tokenizer(piece).split()

    def _id(self, token: str) -> int:
        return self.ids.get(token, 0)

    def _encode(self, lines: Sequence[str]) -> Corpus:
        packed = [b"".join(map(self.pack, self._pieces(line))) for line in lines]
        lengths = np.fromiter(map(len, packed), np.int64) // 8
        return np.frombuffer(b"".join(packed), np.int64), lengths

    def statistics(self, hypotheses: Sequence[str]) -> Integers:
        """A row for each sentence: both lengths, then matches and totals for each order."""
        corpus = self._encode(hypotheses)
        lengths = corpus[1]
        return np.column_stack(
            [lengths, self.matcher.lengths, self.matcher.matches(corpus), _totals(lengths, 4)]
        )

    def overlap(self, statistics: Integers) -> NDArray[np.float64]:
        """For each sentence, the F-score of its n-grams against the reference's, 0 to 1."""
        ngrams = statistics[:, 6:].sum(1) + _totals(self.matcher.lengths, 4).sum(1)
        return 2 * statistics[:, 2:6].sum(1) / np.maximum(ngrams, 1)


class Chrf:
    def __init__(self, references: Sequence[str], signature: str) -> None:
        self.metric = CHRF(lowercase=_fields(signature).get("case") == "lc")
        self.ids = np.arange(0x110000)
        characters = np.unique(self._encode(references)[0])
        self.ids = np.zeros_like(self.ids)
        self.ids[characters] = np.arange(1, len(characters) + 1)
        self.matcher = Matcher(self._encode(references), 6, len(characters) + 1)

    def _encode(self, lines: Sequence[str]) -> Corpus:
        packed = ["".join((s.lower() if self.metric.lowercase else s).split()) for s in lines]
        codes = np.frombuffer("".join(packed).encode("utf-32-le"), "<u4")
        return self.ids[codes], np.fromiter(map(len, packed), np.int64)

    def statistics(self, hypotheses: Sequence[str]) -> Integers:
        """A row for each sentence: hypothesis, reference and matched n-grams for each order."""
        corpus = self._encode(hypotheses)
        wanted = _totals(self.matcher.lengths, 6)
        offered = _totals(corpus[1], 6) * (wanted > 0)
        return np.stack([offered, wanted, self.matcher.matches(corpus)], -1).reshape(-1, 18)

    def overlap(self, statistics: Integers) -> NDArray[np.float64]:
        offered, wanted, matched = statistics.reshape(-1, 6, 3).sum(1).T
        return 2 * matched / np.maximum(offered + wanted, 1)


Scorer = Bleu | Chrf
SCORERS: dict[str, type[Scorer]] = {"bleu": Bleu, "chrf": Chrf}


def scores(scorer: Scorer, sums: NDArray) -> NDArray[np.float64]:
    """The corpus score for each row of summed statistics."""
    return np.array([scorer.metric._compute_score_from_stats(row).score for row in sums.tolist()])
