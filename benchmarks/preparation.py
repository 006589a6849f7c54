"""Time and memory to prepare a corpus of WMT14's size, and a tenth of it.

    python benchmarks/preparation.py [--pairs 4500000] [--vocab_size 37000]

The text is generated in a temporary folder (about 2.5 GB with its cache), which is removed.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from xformer_lab.data.cache import prepare
from xformer_lab.data.corpus import Corpus

LETTERS = {"en": "etaoinshrdlcumwfgypbvkjxqz", "de": "enisratdhulcgmobwfkzpvüäößj"}
WORDS = 1_000_000  # in each language
MEAN_LENGTH = 25  # words in a sentence
MAX_SECONDS, MAX_GB = 300, 3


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


def write_corpus(folder: Path, pairs: int) -> None:
    rng = np.random.default_rng(0)
    lengths = rng.gamma(3, MEAN_LENGTH / 3, pairs + 3000).astype(int) + 1
    frequencies = zipf(WORDS, 2.7)
    for language, letters in LETTERS.items():
        words = invent_words(letters, rng)
        for split, sizes in (("train", lengths[:pairs]), ("val", lengths[pairs:])):
            with (folder / f"{split}.{language}").open("w", encoding="utf-8") as file:
                for chunk in np.array_split(sizes, len(sizes) // 100_000 + 1):
                    text = words[rng.choice(WORDS, chunk.sum(), p=frequencies)].tolist()
                    spans = zip(chunk.tolist(), chunk.cumsum().tolist(), strict=True)
                    file.writelines(" ".join(text[end - n : end]) + ".\n" for n, end in spans)


def timed_prepare(folder: Path, vocab_size: int) -> tuple[float, float, int]:
    """Seconds, peak GB, and pieces."""
    os.environ["XFORMER_LAB_CACHE"] = str(folder / "cache")
    start = time.perf_counter()
    prepared = prepare(Corpus(str(folder), "en", "de", "train", "val", "test"), vocab_size, 256)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, peak * unit / 1e9, len(prepared.src.ids) + len(prepared.tgt.ids)


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """Peak memory is counted by process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=4_500_000, help="in the larger corpus")
    parser.add_argument("--vocab_size", type=int, default=37_000, help="pieces to learn")
    args = parser.parse_args()

    print("| Pairs | Text | Pieces | First `prepare` | Peak memory | Later `prepare` |")
    print("|--:|--:|--:|--:|--:|--:|")
    for pairs in (args.pairs // 10, args.pairs):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            in_new_process(write_corpus, folder, pairs)
            text = sum(file.stat().st_size for file in folder.glob("train.*")) / 1e9
            cold, peak, pieces = in_new_process(timed_prepare, folder, args.vocab_size)
            warm, _, _ = in_new_process(timed_prepare, folder, args.vocab_size)
        print(
            f"| {pairs:,} | {text:.2f} GB | {pieces / 1e6:.0f}M | {cold:.0f} s | {peak:.2f} GB "
            f"| {warm:.2f} s |",
            flush=True,
        )
    if cold > MAX_SECONDS or peak > MAX_GB:
        sys.exit(f"Over the target of {MAX_SECONDS} s and {MAX_GB} GB.")


if __name__ == "__main__":
    main()
