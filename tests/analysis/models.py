"""Small models and batches for the probes, and parts that a user might write."""

import numpy as np
import torch

from xformer_lab.data.batching import Examples, ragged
from xformer_lab.model.attention import Attention, ScaledDot
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.mixers import Mixer, SelfAttention
from xformer_lab.model.norms import Normalizer
from xformer_lab.model.transformer import Transformer

VOCABULARY = 40


def model(architecture="encoder", shaken=True, **settings):
    """In float64. If `shaken`, no bias is 0, no gain is 1 and no attention is uniform."""
    torch.manual_seed(0)
    small = {"layers": 3, "d_model": 16, "d_ff": 24, "heads": 2}
    made = Transformer(ModelConfig(VOCABULARY, architecture, **small | settings)).double().eval()
    for parameter in made.parameters() if shaken else ():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return made.requires_grad_(False)


def examples(architecture="encoder", lengths=(7, 3, 5)):
    random = np.random.default_rng(0)

    def side(sizes, end=True):
        return ragged([random.integers(4, VOCABULARY, n).tolist() for n in sizes], end)

    if architecture == "encoder":
        return Examples(side(lengths, False), side(lengths, False), generative=False)
    return Examples(side(lengths) if "-" in architecture else None, side(lengths[::-1]))


def batch(architecture="encoder", lengths=(7, 3, 5)):
    return examples(architecture, lengths).batch(np.arange(len(lengths)))


class Kernel(Attention):
    """Linear attention, which has no `scores` and no `weights`."""

    def forward(self, q, k, v, scope):
        similarity = q.sigmoid() @ k.sigmoid().mT * scope.mask.exp()
        return similarity @ v / similarity.sum(dim=-1, keepdim=True)


class Squashed(ScaledDot):
    def forward(self, q, k, v, scope):
        return super().forward(q, k, v, scope).tanh()


class Gated(Mixer):
    def __init__(self, config, causal):
        super().__init__(config, causal)
        self.inner = SelfAttention(config, causal)

    def forward(self, x, scope):
        return self.inner(x, scope) * x.sigmoid()


class Tanh(Normalizer):
    def forward(self, x):
        return x.tanh()
