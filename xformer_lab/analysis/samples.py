"""The sentences that a probe looks at."""

import numpy as np
import torch
from torch import Tensor

from xformer_lab.data.batching import Batch, Examples, evaluation_groups
from xformer_lab.model.transformer import Transformer
from xformer_lab.symbols import PAD


def sample(examples: Examples, count: int | None, device: torch.device) -> list[Batch]:
    """`count` examples, evenly spaced so that no random number is needed; for None, all."""
    count = min(count or len(examples), len(examples))
    rows = np.arange(count) * len(examples) // count
    groups = evaluation_groups(examples.widths[rows], device)
    return [on(device, examples.batch(rows[group])) for group in groups]


def on(device: torch.device, batch: Batch) -> Batch:
    return Batch._make(x if x is None else x.to(device) for x in batch)


def inputs(model: Transformer, batch: Batch) -> tuple[Tensor | None, Tensor | None]:
    """The model's two arguments, with real-valued features in the model's own precision."""
    if batch.src is not None and batch.src.is_floating_point():
        return batch.src.to(model.output.dtype), batch.tgt
    return batch.src, batch.tgt


def real_tokens(batch: Batch, stack: str) -> Tensor:
    """[B, T], true where the stack's input is no padding."""
    given = batch.src if stack == "encoder" else batch.tgt
    assert given is not None
    if stack == "encoder" and not given.is_floating_point():
        return given != PAD
    # Not by PAD: a short target's EOS is shifted into the padding, where it predicts nothing.
    real = given.new_zeros(given.shape[:2], dtype=torch.bool)
    real.view(-1)[batch.scored] = True
    return real
