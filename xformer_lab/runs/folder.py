"""A run is a folder. docs/run-folder.md describes the format."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import yaml

from xformer_lab.errors import require
from xformer_lab.runs.documents import dump
from xformer_lab.runs.files import reading, write_json, write_text

FORMAT = 1
# Settings that a folder can lack, at the value that its run was then trained with.
_IMPLIED = {"model": {"token_dropout": 0.0}}

Status = Literal["finished", "diverged", "interrupted", "failed"]
Text = Literal["src", "ref", "hyp"]


@dataclass
class Result:
    """`result.json`. A run that is still training, or was killed, reads as interrupted."""

    format: int = FORMAT
    status: Status = "interrupted"
    variant: str = ""
    seed: int = 0
    parameters: int = 0
    steps: int = 0
    target_tokens: int = 0
    train_flops: float = 0.0
    train_seconds: float = 0.0
    # "val/ppl", "test/bleu", ...; only finite values, and none unless the run has finished.
    metrics: dict[str, float] = field(default_factory=dict)
    # By split: name, data (a fingerprint), sentences, signatures (by metric), decode (settings).
    evaluations: dict[str, dict[str, Any]] = field(default_factory=dict)
    # label, generated, fingerprint, tokenizer (a fingerprint), vocab_size, pairs,
    # dropped (by reason), overlap (by split).
    data: dict[str, Any] = field(default_factory=dict)
    # A fingerprint of the source of each plug-in, by class path.
    plugins: dict[str, str] = field(default_factory=dict)
    # Why the run diverged or failed.
    error: str | None = None
    started: str = ""
    command: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    # device (its name), devices, threads, precision.
    hardware: dict[str, Any] = field(default_factory=dict)
    # id, project and entity of the W&B run.
    wandb: dict[str, str] = field(default_factory=dict)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config_file = self.path / "config.yaml"
        self.result_file = self.path / "result.json"
        self.history_file = self.path / "history.jsonl"
        self.tokenizer_file = self.path / "tokenizer.model"
        self.log_file = self.path / "output.log"
        self.checkpoints = self.path / "checkpoints"
        self.last_checkpoint = self.checkpoints / "last.ckpt"
        self.analysis = self.path / "analysis"

    def exists(self) -> bool:
        return self.result_file.is_file()

    def config(self) -> dict[str, Any]:
        with reading(self.config_file) as content:
            stored = {**yaml.load(content, yaml.CSafeLoader)}
            return stored | {key: _IMPLIED[key] | stored[key] for key in _IMPLIED if key in stored}

    def result(self) -> Result:
        require(self.exists(), f"{self.path} is not a run folder: it has no result.json.")
        with reading(self.result_file) as content:
            stored = json.loads(content)
            require(
                stored["format"] == FORMAT,
                f"{self.result_file} has format {stored['format']}; this version reads {FORMAT}.",
            )
            return Result(**{f.name: stored[f.name] for f in fields(Result) if f.name in stored})

    def history(self) -> list[dict[str, float]]:
        """Logged rows, each with `step`, `tokens` and `flops`, less a last one cut by a crash."""
        if not self.history_file.exists():
            return []
        with reading(self.history_file) as content:
            return [json.loads(line) for line in content.split(b"\n")[:-1]]

    def text_file(self, split: str, kind: Text) -> Path:
        return self.path / "hypotheses" / f"{split}.{kind}"

    def text(self, split: str, kind: Text) -> list[str]:
        # Only "\n" ends a line: sentences may hold "\r", U+2028 or "\x85".
        with reading(self.text_file(split, kind)) as content:
            return content.decode().split("\n")[:-1]

    def write_config(self, config: dict[str, Any]) -> None:
        write_text(self.config_file, dump(config))

    def write_result(self, result: Result) -> None:
        write_json(self.result_file, asdict(result))

    def write_history(self, rows: Sequence[dict[str, float]]) -> None:
        write_text(self.history_file, "".join(json.dumps(row) + "\n" for row in rows))

    def append_history(self, row: dict[str, float]) -> None:
        with self.history_file.open("a") as stream:
            stream.write(json.dumps(row) + "\n")

    def write_text(self, split: str, kind: Text, sentences: Sequence[str]) -> None:
        write_text(self.text_file(split, kind), "".join(line + "\n" for line in sentences))
