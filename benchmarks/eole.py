"""eole, through its own command. It forms its own batches, from the same text and budget."""

import re
from pathlib import Path
from typing import Any

import yaml

from xformer_lab.data.module import TaskData
from xformer_lab.symbols import EOS


def write_text(folder: Path, data: TaskData, pairs: int) -> None:
    """Ids as words, so that it spends no time on tokenizing."""
    examples, size = data.task.training, data.interface()["vocab_size"]
    for name, side in (("src", examples.src), ("tgt", examples.labels)):
        spans = zip(side.offsets[:pairs], side.offsets[1 : pairs + 1], strict=False)
        lines = (" ".join(map(str, side.ids[start : end - 1])) for start, end in spans)
        (folder / name).write_text("\n".join(lines) + "\n")
    (folder / "vocab").write_text("".join(f"{i}\t1\n" for i in range(EOS + 1, size)))


def write_config(folder: Path, job: dict[str, Any], precision: str) -> Path:
    size, on_gpu = job["size"], job["device"] == "cuda"
    config = {
        "src_vocab": str(folder / "vocab"),
        "src_vocab_size": size["vocab_size"],
        "share_vocab": True,
        "data": {"corpus": {"path_src": str(folder / "src"), "path_tgt": str(folder / "tgt")}},
        "report_every": 1,
        "seed": 1,
        "model": {
            "architecture": "transformer",
            "layers": size["layers"],
            "hidden_size": size["d_model"],
            "transformer_ff": size["d_ff"],
            "heads": size["heads"],
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {
                "word_vec_size": size["d_model"],
                "position_encoding_type": "SinusoidalInterleaved",
            },
        },
        "training": {
            "model_path": str(folder / f"model-{precision}"),
            "train_steps": len(job["batches"]),
            "batch_type": "tokens",
            "normalization": "tokens",
            "batch_size": job["batch_tokens"],
            "bucket_size": 29_000,
            "num_workers": 0,
            "optim": "adam",
            "learning_rate": 1e-4,
            "max_grad_norm": 0,
            "label_smoothing": 0.1,
            "dropout": [0.1],
            "attention_dropout": [0.0],
            "gpu_ranks": [0] if on_gpu else [],
            "self_attn_backend": "pytorch",
            "compute_dtype": precision,
            "use_amp": on_gpu,
        },
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def logged_steps(log: str) -> list[tuple[int, float]]:
    """Each step's target tokens and seconds."""
    found = re.findall(r"bsz: *\d+/ *(\d+)/ *\d+; *\d+/ *(\d+) tok/s", log)
    return [(int(tokens), int(tokens) / int(rate)) for tokens, rate in found]
