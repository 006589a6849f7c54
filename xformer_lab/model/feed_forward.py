"""The sublayers that work on each token alone."""

from torch import Tensor, nn

from xformer_lab.model.basics import Dropout, Linear
from xformer_lab.model.config import ModelConfig


class FeedForward(nn.Module):
    """Stands in the FFN's place: [B, T, D] -> [B, T, D]."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()


class Relu(FeedForward):
    """max(0, x W_1 + b_1) W_2 + b_2"""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.inner = Linear("inner", config.d_model, config.d_ff)
        self.dropout = Dropout(config.activation_dropout)
        self.outer = Linear("outer", config.d_ff, config.d_model, gain=config.output_gain)

    def hidden(self, x: Tensor) -> Tensor:
        return self.inner(x).relu_()

    def forward(self, x: Tensor) -> Tensor:
        # Flat, so that the in-place ReLU works on no view, which autograd would copy.
        return self.outer(self.dropout(self.hidden(x.flatten(0, -2)))).view(x.shape)


class Gelu(Relu):
    def hidden(self, x: Tensor) -> Tensor:
        return nn.functional.gelu(self.inner(x))


class SwiGlu(Relu):
    """Shazeer 2020. Its third matrix makes it half as large again at the same d_ff."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.gate = Linear("gate", config.d_model, config.d_ff)

    def hidden(self, x: Tensor) -> Tensor:
        return nn.functional.silu(self.gate(x)) * self.inner(x)
