"""What normalizes a token. `model.norm` says where it stands."""

import torch
from torch import Tensor, nn

from xformer_lab.model.config import ModelConfig


class Normalizer(nn.Module):
    """Stands in LayerNorm's place: [B, T, D] -> [B, T, D]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()


class RmsNorm(Normalizer):
    def __init__(self, config: ModelConfig, eps: float = 1e-5) -> None:
        super().__init__(config)
        self.eps = eps
        self.weight = nn.Parameter(torch.ones(config.d_model))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        return nn.functional.rms_norm(x, self.weight.shape, self.weight, self.eps)


class LayerNorm(RmsNorm):
    def __init__(self, config: ModelConfig, eps: float = 1e-5) -> None:
        super().__init__(config, eps)
        self.bias = nn.Parameter(torch.zeros(config.d_model))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        return nn.functional.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)
