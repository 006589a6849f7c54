"""Time `xformer-lab report` on 60 made-up runs."""

from pathlib import Path

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from benchmarks.harness import OURS, Bench, table, timed
from xformer_lab.runs.folder import Result, RunFolder
from xformer_lab.runs.layout import Manifest, Row, run_path
from xformer_lab.studies import ngrams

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


def main(bench: Bench) -> None:
    out = bench.new_folder()
    write_study(out, 3000)
    table(
        ["Metric", "Seconds"],
        (
            [metric, f"{timed(*OURS, 'report', out, '--metric', metric).seconds:.1f}"]
            for metric in ("bleu", "chrf")
        ),
    )
