"""The output projection and label-smoothed cross-entropy, fused."""

from typing import Any

import torch
from torch import Tensor

from xformer_lab.model.basics import product_dtype


def chunk_rows(states: Tensor) -> int:
    """Tokens whose logits exist at one time: few enough for a CPU's cache, enough to fill a GPU."""
    return max(512, 2 * states.size(1)) if states.is_cpu else 8192


def _largest(p: Tensor) -> Tensor:
    """Of each row. Numbers from 0 up are ordered as their bits are, which compare faster."""
    bits = p.view(torch.int16) if p.itemsize == 2 else p
    return bits.amax(dim=1).view(p.dtype)


class _ProjectedLoss(torch.autograd.Function):
    """Each chunk's logits give its loss and its gradients at once, and are then forgotten."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, weight: Tensor, labels: Tensor, smoothing: float
    ) -> Tensor:
        dtype, rows = product_dtype(weight), chunk_rows(states)
        matrix, states = weight.to(dtype), states.to(weight.dtype)
        # The uniform part of the target needs no logits: their mean is states @ mean(weight).
        centre, total = smoothing * weight.mean(dim=0), states.sum(dim=0)
        loss = -(total * centre).sum()
        d_states = (-centre).repeat(len(states), 1)
        d_weight = (-smoothing / len(weight) * total).repeat(len(weight), 1)
        for x, y, d_x in zip(
            states.to(dtype).split(rows), labels.split(rows), d_states.split(rows), strict=True
        ):
            logits, at = x @ matrix.T, (torch.arange(len(y), device=y.device), y)
            top, right = logits.amax(dim=1), logits[at]
            p = torch.softmax(logits, dim=1, out=logits)
            # logsumexp, read off the softmax at its largest entry, which cannot underflow.
            log_total = top.to(loss.dtype) - _largest(p).to(loss.dtype).log()
            loss += (log_total - (1 - smoothing) * right.to(loss.dtype)).sum()
            p[at] -= 1 - smoothing  # scatter_ would copy all of p
            d_x += p @ matrix
            d_weight += p.T @ x
        ctx.save_for_backward(d_states, d_weight)
        return loss

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor, Tensor, None, None]:
        d_states, d_weight = ctx.saved_tensors
        return d_states * d_loss, d_weight * d_loss, None, None


def projected_loss(states: Tensor, weight: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """The sum of cross_entropy(states @ weight.T, labels, label_smoothing) over [N] tokens."""
    return _ProjectedLoss.apply(states, weight, labels, smoothing)
