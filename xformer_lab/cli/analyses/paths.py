"""`analyze paths`: the number, the size and the accuracy of the paths of each length."""

from argparse import Namespace
from functools import partial
from statistics import fmean, stdev

import numpy as np

from xformer_lab.analysis.effectiveness import accuracy, commonest_label, draw_path
from xformer_lab.analysis.paths import REST, contributions, counts, first_stack
from xformer_lab.analysis.surgery import cut
from xformer_lab.cli.analyses.output import save, show
from xformer_lab.cli.analyses.subject import open_subject
from xformer_lab.progress import progress
from xformer_lab.report import analysis_figures as figures
from xformer_lab.report.analysis_figures import Row


def run(options: Namespace) -> None:
    subject = open_subject(options)
    model, stack = subject.model, first_stack(subject.model)
    batches, number = subject.batches(options.sentences), counts(stack)
    exact = contributions(cut(model, model.config.stacks[0]), batches)
    whole, baseline = accuracy(model, batches), commonest_label(batches)
    random, rows = np.random.default_rng(options.seed), []
    for length in progress([*number, REST]):
        row: Row = dict.fromkeys(("length", "paths", "share_of_paths", "accuracy", "accuracy_sd"))
        row |= {"length": length, "norm": exact.norm[length], "share": exact.share[length]}
        if isinstance(length, int):
            draws = [
                [draw_path(stack, length, random) for _ in range(options.paths)]
                for _ in range(options.repeats)
            ]
            scores = [accuracy(model, batches, drawn) for drawn in draws]
            row["paths"] = number[length]
            row["share_of_paths"] = number[length] / sum(number.values())
            row["accuracy"] = fmean(scores)
            row["accuracy_sd"] = stdev(scores) if len(scores) > 1 else None
        rows.append(row | {"whole_accuracy": whole, "baseline_accuracy": baseline})
    title = f"{subject.name}: paths through the {model.config.stacks[0]}"
    save(subject.out / "paths", rows, partial(figures.paths, title, rows, options.paths))
    show(rows, "length", "paths", "norm", "share", "accuracy", "accuracy_sd")
    print(f"Accuracy of the whole model {whole:.4f}, of the commonest label {baseline:.4f}.")
    print(f"The terms sum to the {model.config.stacks[0]}'s output within {exact.error:.1e}.")
