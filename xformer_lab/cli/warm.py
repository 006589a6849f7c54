"""Imported once by the process that a sweep's runs are forked from, to spare each its start-up.

Nothing here may compute on a CPU or touch CUDA: their threads do not survive a fork.
"""

import gc

from xformer_lab.cli import train  # noqa: F401
from xformer_lab.cli.arguments import Arguments
from xformer_lab.cli.resolve import resolve
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.cost import cost

resolve(Arguments())
cost(ModelConfig(vocab_size=8, layers=1), 1, 1)
gc.freeze()
