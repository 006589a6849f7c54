"""Where a model's attention heads are, and what they attend to."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from xformer_lab.analysis.samples import inputs
from xformer_lab.analysis.surgery import layers_of
from xformer_lab.data.batching import Batch
from xformer_lab.errors import require
from xformer_lab.model.mixers import MultiHead
from xformer_lab.model.scope import Scope
from xformer_lab.model.transformer import Transformer

Key = TypeVar("Key")


class Site(NamedTuple):
    kind: str  # encoder, decoder or cross
    layer: int  # from 1, as layer 0 is the embeddings


def sites(model: Transformer) -> dict[Site, MultiHead]:
    """Every multi-head attention, those inside a user's own mixer included."""
    found = {}
    for stack in model.config.stacks:
        for depth, layer in enumerate(layers_of(getattr(model, stack)), 1):
            inside = [part for part in layer.mixer.modules() if isinstance(part, MultiHead)]
            require(len(inside) <= 1, f"The {stack}'s mixer holds more than one MultiHead.")
            if inside:
                found[Site(stack, depth)] = inside[0]
            if layer.cross is not None:
                found[Site("cross", depth)] = layer.cross.heads
    require(bool(found), "This model has no attention heads: its mixer holds no MultiHead.")
    return found


def weights(heads: MultiHead, q: Tensor, k: Tensor, v: Tensor, scope: Scope) -> Tensor:
    """The matrices [B, H, T, S] that the heads multiply their values by.

    They are read off the output for one-hot values, so a plug-in needs no `weights` method.
    """
    keys, width = v.shape[-2:]
    one_hot = torch.eye(keys, keys + -keys % width, dtype=v.dtype, device=v.device)
    columns = [
        heads.attention.forward(q, k, x.expand_as(v).contiguous(), scope)
        for x in one_hot.split(width, 1)
    ]
    found, output = torch.cat(columns, dim=-1)[..., :keys], heads.attention.forward(q, k, v, scope)
    require(
        not (found @ v - output).abs().max() > 1e-3 * v.abs().max(),
        f"{type(heads.attention).__name__} has no attention weights: its output is not linear "
        "in the values.",
    )
    return found


@contextmanager
def recording(where: Mapping[Key, MultiHead]) -> Iterator[dict[Key, tuple[Any, ...]]]:
    """The arguments (q, k, v, scope) with which each of these last attended."""
    seen: dict[Key, tuple[Any, ...]] = {}
    with ExitStack() as hooks:
        for key, heads in where.items():
            hooks.enter_context(
                heads.attention.register_forward_pre_hook(
                    lambda _, args, key=key: seen.update({key: args})
                )
            )
        yield seen


@torch.no_grad()
def maps(model: Transformer, batch: Batch) -> dict[Site, Tensor]:
    """[B, H, T, S] for each site."""
    found = sites(model)
    with recording(found) as seen:
        model(*inputs(model, batch))
    return {site: weights(found[site], *arguments) for site, arguments in seen.items()}
