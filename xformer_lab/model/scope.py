"""What the tokens of one pass may look at, and what a decoder remembers between passes."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from xformer_lab.model.positions import Positions

State = dict[str, Tensor]


@dataclass
class Scope:
    """The `queries` positions from `start` on, facing the `keys` positions from 0 on."""

    queries: int
    keys: int
    device: torch.device
    padding: Tensor | None = None  # [B, S], true at padding; a causal scope needs none
    causal: bool = False
    start: int = 0
    positions: Positions = field(default_factory=Positions)
    cross: bool = False  # the keys are the source's, and every query faces them alike

    @cached_property
    def query_positions(self) -> Tensor:
        return torch.arange(self.start, self.start + self.queries, device=self.device)

    def mask_between(self, queries: Tensor, keys: Tensor) -> Tensor:
        """What to add to scores, [B or 1, H or 1, *shape], for positions that broadcast."""
        hidden = torch.zeros(1, 1, *keys.shape, dtype=torch.bool, device=self.device)
        if self.causal:
            hidden = hidden | (keys > queries)
        if self.padding is not None:
            hidden = hidden | self.padding[:, None, keys]
        bias = self.positions.bias(keys - queries)
        return torch.where(hidden, -torch.inf, 0.0 if bias is None else bias)

    @cached_property
    def mask(self) -> Tensor:
        """What to add to the scores [B, H, T, S]: -inf where a key is hidden, plus any bias."""
        keys = torch.arange(self.keys, device=self.device)
        return self.mask_between(self.query_positions[:, None], keys[None])


@dataclass
class Source:
    """The encoder's output, with each layer's keys and values of it while decoding."""

    states: Tensor  # [B, S, D]
    padding: Tensor | None
    projected: dict[nn.Module, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @cached_property
    def scope(self) -> Scope:
        return Scope(1, self.states.size(1), self.states.device, self.padding, cross=True)

    def select(self, rows: Tensor) -> "Source":
        return Source(
            self.states[rows],
            None if self.padding is None else self.padding[rows],
            {layer: (k[rows], v[rows]) for layer, (k, v) in self.projected.items()},
        )


@dataclass
class Cache:
    """Each mixer's state after `length` tokens. Every tensor has a row for each hypothesis."""

    length: int = 0
    states: dict[nn.Module, State] = field(default_factory=lambda: defaultdict(dict))

    def reorder(self, rows: Tensor) -> None:
        for state in self.states.values():
            state.update({name: tensor.index_select(0, rows) for name, tensor in state.items()})


def extend(state: State, name: str, new: Tensor) -> Tensor:
    """Append `new` to `state[name]` along the position axis, the last but one."""
    state[name] = torch.cat([state[name], new], dim=-2) if name in state else new
    return state[name]
