"""Batched beam search with a key/value cache."""

import torch
from torch import Tensor

from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.model.scope import Cache
from xformer_lab.model.transformer import Transformer
from xformer_lab.symbols import BOS, EOS, PAD

_BLOCK = 32


def length_penalty(length: Tensor | int, alpha: float) -> Tensor | float:
    return ((5 + length) / 6) ** alpha


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k highest scores and their columns."""
    rows, columns = scores.shape
    if not scores.is_cpu or columns < 8 * k * _BLOCK:
        return scores.topk(min(k, columns))
    # topk is slow on a CPU and amax is fast. Deal the columns into groups: the k highest scores lie
    # in the k groups with the highest maxima, or in the remainder.
    groups = columns // _BLOCK
    best = scores[:, : groups * _BLOCK].view(rows, _BLOCK, groups).amax(dim=1).topk(k).indices
    members = (best[..., None] + groups * torch.arange(_BLOCK)).flatten(1)
    members = torch.cat([members, torch.arange(groups * _BLOCK, columns).expand(rows, -1)], dim=1)
    values, at = scores.gather(1, members).topk(k)
    return values, members.gather(1, at)


@torch.no_grad()
def beam_search(model: Transformer, src: Tensor, config: DecodeConfig) -> list[list[int]]:
    """The best output for each row of `src` [B, S], with no EOS. An empty input gives none.

    A hypothesis scores its log-probability over the length penalty, EOS counted. A sentence's
    search ends once no open hypothesis could beat its best finished one at any length.
    """
    device, lengths = src.device, (src != PAD).sum(dim=1)
    limits = torch.where(lengths > 1, lengths + config.extra_length, 1)
    limits = limits.clamp(max=model.decoder.positions.limit or 2**31)
    outputs: list[list[int]] = [[] for _ in src]

    # These have a row for each sentence that is still open, and a column for each hypothesis.
    source, cache = model.encode(src), Cache()
    sentences = torch.arange(len(src), device=device)
    best = torch.full((len(src),), -torch.inf, device=device)
    scores = torch.zeros(len(src), 1, device=device)
    tokens = torch.full((len(src), 1, 1), BOS, device=device)

    while len(sentences):
        count, width, length = tokens.shape
        states = model.decode(tokens[:, :, -1].view(-1, 1), source, cache)
        logits = model.logits(states[:, 0])
        log_probs = torch.log_softmax(logits, dim=-1, out=logits)
        log_probs[:, PAD] = log_probs[:, BOS] = -torch.inf
        values, words = top_k(log_probs, config.beam)

        # At its limit a hypothesis can only end.
        full = (limits == length).repeat_interleave(width)[:, None]
        values = torch.where(full, log_probs[:, EOS, None], values)
        words = words.masked_fill(full, EOS)

        candidates = (scores.view(-1, 1) + values).view(count, -1)
        scores, picks = candidates.topk(min(config.beam, candidates.size(1)))
        parents = picks // values.size(1) + width * torch.arange(count, device=device)[:, None]
        words = words.view(count, -1).gather(1, picks)
        tokens = torch.cat([tokens.flatten(0, 1)[parents], words[..., None]], dim=2)

        ended = words == EOS
        finished, which = scores.masked_fill(~ended, -torch.inf).max(dim=1)
        finished = finished / length_penalty(length, config.alpha)
        better = finished > best
        winners = tokens[better, which[better], 1:-1].tolist()
        for sentence, output in zip(sentences[better].tolist(), winners, strict=True):
            outputs[sentence] = output
        best = torch.where(better, finished, best)

        scores = scores.masked_fill(ended, -torch.inf)
        open_ = scores.amax(dim=1) / length_penalty(limits, config.alpha) > best
        if not open_.all():
            source = source.select(open_)
            sentences, limits, best, scores, tokens, parents = (
                x[open_] for x in (sentences, limits, best, scores, tokens, parents)
            )
        cache.reorder(parents.flatten())
    return outputs
