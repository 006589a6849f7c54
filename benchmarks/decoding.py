"""Beam-4 search: ours through `translate`, then each peer's, with the same weights."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import fmean, median
from typing import Any

from benchmarks.harness import OURS, PEERS, Bench, model_settings, table, timed
from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.runs.folder import RunFolder

STEPS = 16


def translate(run: RunFolder, lines: list[str], extra: int) -> tuple[float, list[str]]:
    """The seconds and the outputs, once the command has started and answered one line."""
    argv = [*OURS, "translate", run.path, "--decode.alpha=0.6", f"--decode.extra_length={extra}"]
    with (
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ours,
        ThreadPoolExecutor() as pool,
    ):
        print(lines[0], file=ours.stdin, flush=True)
        ours.stdout.readline()
        ready = time.perf_counter()
        pool.submit(print, "\n".join(lines), file=ours.stdin, flush=True)
        outputs = [ours.stdout.readline().removesuffix("\n") for _ in lines]
        return time.perf_counter() - ready, outputs


def compare(bench: Bench, title: str, run: RunFolder, lines: list[str], extra: int) -> None:
    def peer(name: str, precision: str) -> list[Any]:
        argv = [PEERS / "decode.py", run.last_checkpoint, name, precision, bench.device, extra]
        return json.loads(timed(bench.peer_python, *argv, text="\n".join(lines) + "\n").output)

    half = "bfloat16" if bench.precision == "bf16-mixed" else "float32"
    peers = [("CTranslate2", "float32"), ("CTranslate2", "int8"), ("`generate`", half)]
    rivals = {"`translate`": partial(translate, run, lines, extra)}
    rivals |= {", ".join(key): partial(peer, *key) for key in peers}
    rounds = [[rival() for rival in rivals.values()] for _ in range(bench.rounds)]
    ours, rows = median(turn[0][0] for turn in rounds), []
    for name, found in zip(rivals, zip(*rounds, strict=True), strict=True):
        seconds = median(seconds for seconds, _ in found)
        same = fmean(a == b for a, b in zip(rounds[0][0][1], found[0][1], strict=True))
        cells = f"{len(lines) / seconds:,.0f}", f"{seconds / ours:.2f}x"
        rows.append([name, *cells, f"{same:.0%}" if extra else ""])
    print(f"\n{title}: {len(lines):,} sentences, median of {bench.rounds}.")
    table(["", "Sentences/s", "Ours is", "Same output"], rows)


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
