"""A stack as an ensemble of paths (Dong et al. 2021).

A path picks one head, or the skip, in each layer. Its length is the number of heads that it picks.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from xformer_lab.analysis.attention import recording, weights
from xformer_lab.analysis.samples import inputs, real_tokens
from xformer_lab.analysis.surgery import layers_of
from xformer_lab.data.batching import Batch
from xformer_lab.errors import require
from xformer_lab.model.mixers import MultiHead, SelfAttention
from xformer_lab.model.norms import LayerNorm, RmsNorm
from xformer_lab.model.scope import Scope
from xformer_lab.model.transformer import Layer, Stack, Sublayer, Transformer

Path = tuple[int | None, ...]  # the head in each layer, None for the skip
Terms = dict[Any, Tensor]  # each [B, T, D]

REST = "rest"  # the term that starts at a bias or in an MLP, not at the embeddings


def each_path(path: Path | None, head: int | None) -> Path:
    """Keeps every path apart: (H + 1)^L terms."""
    return (*(path or ()), head)


def each_length(length: int | None, head: int | None) -> int:
    """Sums the paths of one length as it goes: L + 1 terms."""
    return (length or 0) + (head is not None)


def first_stack(model: Transformer) -> Stack:
    """The one that reads the embeddings alone: the encoder, or a language model's decoder."""
    name = model.config.stacks[0]
    stack = getattr(model, name)
    require(
        type(stack.layers[0].mixer).forward is SelfAttention.forward,
        f"Paths run through self-attention's heads, and the {name}'s mixer is "
        f"{type(stack.layers[0].mixer).__name__}.",
    )
    return stack


def counts(stack: Stack) -> dict[int, int]:
    """The number of paths of each length."""
    layer, depth = layers_of(stack)[0], len(stack.layers)
    lengths = range(depth + 1) if layer.around_mixer.skip else [depth]
    return {n: math.comb(depth, n) * layer.mixer.heads.heads**n for n in lengths}


def embedded(model: Transformer, batch: Batch) -> tuple[Tensor, Scope]:
    name, stack, (src, tgt) = model.config.stacks[0], first_stack(model), inputs(model, batch)
    x = model.embed(cast(Tensor, tgt if src is None else src), name)
    padding = None if stack.causal else ~real_tokens(batch, name)
    scope = Scope(x.size(1), x.size(1), x.device, padding, stack.causal, positions=stack.positions)
    return stack.positions.embed(x, scope.query_positions), scope


def _head_map(heads: MultiHead, head: int, p: Tensor, x: Tensor, biased: bool) -> Tensor:
    """P_h X W_V,h W_O,h for attention weights `p`; if `biased`, with the values' bias."""
    own = slice(head * (width := heads.value.out_features // heads.heads), (head + 1) * width)
    v = nn.functional.linear(x, heads.value.weight[own], heads.value.bias[own] if biased else None)
    return p[:, head] @ v @ heads.output.weight[:, own].T


def _attend(layer: Layer, x: Tensor, scope: Scope) -> Tensor:
    """The layer's attention weights [B, H, T, T] for the mixer's input `x`."""
    with recording({0: layer.mixer.heads}) as seen:
        layer.mixer(x, scope)
    return weights(layer.mixer.heads, *seen[0])


def _normalized(norm: nn.Module | None, terms: Terms) -> Terms:
    """A norm is linear once each token's scale is known, and the sum of the terms gives that."""
    if norm is None:
        return terms
    require(
        type(norm) in (LayerNorm, RmsNorm),
        f"Paths pass through LayerNorm and RmsNorm, and this model has {type(norm).__name__}.",
    )
    assert isinstance(norm, RmsNorm)
    if isinstance(norm, LayerNorm):
        terms = {key: x - x.mean(dim=-1, keepdim=True) for key, x in terms.items()}
    scale = norm.weight * (total(terms).square().mean(dim=-1, keepdim=True) + norm.eps).rsqrt()
    terms = {key: x * scale for key, x in terms.items()}
    return terms | {REST: terms[REST] + norm.bias} if isinstance(norm, LayerNorm) else terms


def total(terms: Terms) -> Tensor:
    return cast(Tensor, sum(terms.values()))


def _through_heads(
    layer: Layer, terms: Terms, scope: Scope, group: Callable[[Any, int | None], Hashable]
) -> Terms:
    around, heads = layer.around_mixer, layer.mixer.heads
    given = _normalized(around.norm_before, terms)
    p = _attend(layer, total(given), scope)
    out: Terms = {REST: around.scale * heads.output.bias}
    for key, x in given.items():
        ways: dict[int | None, Tensor] = {None: terms[key]} if around.skip else {}
        for head in range(heads.heads):
            ways[head] = around.scale * _head_map(heads, head, p, x, biased=key == REST)
        for way, y in ways.items():
            to = REST if key == REST else group(key, way)
            out[to] = out.get(to, 0) + y
    return _normalized(around.norm_after, out)


def _past_mlp(ffn: nn.Module, around: Sublayer, terms: Terms) -> Terms:
    """An MLP is not linear, so paths take its skip, and what it adds goes to the rest."""
    added = around.scale * ffn(total(_normalized(around.norm_before, terms)))
    kept = {key: x * around.skip for key, x in terms.items()}
    return _normalized(around.norm_after, kept | {REST: kept[REST] + added})


@torch.no_grad()
def decompose(
    model: Transformer, batch: Batch, group: Callable[[Any, int | None], Hashable] = each_length
) -> Terms:
    """Terms P_path X W_path that sum, with the one called REST, to the first stack's output."""
    stack, (x, scope) = first_stack(model), embedded(model, batch)
    terms: Terms = {None: x, REST: torch.zeros_like(x)}
    for layer in layers_of(stack):
        terms = _through_heads(layer, terms, scope, group)
        if layer.ffn is not None:
            terms = _past_mlp(layer.ffn, layer.around_ffn, terms)
    return _normalized(stack.final_norm, terms)


@dataclass(frozen=True)
class Contributions:
    """By length, and for REST."""

    norm: dict[Any, float]  # the term's Frobenius norm over the output's
    share: dict[Any, float]  # its component along the output; these sum to 1
    error: float  # the largest difference between the sum of the terms and the output


@torch.no_grad()
def contributions(model: Transformer, batches: Iterable[Batch]) -> Contributions:
    squares, products, whole, error = 0.0, 0.0, 0.0, 0.0
    for batch in batches:
        (src, tgt), real = inputs(model, batch), real_tokens(batch, model.config.stacks[0])
        output = model(src, tgt if src is None else None)[real]
        terms = decompose(model, batch)
        parts = torch.stack(list(terms.values()))[:, real]  # [terms, tokens, D]
        squares += parts.square().sum(dim=(1, 2)).cpu().numpy()
        products += (parts * output).sum(dim=(1, 2)).cpu().numpy()
        whole += float(output.square().sum())
        error = max(error, float((parts.sum(dim=0) - output).abs().max()))
    norm, share = (
        dict(zip(terms, np.asarray(x).tolist(), strict=True))
        for x in (np.sqrt(squares / whole), products / whole)
    )
    return Contributions(norm, share, error)
