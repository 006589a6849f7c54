"""Scoring an evaluation set, in shards. It is always computed in full precision."""

import math
from dataclasses import dataclass, field

import torch

from xformer_lab.data.module import Scored, TaskData
from xformer_lab.data.tasks import Split
from xformer_lab.decoding.beam import beam_search
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.decoding.scores import corpus_scores
from xformer_lab.model.transformer import Transformer
from xformer_lab.training.loss import chunk_rows


@dataclass
class Tally:
    """What one batch contributes."""

    rows: list[int]
    tokens: int
    surprise: float = 0.0  # the unsmoothed negative log-likelihood
    correct: int = 0
    outputs: list[list[int]] | None = None


@dataclass
class Scores:
    metrics: dict[str, float]
    signatures: dict[str, str] = field(default_factory=dict)
    hypotheses: list[str] | None = None


def tally(model: Transformer, scored: Scored, decode: DecodeConfig | None) -> Tally:
    batch = scored.batch
    found = Tally(scored.rows, len(batch.labels))
    with torch.autocast(batch.labels.device.type, enabled=False):
        states = model(batch.src, batch.tgt).flatten(0, 1)[batch.scored]
        rows = chunk_rows(states)
        for x, labels in zip(states.split(rows), batch.labels.split(rows), strict=True):
            logits = model.logits(x)
            found.surprise += torch.nn.functional.cross_entropy(
                logits, labels, reduction="sum"
            ).item()
            if batch.tgt is None:
                found.correct += int((logits.argmax(dim=1) == labels).sum())
        if decode is not None and batch.src is not None and batch.tgt is not None:
            found.outputs = beam_search(model, batch.src, decode)
    return found


def score(own: list[Tally], data: TaskData, split: Split, decode: DecodeConfig) -> Scores:
    """Gather every rank's tallies, and score the whole set once."""
    shares = [own]
    if torch.distributed.is_initialized():
        shares *= torch.distributed.get_world_size()
        torch.distributed.all_gather_object(shares, own)
    tallies = [found for share in shares for found in share]
    evaluation, tokens = data.evaluation(split), sum(found.tokens for found in tallies)

    entropy = math.fsum(found.surprise for found in tallies) / tokens
    scores = Scores({"ppl": math.exp(entropy) if entropy < 700 else math.inf})
    if not evaluation.examples.generative:
        scores.metrics["accuracy"] = sum(found.correct for found in tallies) / tokens

    outputs = {
        row: ids
        for found in tallies
        if found.outputs is not None
        for row, ids in zip(found.rows, found.outputs, strict=True)
    }
    if outputs and evaluation.text and data.task.tokenizer:
        rows = sorted(outputs)
        scores.hypotheses = data.task.tokenizer.decode([outputs[row] for row in rows])
        references = [evaluation.text.references[row] for row in rows]
        metrics, scores.signatures = corpus_scores(
            scores.hypotheses, references, data.config.tgt, decode.tokenize
        )
        scores.metrics |= metrics
    return scores
