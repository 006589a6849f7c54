"""An example plug-in: attention's place is taken by a fixed, fading average."""

import torch
from torch import Tensor, nn

from xformer_lab.model.config import ModelConfig
from xformer_lab.model.mixers import Mixer
from xformer_lab.model.scope import Scope


class FadingAverage(Mixer):
    def __init__(self, config: ModelConfig, causal: bool, fade: float = 1.0) -> None:
        super().__init__(config, causal)
        self.fade = fade
        self.linear = nn.Linear(config.d_model, config.d_model)

    def forward(self, x: Tensor, scope: Scope) -> Tensor:  # [B, T, D] -> [B, T, D]
        at = torch.arange(x.size(1), device=x.device)
        scores = -self.fade * (at[:, None] - at).abs()
        # scope.mask is -inf at padding and, in the decoder, at later tokens.
        weights = (scores + scope.mask[:, 0]).softmax(dim=-1)
        return self.linear(weights @ x)
