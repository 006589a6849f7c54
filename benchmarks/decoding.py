"""Beam-4 search: ours through `translate`, then each peer's, with the same weights."""

import json
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import OURS, PEERS, Bench, model_settings, table, timed
from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.runs.folder import RunFolder

STEPS = 16


def translate(run: RunFolder, lines: list[str], extra: int) -> tuple[float, float, list[str]]:
    """Seconds to the answer for one line, then for all lines, and their translations."""
    argv = [*OURS, "translate", run.path, f"--decode.extra_length={extra}"]
    start = time.perf_counter()
    with (
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ours,
        ThreadPoolExecutor() as pool,
    ):
        print(lines[0], file=ours.stdin, flush=True)
        ours.stdout.readline()
        ready = time.perf_counter()
        pool.submit(print, "\n".join(lines), file=ours.stdin, flush=True)
        outputs = [ours.stdout.readline().removesuffix("\n") for _ in lines]
        return ready - start, time.perf_counter() - ready, outputs


def compare(bench: Bench, title: str, run: RunFolder, lines: list[str], extra: int) -> None:
    start_up, seconds, outputs = translate(run, lines, extra)
    print(f"\n{title}, {len(lines):,} sentences. The first line comes after {start_up:.1f} s.")

    def rows() -> Iterator[list[str]]:
        yield ["`translate`", f"{len(lines) / seconds:,.0f}", "", ""]
        for peer, precision in (
            ("CTranslate2", "float32"),
            ("CTranslate2", "int8"),
            ("`generate`", "bfloat16" if bench.precision == "bf16-mixed" else "float32"),
        ):
            argv = [PEERS / "decode.py", run.last_checkpoint, peer, precision, bench.device, extra]
            ended = timed(bench.peer_python, *argv, text="\n".join(lines) + "\n")
            theirs, found = json.loads(ended.output)
            same = sum(a == b for a, b in zip(outputs, found, strict=True)) / len(lines)
            cells = f"{len(lines) / theirs:,.0f}", f"{theirs / seconds:.2f}x"
            yield [f"{peer}, {precision}", *cells, f"{same:.0%}" if extra else ""]

    table(["", "Sentences/s", "Ours is", "Same output"], rows())


def main(bench: Bench) -> None:
    corpus = {"data.path": str(bench.multi30k), "data.vocab_size": 8000}
    text = (bench.multi30k / "train.en").read_text().split("\n")
    for size in bench.sizes:
        # An untrained model never ends a sentence, so every search makes the same steps.
        one_step = {"trainer.max_steps": 1, "data.batch_tokens": 256}
        run, _ = bench.fit(corpus | model_settings(size) | one_step)
        encoded = Tokenizer(run.tokenizer_file.read_bytes()).encode(text)
        lines = [line for line, ids in zip(text, encoded, strict=True) if len(ids) + 1 == STEPS]
        compare(bench, f"{size}, {STEPS} steps", run, lines[: 768 if size == "tiny" else 256], 0)
    if "tiny" in bench.sizes:
        run, _ = bench.fit(corpus | {"trainer.max_steps": 1000}, "--config", "multi30k_tiny")
        lines = (bench.multi30k / "val.en").read_text().split("\n")[:-1]
        compare(bench, "tiny, trained, on the validation set", run, lines, 50)
