"""Reading checkpoints back. Needs no Lightning, so that `translate` starts quickly."""

import pickle
from pathlib import Path
from typing import Any

import torch

from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.errors import UserError, require
from xformer_lab.model.config import ModelConfig
from xformer_lab.model.parts import plugins
from xformer_lab.model.transformer import Transformer
from xformer_lab.runs.folder import RunFolder


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Tensors and plain data only: whatever else the file names is refused, not run."""
    require(path.is_file(), f"There is no checkpoint {path}.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(f"{path} is damaged, or holds more than tensors and plain data.") from error


def averaged(path: Path, count: int, checkpoint: dict[str, Any] | None = None) -> dict[str, Any]:
    """The checkpoint at `path`, its weights the mean with the `count - 1` kept before it."""
    checkpoint = checkpoint or read_checkpoint(path)
    before = f"step-{checkpoint['global_step']:09d}.ckpt"
    earlier = sorted((p for p in path.parent.glob("step-*.ckpt") if p.name < before), reverse=True)
    require(
        count <= len(earlier) + 1,
        f"decode.average is {count}, and {path.parent} has {len(earlier) + 1} to average. "
        "Training keeps checkpoint.keep of them.",
    )
    weights = checkpoint["state_dict"]
    for n, file in enumerate(earlier[: count - 1], 2):
        for name, tensor in read_checkpoint(file)["state_dict"].items():
            if tensor.is_floating_point():
                weights[name].lerp_(tensor, 1 / n)
    return checkpoint


def trained_checkpoint(folder: RunFolder) -> Path:
    status = folder.result().status
    require(status != "diverged", f"{folder.path} diverged, and has no model to use.")
    return folder.last_checkpoint


def require_same_plugins(config: ModelConfig, checkpoint: dict[str, Any]) -> None:
    for name, source in plugins(config).items():
        require(
            checkpoint["plugins"].get(name) == source,
            f"The source of {name} has changed since this model was trained. "
            "Restore it, or train again in another folder.",
        )


def tokenizer_of(checkpoint: dict[str, Any]) -> Tokenizer | None:
    return None if checkpoint["tokenizer"] is None else Tokenizer(checkpoint["tokenizer"])


def model_of(checkpoint: dict[str, Any]) -> Transformer:
    """The trained model, in evaluation mode."""
    settings = {k: v for k, v in checkpoint["hyper_parameters"].items() if k != "optim"}
    config = ModelConfig(**settings)
    require_same_plugins(config, checkpoint)
    model = Transformer(config)
    weights = checkpoint["state_dict"]
    model.load_state_dict({name.removeprefix("model."): x for name, x in weights.items()})
    return model.eval()
