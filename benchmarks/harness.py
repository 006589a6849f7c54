"""What the benchmarks share: the machine, the corpus, timed processes and tables."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from xformer_lab.data.corpus import Corpus
from xformer_lab.runs.folder import RunFolder
from xformer_lab.training.hardware import cores, native_precision

SIZES = {
    "tiny": {"layers": 4, "d_model": 128, "d_ff": 256, "heads": 4},
    "base": {"layers": 6, "d_model": 512, "d_ff": 2048, "heads": 8},
}
OURS = (sys.executable, "-m", "xformer_lab")
PEERS = Path(__file__).parent / "peers"


class Ended(NamedTuple):
    seconds: float
    peak_gb: float
    output: str  # standard output
    log: str  # standard error


def timed(
    *argv: object,
    env: Mapping[str, str] | None = None,
    text: str = "",
    until: Callable[[], object] | None = None,
) -> Ended:
    """Run a command on `text` to its end or, with `until`, send it SIGTERM once that holds."""
    with tempfile.TemporaryDirectory() as folder:
        given, output, log = (Path(folder, name) for name in ("given", "output", "log"))
        given.write_text(text)
        with given.open() as stdin, output.open("w") as stdout, log.open("w") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, argv)),
                env={**os.environ, **(env or {})},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
            )
            waiting = os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | (os.WNOHANG if until else 0)
            while not os.waitid(*waiting) and not (until and until()):
                time.sleep(0.01)
            seconds = time.perf_counter() - start
            os.kill(process.pid, signal.SIGTERM)
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) != (143 if until else 0):
            sys.exit(f"{process.args} failed:\n{log.read_text()[-3000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Ended(seconds, peak, output.read_text(), log.read_text())


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is known."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


class Bench:
    def __init__(self, folder: Path, options: Namespace) -> None:
        self.folder, self.data, self._peers = folder, options.data, options.peers.absolute()
        self.sizes, self.rounds = options.sizes, options.rounds
        self.device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.precision = native_precision(self.device)
        if self.device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def describe(self) -> str:
        name = torch.cpu.get_capabilities().get("cpu_name")
        name = torch.cuda.get_device_name() if self.device == "cuda" else name
        return f"{name}, {cores()} cores, torch {torch.__version__}, {self.precision}"

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def fastest(self, work: Callable[[], object], repeats: int = 5) -> float:
        seconds = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            work()
            if self.device == "cuda":
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        return min(seconds[1:])

    @cached_property
    def peak_flops(self) -> float:
        """Of a large matrix product, in the precision that `fit` chooses."""
        size = 8192 if self.device == "cuda" else 2048
        dtype = torch.bfloat16 if self.precision == "bf16-mixed" else torch.float32
        x = torch.randn(size, size, device=self.device, dtype=dtype)
        return 2 * size**3 / self.fastest(lambda: x @ x, 20)

    @cached_property
    def multi30k(self) -> Path:
        """With a split `few` too, for runs whose scores do not matter."""
        corpus, folder = Corpus(self.data, "en", "de", "train", "val", "test"), self.new_folder()
        val = corpus.evaluation("val")
        pairs = list(zip(val.sources, val.references, strict=True))
        for split, rows in (
            ("train", corpus.split("train").pairs()),
            ("val", pairs),
            ("few", pairs[:4]),
        ):
            for language, lines in zip(("en", "de"), zip(*rows, strict=True), strict=True):
                (folder / f"{split}.{language}").write_text("\n".join(lines) + "\n")
        return folder

    def fit(self, settings: Mapping[str, Any], *argv: object) -> tuple[RunFolder, Ended]:
        """`xformer-lab fit` in a new folder. Unless told otherwise, it scores next to nothing."""
        run = RunFolder(self.new_folder())
        brief = {"data.val": "few", "decode.extra_length": 0, "trainer.limit_val_batches": 0}
        config = json.dumps(brief | {"run_dir": str(run.path)} | dict(settings))
        return run, timed(*OURS, "fit", *argv, "--config", config)

    @cached_property
    def peer_python(self) -> Path:
        python = self._peers / "bin" / "python"
        if not (self._peers / "bin" / "eole").exists():
            subprocess.run([sys.executable, "-m", "venv", self._peers], check=True)
            install = [python, "-m", "pip", "install", "-q"]
            same_torch = f"torch=={torch.__version__.partition('+')[0]}"
            subprocess.run([*install, same_torch, "-r", PEERS / "requirements.txt"], check=True)
            subprocess.run([*install, "--no-deps", "eole==0.6.4"], check=True)  # it pins a torch
        return python


def model_settings(size: str) -> dict[str, Any]:
    return {f"model.{key}": value for key, value in SIZES[size].items()}
