"""Time and memory to prepare a corpus of WMT14's size and a tenth of it, and to train on it.

The text is generated, and takes about 2.5 GB with its cache.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import OURS, Bench, table
from xformer_lab.data.cache import prepare
from xformer_lab.data.corpus import Corpus
from xformer_lab.runs.folder import RunFolder

LETTERS = {"en": "etaoinshrdlcumwfgypbvkjxqz", "de": "enisratdhulcgmobwfkzpvüäößj"}
WORDS = 1_000_000  # in each language
MEAN_LENGTH = 25  # words in a sentence
PAIRS, VOCAB_SIZE = 4_500_000, 37_000


def zipf(size: int, shift: float) -> np.ndarray:
    weights = 1 / (np.arange(size) + shift)
    return weights / weights.sum()


def invent_words(letters: str, rng: np.random.Generator) -> np.ndarray:
    """Most frequent first. As in real text, the rarer a word is, the longer."""
    alphabet = rng.choice(list(letters), (3000, 3), p=zipf(len(letters), 4))
    syllables = np.array(["".join(row[: 2 + i % 2]) for i, row in enumerate(alphabet)], object)
    parts = rng.choice(syllables, (WORDS, 4), p=zipf(len(syllables), 10))
    counts = np.digitize(np.arange(WORDS), [100, 10_000, 200_000]) + 1
    return np.array(["".join(row[:n]) for row, n in zip(parts, counts, strict=True)], object)


def write_corpus(folder: Path, pairs: int) -> Path:
    """With the splits `train` and `few`."""
    rng = np.random.default_rng(0)
    lengths = rng.gamma(3, MEAN_LENGTH / 3, pairs + 4).astype(int) + 1
    frequencies = zipf(WORDS, 2.7)
    for language, letters in LETTERS.items():
        words = invent_words(letters, rng)
        for split, sizes in (("train", lengths[:pairs]), ("few", lengths[pairs:])):
            with (folder / f"{split}.{language}").open("w", encoding="utf-8") as file:
                for chunk in np.array_split(sizes, len(sizes) // 100_000 + 1):
                    text = words[rng.choice(WORDS, chunk.sum(), p=frequencies)].tolist()
                    spans = zip(chunk.tolist(), chunk.cumsum().tolist(), strict=True)
                    file.writelines(" ".join(text[end - n : end]) + ".\n" for n, end in spans)
    return folder


def timed_prepare(folder: Path) -> tuple[float, float, int]:
    """Seconds, peak GB, and pieces."""
    start = time.perf_counter()
    prepared = prepare(Corpus(str(folder), "en", "de", "train", "few", "test"), VOCAB_SIZE, 256)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, peak * unit / 1e9, len(prepared.src.ids) + len(prepared.tgt.ids)


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """Peak memory is counted by process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def first_step(bench: Bench, folder: Path) -> float:
    """Seconds from the start of `fit` to the end of a small first step of the base model."""
    run = RunFolder(bench.new_folder())
    data = [f"--data.path={folder}", "--data.val=few", "--data.batch_tokens=256"]
    argv = [*OURS, "fit", "--config=wmt14_ende_base", *data, f"--run_dir={run.path}"]
    start = time.perf_counter()
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        while not run.history() and process.poll() is None:
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        process.terminate()
    return seconds if run.history() else float("nan")


def rows(bench: Bench) -> Iterator[list[str]]:
    for pairs in (PAIRS // 10, PAIRS):
        folder = in_new_process(write_corpus, bench.new_folder(), pairs)
        text = sum(file.stat().st_size for file in folder.glob("train.*")) / 1e9
        seconds, peak, pieces = in_new_process(timed_prepare, folder)
        sizes = f"{pairs:,}", f"{text:.2f} GB", f"{pieces / 1e6:.0f}M"
        yield [*sizes, f"{seconds:.0f} s", f"{peak:.2f} GB", f"{first_step(bench, folder):.1f} s"]


def main(bench: Bench) -> None:
    header = ["Pairs", "Text", "Pieces", "Preparing", "Peak memory", "A later run's first step"]
    table(header, rows(bench))
