import pytest
import sacrebleu

from xformer_lab.decoding.scores import corpus_scores
from xformer_lab.errors import UserError


def test_compound_split_bleu_is_an_extra_labelled_score():
    hypotheses, references = ["Ein altes T-Shirt liegt da ."], ["Ein altes Polo-Shirt liegt da ."]
    scores, signatures = corpus_scores(hypotheses, references, "de")
    assert scores["bleu"] == sacrebleu.corpus_bleu(hypotheses, [references]).score
    assert scores["chrf"] == sacrebleu.corpus_chrf(hypotheses, [references]).score
    split = sacrebleu.corpus_bleu(
        ["Ein altes T ##AT##-##AT## Shirt liegt da ."],
        [["Ein altes Polo ##AT##-##AT## Shirt liegt da ."]],
        tokenize="none",
    )
    assert scores["bleu_compound"] == split.score > scores["bleu"]
    assert signatures["bleu_compound"] == signatures["bleu"] + "|compounds:split"


@pytest.mark.parametrize(
    ("language", "tokenizer", "hypothesis", "reference"),
    [
        ("zh", "zh", "猫在垫子上睡觉。", "狗在垫子上睡觉。"),
        ("zh_TW", "zh", "貓在墊子上睡覺。", "狗在墊子上睡覺。"),
        ("ja", "char", "猫がマットで寝ている。", "犬がマットで寝ている。"),
        ("ar", "13a", "القطة تنام على السجادة الحمراء هنا", "الكلبة تنام على السجادة الحمراء هنا"),
    ],
)
def test_the_tokenizer_follows_the_language(language, tokenizer, hypothesis, reference):
    scores, signatures = corpus_scores([hypothesis], [reference], language)
    assert f"tok:{tokenizer}|" in signatures["bleu"]
    assert 70 < scores["bleu"] < 100


def test_too_few_hypotheses_are_refused():
    with pytest.raises(UserError, match="1 hypotheses"):
        corpus_scores(["a"], ["a", "b"], "de")
