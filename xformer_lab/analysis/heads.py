"""What each attention head is worth: the rise in loss when it alone is masked."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.hooks import RemovableHandle

from xformer_lab.analysis.attention import Site, sites
from xformer_lab.data.batching import Batch
from xformer_lab.model.mixers import MultiHead
from xformer_lab.model.scope import Source
from xformer_lab.model.transformer import Transformer


class Change(NamedTuple):
    site: Site
    head: int  # from 1
    loss: float  # nats a token, above the whole model's
    error: float  # its standard error over sentences


def masked(heads: MultiHead, which: list[int]) -> RemovableHandle:
    """A context in which the output of these heads, counted from 0, is zero."""
    return heads.attention.register_forward_hook(
        lambda _, args, y: y.index_fill(
            1, torch.tensor(which, dtype=torch.long, device=y.device), 0
        )
    )


def _losses(model: Transformer, batch: Batch, source: Source | None) -> Tensor:
    """Each sentence's unsmoothed loss [B]. With a `source`, the encoder does not run again."""
    states = (
        model.decode(batch.tgt, source)
        if source and batch.tgt is not None
        else model(batch.src, batch.tgt)
    )
    logits = model.logits(states.flatten(0, 1)[batch.scored])
    losses = torch.nn.functional.cross_entropy(logits, batch.labels, reduction="none").double()
    return losses.new_zeros(len(states)).index_add_(0, batch.scored // states.size(1), losses)


@torch.no_grad()
def importance(model: Transformer, batches: Iterable[Batch]) -> tuple[float, list[Change]]:
    """The whole model's loss a token, and what masking each head adds to it."""
    found = sites(model)
    whole, lengths, rises = [], [], defaultdict(list)
    for batch in batches:
        source = None if batch.src is None or batch.tgt is None else model.encode(batch.src)
        whole.append(_losses(model, batch, source))
        last = batch.src if batch.tgt is None else batch.tgt
        assert last is not None
        lengths.append((batch.scored // last.size(1)).bincount())
        for site, heads in found.items():
            for head in range(heads.heads):
                with masked(heads, [head]):
                    losses = _losses(model, batch, None if site.kind == "encoder" else source)
                rises[site, head].append(losses - whole[-1])

    tokens, changes = torch.cat(lengths), []
    for (site, head), parts in rises.items():
        rise = torch.cat(parts)
        mean = rise.sum() / tokens.sum()
        # Of a ratio of sums, by the delta method: tokens of one sentence are not independent.
        variance = (rise - mean * tokens).square().sum() / (len(rise) - 1) * len(rise)
        changes.append(Change(site, head + 1, float(mean), float(variance.sqrt() / tokens.sum())))
    return float(torch.cat(whole).sum() / tokens.sum()), changes
