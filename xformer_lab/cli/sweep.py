"""`xformer-lab sweep`"""

import argparse
import shlex
from pathlib import Path

from xformer_lab.cli import report
from xformer_lab.cli.arguments import import_from, import_from_project, locate
from xformer_lab.errors import require
from xformer_lab.runs.documents import parse, read_mapping
from xformer_lab.runs.layout import folder_name
from xformer_lab.studies.launch import preload
from xformer_lab.studies.sweep import Sweep


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xformer-lab sweep",
        description="Run every cell of a W&B sweep file on this machine, and print the table. "
        "Run again, it skips what has ended and continues the rest.",
        allow_abbrev=False,
    )
    parser.add_argument("file", help="a sweep file, or the name of a shipped one")
    parser.add_argument("--out", type=Path, help="the sweep's folder (default: runs/NAME)")
    parser.add_argument("--jobs", type=int, help="runs at a time (default: fill the cores or GPUs)")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for every run; it wins over the sweep's own. May be repeated",
    )
    parser.add_argument(
        "--test", action="store_true", help="also score the test set, and report on that"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="show each row's changes and cost, and run nothing"
    )
    parser.add_argument("--json", action="store_true", help="with --dry-run: a list of the runs")
    return parser


def main(argv: list[str]) -> None:
    options = _parser().parse_args(argv)
    require(options.dry_run or not options.json, "--json goes with --dry-run.")
    require(options.jobs is None or options.jobs > 0, "--jobs must be at least 1.")
    for setting in options.set:
        require("=" in setting, f"--set takes KEY=VALUE, not {setting!r}.")
    settings = dict(setting.split("=", 1) for setting in options.set)

    file = locate(options.file, "sweeps")
    sweep = Sweep.parse(read_mapping(file), file.stem)
    sweep = sweep.fixing({k: parse(v, k) for k, v in settings.items() if k in sweep.axes})
    out = options.out or Path("runs", folder_name(sweep.name))
    import_from(file.parent)
    import_from_project()
    if not options.dry_run:
        preload("xformer_lab.cli.warm")

    from xformer_lab.cli import checking, planning, running

    runs = planning.plan(sweep, file, settings, out, options.dry_run)
    if options.dry_run:
        planning.show(runs, options.json)
        return
    command = shlex.join(["xformer-lab", "sweep", *argv])
    checked = checking.check(runs, options.test)
    sweep.manifest(command, runs[0].seed).write(out)
    failed = running.train_all(checked, options.jobs)
    if options.test:
        failed += running.score_all(checked, options.jobs)
    folder = str(out.absolute() if str(out).startswith("-") else out)
    report.main([folder, *(["--split", "test"] if options.test else [])])
    require(not failed, f"{failed} of {len(runs)} runs failed. The same command tries them again.")
