"""What a Transformer is made of. The defaults are the paper's base model."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from xformer_lab.errors import (
    require,
    require_at_least,
    require_fraction,
    require_positive,
    suggestion,
)

# A built-in part's name, the class path of your own, or {class_path: either, init_args: {...}}.
PartSpec = str | dict[str, Any]

PART_KINDS = ("positions", "mixer", "attention", "ffn", "normalizer")
DROPOUTS = ("dropout", "attention_dropout", "activation_dropout", "token_dropout")

# Set by the data, not by the user.
DATA_FIELDS = ("vocab_size", "architecture", "classes", "features")

_SHARED_BY_STACKS = (
    *DATA_FIELDS,
    *("d_model", "label_smoothing", "tie_embeddings", "scale_embeddings", "encoder", "decoder"),
)


@dataclass(frozen=True)
class ModelConfig:
    """The model.

    Args:
        vocab_size: Rows of the embedding.
        architecture: Which stacks there are.
        classes: Labels that an encoder-only model tells apart.
        features: Width of real-valued inputs; unset, inputs are token ids.
        layers: N, the layers in each stack.
        d_model: Width of the residual stream.
        d_ff: Inner width of the FFN.
        heads: h, the attention heads.
        d_k: Width of a head's queries and keys; unset, d_model / heads.
        d_v: Width of a head's values; unset, d_model / heads.
        dropout: P_drop, on the embeddings and on each sublayer's output.
        label_smoothing: eps_ls, spread over the whole vocabulary.
        positions: sinusoidal, learned, rotary, alibi, relative, none, or your class.
        residual: Whether sublayers have a skip connection.
        norm: Where the norm stands: after the skip, before the sublayer, or nowhere.
        ffn: relu, gelu, swiglu, none, or your class.
        attention: scaled_dot, dot, additive, cosine, window, or your class.
        mixer: What stands in self-attention's place: attention, recurrent, convolutional, or your
            class.
        normalizer: layer, rms, or your class.
        attention_residual: The skip around self- and cross-attention; unset, as residual.
        ffn_residual: The skip around the FFN; unset, as residual.
        branch_scale: Factor on each sublayer's output, before the skip is added.
        output_gain: Glorot gain of each sublayer's last matrix. The paper names none, and with
            a small one a post-norm model learns much faster.
        attention_dropout: Dropout on attention weights.
        activation_dropout: Dropout inside the FFN.
        token_dropout: Share of input tokens whose embedding is zeroed. Their positions stay.
        tie_embeddings: One matrix for both embeddings and the softmax.
        scale_embeddings: Multiply embeddings by sqrt(d_model).
        encoder: Settings for the encoder alone, as in model.encoder.residual.
        decoder: Settings for the decoder alone, as in model.decoder.layers.
    """

    vocab_size: int
    architecture: Literal["encoder-decoder", "decoder", "encoder"] = "encoder-decoder"
    classes: int | None = None
    features: int | None = None

    layers: int = 6
    d_model: int = 512
    d_ff: int = 2048
    heads: int = 8
    d_k: int | None = None
    d_v: int | None = None
    dropout: float = 0.1
    label_smoothing: float = 0.1
    positions: PartSpec = "sinusoidal"
    residual: bool = True
    norm: Literal["post", "pre", "none"] = "post"
    ffn: PartSpec = "relu"

    attention: PartSpec = "scaled_dot"
    mixer: PartSpec = "attention"
    normalizer: PartSpec = "layer"
    attention_residual: bool | None = None
    ffn_residual: bool | None = None
    branch_scale: float = 1.0
    output_gain: float = 0.3
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    token_dropout: float = 0.0
    tie_embeddings: bool = True
    scale_embeddings: bool = True
    encoder: dict[str, Any] = field(default_factory=dict)
    decoder: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_at_least(1, "model", self, "layers", "d_model", "d_ff", "heads", "d_k", "d_v")
        require_fraction("model", self, "label_smoothing", *DROPOUTS)
        require(
            self.d_model % self.heads == 0 or None not in (self.d_k, self.d_v),
            f"model.heads={self.heads} does not divide model.d_model={self.d_model}: "
            "change one of them, or set both model.d_k and model.d_v.",
        )
        require(
            self.norm in ("post", "pre", "none"),
            f"model.norm is post, pre or none, not {self.norm!r}.",
        )
        require_positive("model", self, "branch_scale", "output_gain")
        for stack in ("encoder", "decoder"):
            for key in getattr(self, stack):
                require(stack in self.stacks, f"model.{stack}.{key}: this model has no {stack}.")
                require(
                    key in STACK_FIELDS,
                    f"model.{stack}.{key} is no setting of one stack."
                    + suggestion(key, STACK_FIELDS),
                )

    @property
    def stacks(self) -> list[str]:
        return self.architecture.split("-")

    @property
    def key_width(self) -> int:
        return self.d_k or self.d_model // self.heads

    @property
    def value_width(self) -> int:
        return self.d_v or self.d_model // self.heads

    def has_skip(self, around: Literal["attention", "ffn"]) -> bool:
        own = self.attention_residual if around == "attention" else self.ffn_residual
        return self.residual if own is None else own

    def of_stack(self, name: str) -> Self:
        """This config as the encoder or the decoder sees it."""
        return replace(self, **getattr(self, name), encoder={}, decoder={})


STACK_FIELDS = tuple(key for key in ModelConfig.__annotations__ if key not in _SHARED_BY_STACKS)
