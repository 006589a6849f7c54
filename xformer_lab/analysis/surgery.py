"""Cutting parts out of a built model, with no retraining."""

from collections.abc import Collection
from copy import deepcopy
from typing import cast

from xformer_lab.model.mixers import SelfAttention
from xformer_lab.model.transformer import Layer, Stack, Sublayer, Transformer


def layers_of(stack: Stack) -> list[Layer]:
    return cast(list[Layer], list(stack.layers))


def cut(
    model: Transformer, stack: str, parts: Collection[str] = (), lipschitz: float = 1.0
) -> Transformer:
    """A float64 copy whose `stack` lacks `parts`, and has each MLP's output times `lipschitz`.

    As in Dong et al., "skip" is the attention's alone, and "mlp" takes its own skip and norm along.
    """
    model = deepcopy(model).double().eval()
    for part in list(getattr(model, stack).modules()):
        if isinstance(part, Layer):
            if "skip" in parts:
                part.around_mixer.skip = False
            if "skip" in parts and part.cross is not None:
                part.around_cross.skip = False
            if "mlp" in parts:
                part.ffn = None
            if part.ffn is not None:
                part.around_ffn.scale *= lipschitz
        elif isinstance(part, Sublayer) and "norm" in parts:
            part.norm_before = part.norm_after = None
        elif isinstance(part, Stack) and "norm" in parts:
            part.final_norm = None
    return model


def variant(stack: Stack) -> str:
    """The paper's name for what a stack holds. SAN is a self-attention network."""
    layer = layers_of(stack)[0]
    around = layer.around_mixer
    name = "SAN" if isinstance(layer.mixer, SelfAttention) else type(layer.mixer).__name__
    name += "+skip" * around.skip + "+MLP" * (layer.ffn is not None)
    name = "transformer" if name == "SAN+skip+MLP" else name
    return name if around.norm_before or around.norm_after else f"{name}, no norm"
