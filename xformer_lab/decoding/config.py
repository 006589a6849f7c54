"""How hypotheses are searched for. None of this is stored with the model."""

from dataclasses import dataclass
from typing import Literal

from xformer_lab.errors import require_at_least


@dataclass(frozen=True)
class DecodeConfig:
    """Decoding.

    Args:
        beam: Hypotheses kept at each step; 1 is greedy.
        alpha: Exponent of the length penalty ((5 + length) / 6) ^ alpha.
        extra_length: Tokens by which an output may be longer than its input.
        tokenize: sacreBLEU's tokenizer; unset, chosen by data.tgt. none scores tokenized text.
        average: Score the mean of this many checkpoints, the last ones.
        while_training: Decode at every validation; otherwise only after the last step.
    """

    beam: int = 4
    alpha: float = 0.6
    extra_length: int = 50
    tokenize: Literal["13a", "intl", "zh", "char", "none"] | None = None
    average: int = 1
    while_training: bool = True

    def __post_init__(self) -> None:
        require_at_least(1, "decode", self, "beam", "average")
        require_at_least(0, "decode", self, "alpha", "extra_length")
