"""Examples, and their division into steps, shares and padded batches."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from xformer_lab.data.encoding import Sentences
from xformer_lab.hashing import derive_seed
from xformer_lab.symbols import BOS, EOS, PAD


class Batch(NamedTuple):
    """One forward pass."""

    src: Tensor | None  # [B, S] ids or [B, S, F] features
    tgt: Tensor | None  # [B, T]: BOS, then the labels but for the last
    scored: Tensor  # [N]: where the labels stand in the flattened output, padding left out
    labels: Tensor  # [N]


class Step(NamedTuple):
    """One device's share of an optimizer step."""

    batches: list[Batch]
    tokens: int  # labels in the whole step, on all devices


def ragged(rows: Sequence[Sequence[int]], end: bool = True) -> Sentences:
    tail = [EOS] if end else []
    ids = np.fromiter(chain.from_iterable([*row, *tail] for row in rows), np.int64)
    return Sentences(ids, np.cumsum([0, *(len(row) + len(tail) for row in rows)]))


def padded(side: Sentences, rows: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The rows, padded on the right, and the mask of what is not padding."""
    starts, ends = side.offsets[rows, None], side.offsets[rows + 1, None]
    at = starts + np.arange((ends - starts).max())
    real = at < ends
    values = side.ids[np.where(real, at, starts)]
    if values.dtype.kind != "f":
        values = np.where(real, values, PAD).astype(np.int64)
    return torch.from_numpy(np.asarray(values)), real


@dataclass(frozen=True)
class Examples:
    src: Sentences | None
    labels: Sentences
    generative: bool = True  # a decoder produces the labels; otherwise each input token has one

    def __len__(self) -> int:
        return len(self.labels.offsets) - 1

    @cached_property
    def lengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each source and each target."""
        src, tgt = (np.diff(side.offsets) for side in (self.src or self.labels, self.labels))
        return src.astype(np.int16), tgt.astype(np.int16)

    @cached_property
    def widths(self) -> np.ndarray:
        """What each example costs of a token budget: its longer side."""
        return np.maximum(*self.lengths)

    def batch(self, rows: np.ndarray) -> Batch:
        labels, real = padded(self.labels, rows)
        scored = torch.from_numpy(np.flatnonzero(real))
        src = None if self.src is None else padded(self.src, rows)[0]
        tgt = torch.nn.functional.pad(labels[:, :-1], (1, 0), value=BOS)
        return Batch(src, tgt if self.generative else None, scored, labels.flatten()[scored])

    def step(self, rows: np.ndarray, rank: int, ranks: int, micro_tokens: int) -> Step:
        share = rows[rank::ranks]
        if len(share):
            most = max(1, micro_tokens // int(self.widths[share].max()))
            batches = [self.batch(part) for part in np.array_split(share, -(-len(share) // most))]
        else:  # a device with nothing to learn must still join in the exchange of gradients
            idle = self.batch(rows[:1])
            batches = [idle._replace(scored=idle.scored[:0], labels=idle.labels[:0])]
        return Step(batches, int(self.lengths[1][rows].sum()))


def pack(order: np.ndarray, widths: np.ndarray, budget: int) -> list[np.ndarray]:
    """Cut `order`, which is sorted by width, into groups of at most `budget` padded tokens.

    An example that exceeds the budget by itself is a group by itself.
    """
    groups, start = [], 0
    while start < len(order):
        sizes = range(1, min(len(order) - start, budget) + 1)
        size = bisect_right(sizes, budget, key=lambda n: n * int(widths[order[start + n - 1]]))
        groups.append(order[start : start + max(1, size)])
        start += len(groups[-1])
    return groups


def evaluation_groups(lengths: np.ndarray, device: torch.device) -> list[np.ndarray]:
    """Batches by source length, so that `test` and `translate` form the same ones."""
    budget = 4096 if device.type == "cpu" else 8192
    # However short a source is, its output and the search's memory can grow long.
    return pack(np.argsort(lengths, kind="stable"), np.maximum(lengths, 16), budget)


class Plan:
    """Which examples each optimizer step sees. It depends on the data, the budget and the seed.

    So every variant sees the same batches, on any number of devices, and after any restart.
    """

    def __init__(self, examples: Examples, batch_tokens: int, seed: int) -> None:
        self.widths, self.batch_tokens, self.seed = examples.widths, batch_tokens, seed
        self.epoch, self.groups = 0, self._draw(0)

    def __len__(self) -> int:
        """Steps in an epoch; the same in each, as the sorted widths are."""
        return len(self.groups)

    def __getitem__(self, step: int) -> np.ndarray:
        epoch, index = divmod(step, len(self))
        if epoch != self.epoch:
            self.epoch, self.groups = epoch, self._draw(epoch)
        return self.groups[index]

    def _draw(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng(derive_seed("batches", self.seed, epoch))
        shuffled = random.permutation(len(self.widths))
        order = shuffled[np.argsort(self.widths[shuffled], kind="stable")]
        groups = pack(order, self.widths, self.batch_tokens)
        return [groups[i] for i in random.permutation(len(groups))]
