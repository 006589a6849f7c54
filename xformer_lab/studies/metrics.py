"""The scores that a run can hold, and how to read them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    key: str  # as in result.json, without the split
    name: str
    digits: int = 2
    higher_is_better: bool = True
    decoded: bool = False  # scored on the output of beam search


# In the order of the table's columns.
METRICS = {
    metric.key: metric
    for metric in (
        Metric("ppl", "PPL", digits=3, higher_is_better=False),
        Metric("bleu", "BLEU", decoded=True),
        Metric("chrf", "chrF", decoded=True),
        Metric("bleu_compound", "compound-split BLEU", decoded=True),
        Metric("accuracy", "accuracy", digits=4),
    )
}

# With no metric named, a study is judged by the first of these that its runs hold.
PREFERENCE = ("bleu", "accuracy", "chrf", "ppl", "bleu_compound")
