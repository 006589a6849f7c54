"""The generated tasks of Dong et al. 2021, in which an encoder labels each of its inputs."""

from functools import cached_property
from typing import Any

import numpy as np

from xformer_lab.data.batching import Examples
from xformer_lab.data.encoding import Sentences
from xformer_lab.data.tasks import Evaluation, Split, Task
from xformer_lab.hashing import derive_seed, fingerprint
from xformer_lab.symbols import EOS

_HELD_OUT = 1000  # examples in each of the validation and test sets


class Puzzle(Task):
    architecture = "encoder"
    EXAMPLES: int

    def draw(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Inputs [count, length, ...] and labels [count, length]."""
        raise NotImplementedError

    def spell(self, inputs: list[Any]) -> list[str]:
        """One example's inputs, for the axes of a figure."""
        raise NotImplementedError

    def _examples(self, split: str, count: int) -> Examples:
        inputs, labels = self.draw(np.random.default_rng(derive_seed("puzzle", split)), count)
        offsets = np.arange(count + 1) * labels.shape[1]
        src = Sentences(inputs.reshape(-1, *inputs.shape[2:]), offsets)
        return Examples(src, Sentences(labels.ravel(), offsets), generative=False)

    @cached_property
    def training(self) -> Examples:
        return self._examples("train", self.config.examples or self.EXAMPLES)

    def evaluation(self, split: Split) -> Evaluation:
        examples = self._examples(split, _HELD_OUT)
        return Evaluation(split, fingerprint(examples.labels.ids.tolist()), examples)

    def description(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "generated": True,
            "fingerprint": fingerprint(self.training.labels.ids.tolist()),
            "pairs": len(self.training),
        }


class Sorting(Puzzle):
    """Eight symbols of ten, with repeats. The label at each place is what sorting puts there."""

    EXAMPLES, SYMBOLS, nominal_length = 1000, 10, 8

    def interface(self, nominal: bool = False) -> dict[str, Any]:
        size = EOS + 1 + self.SYMBOLS
        return {"vocab_size": size, "architecture": self.architecture, "classes": self.SYMBOLS}

    def draw(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        symbols = random.integers(self.SYMBOLS, size=(count, self.nominal_length))
        return symbols + EOS + 1, np.sort(symbols, axis=1)

    def spell(self, inputs: list[Any]) -> list[str]:
        return [str(symbol - EOS - 1) for symbol in inputs]


class ConvexHull(Puzzle):
    """Ten points of a 10 x 10 square, shifted together. Is each one a corner of their hull?"""

    EXAMPLES, nominal_length = 10_000, 10

    def interface(self, nominal: bool = False) -> dict[str, Any]:
        return {"vocab_size": 0, "architecture": self.architecture, "classes": 2, "features": 2}

    def draw(self, random: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        points = random.uniform(-5, 5, (count, self.nominal_length, 2))
        points += random.normal(0, 3.3, (count, 1, 2))
        # Seen from a corner, the other points leave a gap of more than half a turn.
        x, y = np.moveaxis(points[:, None] - points[:, :, None], -1, 0)
        others = ~np.eye(self.nominal_length, dtype=bool)
        angles = np.sort(np.arctan2(y, x)[:, others].reshape(count, self.nominal_length, -1))
        gaps = np.diff(angles, append=angles[..., :1] + 2 * np.pi)
        return points.astype(np.float32), (gaps.max(axis=-1) > np.pi).astype(np.int64)

    def spell(self, inputs: list[Any]) -> list[str]:
        return [f"({x:.1f}, {y:.1f})" for x, y in inputs]
