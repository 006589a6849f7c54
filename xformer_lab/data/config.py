"""Which data a run learns from, and in what portions."""

from dataclasses import dataclass
from typing import Literal

from xformer_lab.errors import require, require_at_least

MAX_TOKENS = 2048  # in any sentence: attention's cost grows with the square
MAX_CHARACTERS = 32 * MAX_TOKENS  # a longer line is refused without being encoded


@dataclass(frozen=True)
class DataConfig:
    """The data.

    Args:
        path: A folder or a Hugging Face dataset id; unset, the generated corpus.
        src: Language code of the source.
        tgt: Language code of the target. A language model and memorization read this side alone.
        train: Split name or file stem to train on.
        val: Split name or file stem to validate on.
        test: Split name or file stem to test on.
        task: What is learnt. It decides which stacks the model has.
        vocab_size: Pieces in the joint vocabulary; unset, as many as the corpus has, up to 8,000.
        max_length: Training pairs with more pieces on a side are dropped and counted.
        batch_tokens: Tokens a side for each optimizer step, padding included, over all devices.
        micro_tokens: The most tokens a side in one forward pass; unset, by the device's memory.
        examples: Training examples of sorting, convex_hull or memorization; unset, the paper's.
    """

    path: str | None = None
    src: str = "en"
    tgt: str = "de"
    train: str = "train"
    val: str = "val"
    test: str = "test"
    task: Literal["translation", "language_model", "sorting", "convex_hull", "memorization"] = (
        "translation"
    )
    vocab_size: int | None = None
    max_length: int = 256
    batch_tokens: int = 25_000
    micro_tokens: int | None = None
    examples: int | None = None

    def __post_init__(self) -> None:
        require_at_least(2, "data", self, "max_length")
        require_at_least(1, "data", self, "batch_tokens", "micro_tokens", "examples")
        require_at_least(8, "data", self, "vocab_size")
        require(
            self.max_length <= MAX_TOKENS,
            f"data.max_length must be at most {MAX_TOKENS}, not {self.max_length}.",
        )
        require(
            self.examples is None or self.task not in ("translation", "language_model"),
            f"data.examples has no meaning for data.task={self.task}.",
        )
        require(
            self.path is None or self.task not in ("sorting", "convex_hull"),
            f"data.task={self.task} generates its data: leave data.path unset.",
        )
        require(
            self.src != self.tgt or self.task != "translation",
            f"data.src and data.tgt are both {self.src}.",
        )
