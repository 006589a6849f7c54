"""Time `xformer-lab report` on 60 made-up runs, and simulate the power of its verdicts.

python benchmarks/report.py [--sentences 3000] [--metric bleu chrf]
python benchmarks/report.py --power
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.layout import Manifest, Row, run_path
from xformer_lab.studies import ngrams, statistics

ROWS, SEEDS, STEPS = 20, (1, 2, 3), 100_000


def write_study(out: Path, sentences: int) -> None:
    """Sentences as long as newstest's, 21 words of 6 letters, from a Zipfian vocabulary."""
    rng = np.random.default_rng(0)
    letters = list("aeiounrstdhlgmbkü")
    words = np.array(["".join(rng.choice(letters, rng.integers(2, 11))) for _ in range(30_000)])
    frequency = 1 / np.arange(1, len(words) + 1)
    ends = rng.integers(4, 39, sentences).cumsum()

    def draw() -> np.ndarray:
        return rng.choice(words, ends[-1], p=frequency / frequency.sum())

    def lines(tokens: np.ndarray) -> list[str]:
        return [" ".join(sentence.tolist()) + "." for sentence in np.split(tokens, ends[:-1])]

    reference = draw()
    references = lines(reference)
    scorers = {name: scorer(references, "") for name, scorer in ngrams.SCORERS.items()}
    signatures = {}
    for name, metric in (("bleu", BLEU()), ("chrf", CHRF())):
        metric.corpus_score(references[:1], [references[:1]])
        signatures[name] = str(metric.get_signature())
    rows = [Row(f"row{index}", f"row{index}", {}) for index in range(ROWS)]
    Manifest("benchmark", "xformer-lab sweep", "val/bleu", rows, list(SEEDS)).write(out)
    for index, row in enumerate(rows):
        for seed in SEEDS:
            wrong = rng.random(ends[-1]) < 0.4 + 0.003 * index
            hypotheses = lines(np.where(wrong, draw(), reference))
            metrics = {"val/ppl": 5 + 0.05 * index + rng.normal(0, 0.03)}
            for name, scorer in scorers.items():
                sums = scorer.statistics(hypotheses).sum(0, keepdims=True)
                metrics[f"val/{name}"] = float(ngrams.scores(scorer, sums)[0])
            folder = RunFolder(run_path(out, row.label, seed))
            folder.write_config({"model": {"d_ff": 2048 - 64 * index}})
            folder.write_result(
                Result(
                    status="finished",
                    variant=row.label,
                    seed=seed,
                    parameters=65_000_000 - 800_000 * index,
                    train_flops=3e18 - 4e16 * index,
                    metrics=metrics,
                    evaluations={"val": {"data": "made-up", "signatures": signatures}},
                )
            )
            folder.write_history(
                [
                    {"step": step, "train/loss": 3.0}
                    | (
                        {}
                        if step % 2000
                        else {"val/ppl": metrics["val/ppl"] * (STEPS / step) ** 0.3}
                    )
                    for step in range(100, STEPS + 1, 100)
                ]
            )
            for kind, text in (("src", references), ("ref", references), ("hyp", hypotheses)):
                folder.write_text("val", kind, text)


def time_report(sentences: int, metrics: list[str]) -> None:
    with tempfile.TemporaryDirectory() as out:
        write_study(Path(out), sentences)
        for metric in metrics:
            command = [sys.executable, "-m", "xformer_lab", "report", out, "--metric", metric]
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            print(f"{ROWS * len(SEEDS)} runs, {sentences} sentences, {metric}: {seconds:.1f} s")


def power(rows: int, seeds: int, effect: float, real: int) -> float:
    """How often the first variant is called different, when `real` variants differ by `effect`."""
    scores = np.random.default_rng(0).normal(size=(rows, 4000, seeds))
    scores[1 : 1 + real] += effect
    adjusted = statistics.corrected([statistics.difference(row, scores[0]) for row in scores[1:]])
    return float((adjusted[:, 0] <= statistics.ALPHA).mean())


def print_power() -> None:
    print("The difference found 4 times in 5, in standard deviations between seeds")
    print("seeds  rows  if one row differs  if all do")
    for seeds in (2, 3, 5, 10):
        for rows in (2, 5, 20):
            needed = []
            for real in (1, rows - 1):
                low, high = 0.0, 400.0
                while high - low > 0.02:
                    middle = (low + high) / 2
                    found = power(rows, seeds, middle, real) >= statistics.POWER
                    low, high = (low, middle) if found else (middle, high)
                needed.append(high)
            print(f"{seeds:5}  {rows:4}  {needed[0]:18.1f}  {needed[1]:9.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=3000, help="size of the evaluation set")
    parser.add_argument("--metric", nargs="+", default=["bleu", "chrf"], help="metrics to time")
    parser.add_argument("--power", action="store_true", help="print the power table instead")
    options = parser.parse_args()
    if options.power:
        print_power()
    else:
        time_report(options.sentences, options.metric)
