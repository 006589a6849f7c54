"""A model's size and its work, known before any training."""

from dataclasses import dataclass, replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from xformer_lab.errors import require
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.transformer import Transformer


@dataclass(frozen=True)
class Cost:
    parameters: int
    flops_per_token: float  # matrix products of training, forward and backward, a target token


def _weightless(config: ModelConfig) -> Transformer:
    with torch.device("meta"), torch.random.fork_rng(devices=[]):
        return Transformer(config).eval()


def _parameters(model: Transformer) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def blank_inputs(
    config: ModelConfig, sentences: int, src_length: int, tgt_length: int
) -> tuple[torch.Tensor | None, torch.Tensor | None]:
    """Inputs of the shapes that this model takes."""
    src = torch.ones(sentences, src_length, dtype=torch.long)
    if config.features is not None:
        src = torch.ones(sentences, src_length, config.features)
    tgt = torch.ones(sentences, tgt_length, dtype=torch.long)
    return src if "encoder" in config.stacks else None, tgt if "decoder" in config.stacks else None


def cost(config: ModelConfig, src_length: int, tgt_length: int) -> Cost:
    """Counted on one pair of these lengths, operation by operation, so plug-ins count too."""
    model = _weightless(config)
    with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        model.logits(model(*blank_inputs(config, 1, src_length, tgt_length)))
    # The backward pass makes two products for each one of the forward pass.
    return Cost(_parameters(model), 3 * counter.get_total_flops() / tgt_length)


def matching_d_ff(config: ModelConfig, baseline: ModelConfig) -> int:
    """The d_ff that brings `config` closest to the baseline's parameter count."""
    now = _parameters(_weightless(config))
    slope = _parameters(_weightless(replace(config, d_ff=config.d_ff + 1))) - now
    require(slope > 0, "match_parameters adjusts d_ff, and this model has no FFN that uses it.")
    d_ff = config.d_ff + round((_parameters(_weightless(baseline)) - now) / slope)
    require(d_ff > 0, "match_parameters: even with no FFN, this model outweighs the baseline.")
    return d_ff
