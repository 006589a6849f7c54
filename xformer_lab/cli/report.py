"""`xformer-lab report DIR...`"""

import argparse
import shlex
from pathlib import Path

from xformer_lab.studies.metrics import METRICS


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="xformer-lab report",
        description="Print the ablation table for some runs, and write it as report.html, "
        "report.md, report.csv and report.tex, with figures and each run's scores in runs.csv.",
    )
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="DIR",
        help="a sweep's folder, a run's folder, or any folder with runs below it",
    )
    parser.add_argument(
        "--metric",
        help=f"what the verdicts rest on: {', '.join(METRICS)} "
        "(default: the sweep's, else the first of bleu, accuracy and ppl that the runs hold)",
    )
    parser.add_argument(
        "--split",
        choices=("val", "test"),
        help="which scores to use (default: that of the sweep's metric, else val)",
    )
    parser.add_argument(
        "--baseline",
        metavar="VARIANT",
        help="the row that the others are compared with (default: the sweep's first)",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write the files (default: the first DIR)"
    )
    options = parser.parse_args(argv)

    from rich.console import Console

    from xformer_lab.report.document import compose
    from xformer_lab.report.files import write_report
    from xformer_lab.report.terminal import show
    from xformer_lab.studies.outcome import assess

    outcome = assess(options.folders, options.metric, options.split, options.baseline)
    document = compose(outcome, f"{parser.prog} {shlex.join(argv)}")
    out = options.out or options.folders[0]
    # A closed pipe must not cost the files, nor a full disk the table.
    try:
        write_report(outcome, document, out)
    finally:
        show(document, Console())
    print(f"\nWrote {out / 'report.html'}")
    print("Beside it: report.md, report.csv, report.tex, runs.csv, figures/")
