"""A small English-to-German corpus from a seeded grammar, for runs that need no download.

Each source has one right translation. Who does what to whom shows in English only in the order of
the words, and in German in their case, so a model that cannot see positions has to guess.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeVar

from xformer_lab.data import lexicon
from xformer_lab.data.lexicon import ACCUSATIVE, DATIVE, NOMINATIVE

LANGUAGES = ("en", "de")
SPLITS = {"val": (0, 300), "test": (300, 600), "train": (600, 20_600)}  # spans of one sequence
MIN_WORDS, MAX_WORDS = 6, 16  # in English

Phrase = tuple[str, str]  # English, German
T = TypeVar("T")


def generate(split: str) -> Iterator[Phrase]:
    """The (English, German) pairs of a split. No sentence occurs twice in the corpus."""
    return islice(_distinct_sentences(), *SPLITS[split])


def _distinct_sentences() -> Iterator[Phrase]:
    grammar, seen = _Grammar(seed=0), set()
    while True:
        english, german = grammar.sentence()
        if english not in seen and MIN_WORDS <= len(english.split()) <= MAX_WORDS:
            seen.add(english)
            yield english[0].upper() + english[1:] + ".", german[0].upper() + german[1:] + "."


class _Grammar:
    def __init__(self, seed: int) -> None:
        # Python promises the same sequence in every version for `random()` alone.
        self.random = random.Random(seed).random

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.random() * len(options))]

    def sentence(self) -> Phrase:
        kind = self.random()
        if kind < 0.6:
            return self.clause(verb_last=False)
        subject = self.noun_phrase(lexicon.BEINGS, NOMINATIVE)
        if kind < 0.8:
            verb, link = self.pick(lexicon.REPORTING), ("that", "dass")
        else:
            verb, link = self.pick(lexicon.INTRANSITIVE), self.pick(lexicon.CONJUNCTIONS)
        english, german = self.clause(verb_last=True)
        return (
            f"{subject[0]} {verb[0]} {link[0]} {english}",
            f"{subject[1]} {verb[1]}, {link[1]} {german}",
        )

    def clause(self, verb_last: bool) -> Phrase:
        subject = self.noun_phrase(lexicon.BEINGS, NOMINATIVE)
        verb, rest = self.predicate()
        german = f"{rest[1]} {verb[1]}" if verb_last else f"{verb[1]} {rest[1]}"
        return f"{subject[0]} {verb[0]} {rest[0]}", f"{subject[1]} {german}"

    def predicate(self) -> tuple[Phrase, Phrase]:
        """A verb, and what follows it in English."""
        kind = self.random()
        if kind < 0.65:
            english, german, case = self.pick(lexicon.TRANSITIVE)
            return (english, german), self.noun_phrase(lexicon.BEINGS, case)
        if kind < 0.85:
            verb, first = self.pick(lexicon.GIVING), self.noun_phrase(lexicon.BEINGS, DATIVE)
            second = self.noun_phrase(lexicon.THINGS, ACCUSATIVE)
        else:
            verb, first = self.pick(lexicon.INTRANSITIVE), self.pick(lexicon.PREPOSITIONS)
            second = self.noun_phrase(lexicon.PLACES, DATIVE)
        return verb, (f"{first[0]} {second[0]}", f"{first[1]} {second[1]}")

    def noun_phrase(self, nouns: Sequence[lexicon.Noun], case: int) -> Phrase:
        article = self.pick(("the", "the", "a"))
        english, german, gender = self.pick(nouns)
        if self.random() < 0.3:
            adjective, stem = self.pick(lexicon.ADJECTIVES)
            english = f"{adjective} {english}"
            german = f"{stem}{lexicon.ENDINGS[article][case][gender]} {german}"
        return f"{article} {english}", f"{lexicon.ARTICLES[article][case][gender]} {german}"
