"""The mistakes that make a new part look better than it is, and a check for each."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from xformer_lab.errors import UserError
from xformer_lab.model.config import DROPOUTS, ModelConfig
from xformer_lab.model.parts import plugins
from xformer_lab.model.scope import Cache
from xformer_lab.model.transformer import Transformer
from xformer_lab.symbols import EOS, PAD

_VOCABULARY, _LENGTH = 32, 12


class FaultyPart(UserError):
    pass


def check_parts(**settings: Any) -> None:
    """Raise FaultyPart unless a small model with these `model.*` settings is sound.

    For your own tests: `check_parts(mixer="my_parts.Pooling")`.
    """
    small = ModelConfig(_VOCABULARY, layers=2, d_model=32, d_ff=64, heads=4)
    check_model(replace(small, **settings))


def check_plugins(config: ModelConfig) -> None:
    """Check the user's parts at their real widths, in a shallow copy of the model."""
    names = ", ".join(plugins(config))
    if not names:
        return
    # With skips and norms, so that no collapse hides a leak.
    plain = {"layers": 2, "residual": True, "attention_residual": None, "ffn_residual": None}
    stacks = {stack: getattr(config, stack) | plain for stack in config.stacks}
    try:
        check_model(replace(config, vocab_size=_VOCABULARY, **stacks))
    except FaultyPart as error:
        raise FaultyPart(f"{names}: {error}") from None
    except UserError:
        raise
    except Exception as error:
        raise FaultyPart(f"{names} raised {type(error).__name__}: {error}") from error


def check_model(config: ModelConfig) -> None:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        probe = _Probe(config)
        probe.check_gradients()
        with torch.no_grad():
            # In training too: batch statistics, for one, leak only there.
            for training in (True, False):
                probe.model.train(training)
                if probe.tgt is not None:
                    probe.check_future()
                probe.check_neighbours()
                if probe.src is not None and config.features is None:
                    probe.check_padding()
            if probe.tgt is not None:
                probe.check_cache()


def _require_same(one: Tensor, other: Tensor, fault: str) -> None:
    if not torch.allclose(one, other, rtol=0, atol=2e-4 * float(one.abs().max())):
        raise FaultyPart(f"{fault} (by up to {float((one - other).abs().max()):.2g}).")


class _Probe:
    def __init__(self, config: ModelConfig) -> None:
        rates = dict.fromkeys(DROPOUTS, 0.0)
        stacks: dict[str, Any] = {s: getattr(config, s) | rates for s in config.stacks}
        self.model = Transformer(replace(config, **stacks))
        for module in self.model.modules():
            if isinstance(module, torch.nn.modules.dropout._DropoutNd):
                module.p = 0.0
        for parameter in self.model.parameters():  # a gate that starts at zero hides its branch
            parameter.data += 0.02 * torch.randn_like(parameter)
        limits = [getattr(self.model, stack).positions.limit for stack in config.stacks]
        self.length = min(_LENGTH, *(limit or _LENGTH for limit in limits))
        self.src, self.tgt = self.draw("encoder"), self.draw("decoder")

    def draw(self, stack: str) -> Any:
        config = self.model.config
        if stack not in config.stacks:
            return None
        if config.features is not None:
            return torch.randn(3, self.length, config.features)
        return torch.randint(EOS + 1, config.vocab_size, (3, self.length))

    def run(self, src: Tensor | None, tgt: Tensor | None) -> Tensor:
        torch.default_generator.manual_seed(1)  # a part may draw random numbers
        return self.model(src, tgt)

    def check_gradients(self) -> None:
        logits = self.model.logits(self.run(self.src, self.tgt))
        if not logits.isfinite().all():
            raise FaultyPart("the output is not finite.")
        (logits * torch.randn_like(logits)).sum().backward()
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad and (parameter.grad is None or not parameter.grad.any()):
                raise FaultyPart(f"the parameter {name} gets no gradient.")

    def check_future(self) -> None:
        before = self.run(self.src, self.tgt)
        for seen in range(1, self.length):
            changed = torch.cat([self.tgt[:, :seen], self.draw("decoder")[:, seen:]], dim=1)
            _require_same(
                before[:, :seen],
                self.run(self.src, changed)[:, :seen],
                "it sees future tokens: the decoder's output changes with later inputs",
            )

    def check_neighbours(self) -> None:
        others = (
            None if x is None else torch.cat([x[:1], self.draw(stack)[1:]])
            for x, stack in ((self.src, "encoder"), (self.tgt, "decoder"))
        )
        _require_same(
            self.run(self.src, self.tgt)[0],
            self.run(*others)[0],
            "it sees other sentences: an output changes with the rest of its batch",
        )

    def check_padding(self) -> None:
        kept = max(1, self.length // 2)
        src = self.src.clone()
        src[0, kept:] = PAD
        tgt = None if self.tgt is None else self.tgt[:1]
        alone = self.run(src[:1, :kept], tgt)
        _require_same(
            alone,
            self.run(src[:1], tgt)[:, : alone.size(1)],
            "it sees padding: the output changes when the source is padded",
        )

    def check_cache(self) -> None:
        source, cache = None if self.src is None else self.model.encode(self.src), Cache()
        order, steps = torch.arange(3), []
        for position in range(self.length):
            states = self.model.decode(self.tgt[order, position, None], source, cache)
            steps.append(states[order.argsort()])
            turn = torch.tensor([1, 2, 0])  # beam search reorders its hypotheses at every step
            cache.reorder(turn)
            order, source = order[turn], source and source.select(turn)
        _require_same(
            self.run(self.src, self.tgt),
            torch.cat(steps, dim=1),
            "cached decoding differs from the whole pass that training makes",
        )
