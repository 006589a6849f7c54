"""Corpus scores, by sacreBLEU, against the raw references."""

import re
from collections.abc import Sequence

from sacrebleu.metrics import BLEU, CHRF

from xformer_lab.errors import require

# sacreBLEU's own choice for Japanese and Korean needs MeCab; characters need nothing, and serve
# every script that is written without spaces.
_TOKENIZERS = {"zh": "zh", "ja": "char", "ko": "char", "th": "char"}


def split_compounds(sentence: str) -> str:
    """The paper's BLEU counts `a-b` as three tokens."""
    return re.sub(r"(\S)-(\S)", r"\1 - \2", sentence)


def corpus_scores(
    hypotheses: Sequence[str], references: Sequence[str], language: str, tokenize: str | None = None
) -> tuple[dict[str, float], dict[str, str]]:
    """Each metric's score, and its signature."""
    require(
        len(hypotheses) == len(references),
        f"{len(hypotheses)} hypotheses cannot be scored against {len(references)} references.",
    )
    tokenize = tokenize or _TOKENIZERS.get(re.split("[-_]", language.lower())[0], "13a")
    bleu = BLEU(tokenize=tokenize, force=True)
    scores, signatures = {}, {}
    for name, metric, prepare in (
        ("bleu", bleu, str),
        ("chrf", CHRF(), str),
        ("bleu_compound", bleu, split_compounds),
    ):
        prepared = [prepare(line) for line in references]
        scores[name] = metric.corpus_score([prepare(line) for line in hypotheses], [prepared]).score
        signatures[name] = str(metric.get_signature())
    signatures["bleu_compound"] += "|compounds:split"
    return scores, signatures
