"""Time and memory to prepare a corpus of WMT14's size and a tenth of it, and to train on it.

The text is generated, and takes about 2.5 GB with its cache.
"""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.harness import OURS, Bench, Ended, table, timed
from xformer_lab.runs.folder import RunFolder

LETTERS = {"en": "etaoinshrdlcumwfgypbvkjxqz", "de": "enisratdhulcgmobwfkzpvüäößj"}
WORDS = 1_000_000  # in each language
MEAN_LENGTH = 25  # words in a sentence
PAIRS = 4_500_000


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


def first_step(bench: Bench, folder: Path, *settings: str) -> Ended:
    """`fit`, stopped as soon as it has made a small step."""
    run = RunFolder(bench.new_folder())
    data = [f"--data.path={folder}", "--data.val=few", "--data.batch_tokens=256"]
    argv = ["fit", "--config=wmt14_ende_base", *data, *settings, f"--run_dir={run.path}"]
    return timed(*OURS, *argv, until=run.history)


def rows(bench: Bench) -> Iterator[list[str]]:
    for pairs in (PAIRS // 10, PAIRS):
        # Not in this process, whose peak memory is passed on to its children.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            folder = pool.submit(write_corpus, bench.new_folder(), pairs).result()
        text = sum(file.stat().st_size for file in folder.glob("train.*")) / 1e9
        first = first_step(bench, folder, "--model.layers=1", "--model.d_model=16")
        cost = f"{first.seconds:.0f} s", f"{first.peak_gb:.2f} GB"
        yield [f"{pairs:,}", f"{text:.2f} GB", *cost, f"{first_step(bench, folder).seconds:.1f} s"]


def main(bench: Bench) -> None:
    table(["Pairs", "Text", "First run", "Its peak memory", "A later run, of base"], rows(bench))
