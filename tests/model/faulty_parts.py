"""One faulty part of each kind, and a sound one."""

import torch
from torch import nn

from xformer_lab.model.attention import ScaledDot
from xformer_lab.model.feed_forward import Relu
from xformer_lab.model.mixers import Mixer
from xformer_lab.model.norms import Normalizer
from xformer_lab.model.positions import Positions, Sinusoidal


class Mean(Mixer):
    def __init__(self, config, causal):
        super().__init__(config, causal)
        self.linear = nn.Linear(config.d_model, config.d_model)

    def forward(self, x, scope):
        return self.linear(scope.mask[:, 0].softmax(-1) @ x)


class MeanOfAll(Mean):
    def forward(self, x, scope):
        return self.linear(x.mean(1, keepdim=True).expand_as(x))


class MeanWithPadding(Mean):
    def forward(self, x, scope):
        return super().forward(x, scope) if scope.causal else MeanOfAll.forward(self, x, scope)


class Forgetful(Mean):
    def step(self, x, scope, state):
        return self.linear(x)


class OwnMemory(Mean):
    """Keeps its state where beam search cannot reorder it."""

    def step(self, x, scope, state):
        self.total = x + (self.total if scope.start else 0)
        return self.linear(self.total / scope.keys)


class Unmasked(ScaledDot):
    def weights(self, q, k, scope):
        return self.scores(q, k).softmax(-1)


class PeekingPositions(Positions):
    def embed(self, x, positions):
        return x + x.roll(-1, dims=1)


class RestartingPositions(Sinusoidal):
    def embed(self, x, positions):
        return super().embed(x, torch.arange(x.size(1)))


class PeekingFfn(Relu):
    def forward(self, x):
        return super().forward(x + 0.05 * x.roll(-1, dims=1))


class IdleFfn(Relu):
    def __init__(self, config):
        super().__init__(config)
        self.spare = nn.Parameter(torch.ones(3))


class BatchNorm(Normalizer):
    def __init__(self, config):
        super().__init__(config)
        self.norm = nn.BatchNorm1d(config.d_model)

    def forward(self, x):
        return self.norm(x.mT).mT


class GatedLeak(MeanOfAll):
    """Leaks only once training has opened its gate."""

    def __init__(self, config, causal):
        super().__init__(config, causal)
        self.gate = nn.Parameter(torch.zeros(config.d_model))

    def forward(self, x, scope):
        return self.gate * super().forward(x, scope)
