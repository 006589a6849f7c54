import re
from collections import Counter

import pytest

from xformer_lab.data import lexicon
from xformer_lab.data.grammar import generate
from xformer_lab.hashing import fingerprint

# Written out from German grammar, not taken from the lexicon's tables: "small" with each article.
DECLENSION = {
    "nominative": "der kleine Hund, die kleine Katze, das kleine Kind, "
    "ein kleiner Hund, eine kleine Katze, ein kleines Kind",
    "accusative": "den kleinen Hund, die kleine Katze, das kleine Kind, "
    "einen kleinen Hund, eine kleine Katze, ein kleines Kind",
    "dative": "dem kleinen Hund, der kleinen Katze, dem kleinen Kind, "
    "einem kleinen Hund, einer kleinen Katze, einem kleinen Kind",
}


@pytest.fixture(scope="module")
def splits():
    return {name: list(generate(name)) for name in ("train", "val", "test")}


def test_no_sentence_occurs_twice_in_either_language(splits):
    assert [len(pairs) for pairs in splits.values()] == [20_000, 300, 300]
    for side in zip(*(pair for pairs in splits.values() for pair in pairs), strict=True):
        assert len(set(side)) == 20_600


def test_the_corpus_never_changes_unnoticed(splits):
    assert fingerprint(splits) == "d52e030d7e774b3d"


def test_evaluation_needs_no_word_that_training_lacks(splits):
    words = {name: set(re.findall(r"\w+", str(pairs))) for name, pairs in splits.items()}
    assert words["val"] | words["test"] <= words["train"]


@pytest.mark.parametrize(
    ("case", "pattern"),
    [
        ("nominative", r"(?:dass|weil) (\w+ klein\w+ (?:Hund|Katze|Kind))\b"),
        ("accusative", r"(?:sieht|hört|liebt) (\w+ klein\w+ (?:Hund|Katze|Kind))\b"),
        ("dative", r"(?:hilft|folgt|dankt|gibt) (\w+ klein\w+ (?:Hund|Katze|Kind))\b"),
    ],
)
def test_articles_and_adjectives_agree_in_case_and_gender(splits, case, pattern):
    found = {phrase for _, german in splits["train"] for phrase in re.findall(pattern, german)}
    assert found == set(DECLENSION[case].split(", "))


def test_the_verb_is_last_in_subordinate_clauses_only(splits):
    verbs = {verb[1] for verb in lexicon.TRANSITIVE + lexicon.INTRANSITIVE + lexicon.GIVING}
    kinds = Counter(
        (bool(re.search(", (dass|weil|obwohl|während) ", german)), german[:-1].split()[-1] in verbs)
        for _, german in splits["train"]
    )
    assert set(kinds) == {(True, True), (False, False)}
    assert min(kinds.values()) > 5000


def test_the_same_words_in_another_order_have_another_translation(splits):
    bags = Counter(tuple(sorted(english.lower()[:-1].split())) for english, _ in splits["train"])
    assert sum(count > 1 for count in bags.values()) > 100
