"""How well a few paths of one length predict on their own: Figure 4 of Dong et al. 2021."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from xformer_lab.analysis.heads import masked
from xformer_lab.analysis.paths import Path, embedded, first_stack
from xformer_lab.analysis.surgery import layers_of
from xformer_lab.data.batching import Batch
from xformer_lab.model.scope import Scope, Source
from xformer_lab.model.transformer import Stack, Transformer


def draw_path(stack: Stack, length: int, random: np.random.Generator) -> Path:
    """Any of the paths of this length, each as likely as another."""
    layers = layers_of(stack)
    chosen = random.choice(len(layers), length, replace=False)
    return tuple(
        int(random.integers(layer.mixer.heads.heads)) if depth in chosen else None
        for depth, layer in enumerate(layers)
    )


def _standardized(x: Tensor) -> Tensor:
    return torch.nn.functional.layer_norm(x, x.shape[-1:])


def follow(stack: Stack, path: Path, x: Tensor, scope: Scope) -> Tensor:
    """Each chosen head alone, with no skip and no MLP, and then a norm without parameters.

    Attention is computed from the path's own state, so this is no term of the decomposition.
    """
    for layer, head in zip(layers_of(stack), path, strict=True):
        if head is not None:
            norm, heads = layer.around_mixer.norm_before, layer.mixer.heads
            with masked(heads, [other for other in range(heads.heads) if other != head]):
                x = _standardized(layer.mixer(x if norm is None else norm(x), scope))
    return x


@torch.no_grad()
def accuracy(model: Transformer, batches: Sequence[Batch], paths: Sequence[Path] = ()) -> float:
    """Per token, with the sum of `paths` as the first stack's output; for none, the whole model's.

    In a translation model the intact decoder reads that sum, and is given the reference's prefix.
    """
    correct = 0
    for batch in batches:
        if paths:
            stack, (x, scope) = first_stack(model), embedded(model, batch)
            states = _standardized(torch.stack([follow(stack, p, x, scope) for p in paths]).sum(0))
            if batch.src is not None and batch.tgt is not None:
                states = model.decode(batch.tgt, Source(states, scope.padding))
        else:
            states = model(batch.src, batch.tgt)
        predicted = model.logits(states.flatten(0, 1)[batch.scored]).argmax(dim=1)
        correct += int((predicted == batch.labels).sum())
    return correct / sum(len(batch.labels) for batch in batches)


def commonest_label(batches: Sequence[Batch]) -> float:
    """The accuracy of always answering with it."""
    labels = torch.cat([batch.labels for batch in batches])
    return int(labels.bincount().max()) / len(labels)
