"""How far a sentence's tokens are from being all alike, layer by layer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import pairwise, takewhile

import numpy as np
import torch
from torch import Tensor

from xformer_lab.analysis.samples import inputs, real_tokens
from xformer_lab.data.batching import Batch
from xformer_lab.model.transformer import Transformer

SENTENCES = 32  # as in Figure 2 of Dong et al.
FLOOR = 1e-13  # a residual under this is mostly float64's rounding

Measure = Callable[[Tensor, Tensor], Tensor]  # states [B, T, D] and real tokens [B, T] -> [B]


def _norm(x: Tensor) -> Tensor:
    """The geometric mean of the largest column sum and the largest row sum."""
    return x.abs().sum(dim=1).amax(dim=1).sqrt() * x.abs().sum(dim=2).amax(dim=1).sqrt()


def residual_norm(x: Tensor, real: Tensor) -> Tensor:
    """||X - 1 mean(X)^T|| of each sentence (Dong et al. 2021)."""
    padding = ~real[..., None]
    # Differences from the first token have the same residual, and their mean rounds far less.
    apart = (x - x[:, :1]).masked_fill(padding, 0)
    residual = apart - apart.sum(dim=1, keepdim=True) / real.sum(dim=1)[:, None, None]
    return _norm(residual.masked_fill(padding, 0))


def relative_residual(x: Tensor, real: Tensor) -> Tensor:
    """That over ||X||, and 0 for X = 0."""
    whole = _norm(x.masked_fill(~real[..., None], 0))
    return torch.where(whole == 0, 0, residual_norm(x, real) / whole)


def effective_rank(x: Tensor, real: Tensor) -> Tensor:
    """exp of the entropy of each sentence's singular values, as shares of their sum."""
    x = x.masked_fill(~real[..., None], 0)
    finite = x.isfinite().all(dim=(1, 2))  # the SVD raises for a network that overflows
    values = torch.linalg.svdvals(x.masked_fill(~finite[:, None, None], 0))
    total = values.sum(dim=1)
    rank = torch.special.entr(values / total[:, None]).sum(dim=1).exp()
    return rank.masked_fill(total == 0, 0).masked_fill(~finite, torch.nan)


def layer_states(model: Transformer, batch: Batch) -> dict[str, list[Tensor]]:
    """For each stack, the embeddings with their positions, and then each layer's output."""
    states: dict[str, list[Tensor]] = {name: [] for name in model.config.stacks}
    with ExitStack() as hooks:
        for name, found in states.items():
            layers = getattr(model, name).layers
            hooks.enter_context(
                layers[0].register_forward_pre_hook(lambda _, args, to=found: to.append(args[0]))
            )
            for layer in layers:
                hooks.enter_context(
                    layer.register_forward_hook(lambda _, args, y, to=found: to.append(y))
                )
        model(*inputs(model, batch))
    return states


@torch.no_grad()
def by_layer(model: Transformer, batches: Iterable[Batch], *measures: Measure) -> dict[str, Tensor]:
    """For each stack, [measures, layers + 1, sentences].

    A sentence of one token has rank 1 whatever the model does, and is left out.
    """
    found = defaultdict(list)
    for batch in batches:
        for stack, states in layer_states(model, batch).items():
            real = real_tokens(batch, stack)
            values = [torch.stack([measure(x, real) for x in states]) for measure in measures]
            found[stack].append(torch.stack(values)[..., real.sum(dim=1) > 1])
    return {stack: torch.cat(parts, dim=-1) for stack, parts in found.items()}


def collapse_order(relative: Sequence[float], norms: Sequence[float]) -> float | None:
    """The p that best fits norms[l + 1] = c norms[l]^p: 1 is exponential decay, 3 the paper's.

    The fit is over the last unbroken fall above the floor. None unless that spans two layers, and
    the relative residual has by then fallen to a hundredth of the embeddings'.
    """
    end = len(list(takewhile(lambda r: r > FLOOR, relative)))
    start = max((n for n in range(1, end) if norms[n] >= norms[n - 1]), default=0)
    if end - start < 3 or relative[end - 1] > relative[0] / 100:
        return None
    before, after = np.log(list(pairwise(norms[start:end]))).T
    return float(np.polyfit(before, after, 1)[0])
