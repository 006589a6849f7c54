"""The entry point: it picks the command, and turns what users can mend into one message."""

import argparse
import atexit
import gc
import importlib
import os
import sys

from xformer_lab.errors import UserError

# name: (its module and function, what it does)
COMMANDS = {
    "sweep": ("sweep.main", "run every cell of a W&B sweep file here, and print the table"),
    "report": ("report.main", "build the ablation table and page from run folders"),
    "fit": ("commands.fit", "train one model, or continue its training"),
    "validate": ("commands.validate", "score a trained model on the validation set"),
    "test": ("commands.test", "score a trained model on the test set, and record the scores"),
    "translate": ("translate.main", "translate standard input, line by line"),
    "analyze": ("analyze.main", "rank collapse, paths, attention maps and head importance"),
    "dashboard": ("dashboard.main", "build a W&B workspace for a sweep"),
    "init": ("init.main", "copy the shipped experiments and sweeps into a folder"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *args: object, **kwargs: object) -> None:
        from importlib.metadata import version

        print(f"xformer-lab {version('xformer-lab')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xformer-lab",
        description="Transformer ablation studies: one sweep file in, a table out.",
        epilog="xformer-lab COMMAND --help lists a command's options.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    module, function = COMMANDS[_parser().parse_args(argv[:1]).command][0].split(".")
    # Importing torch and Lightning makes a million objects, none of them garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        getattr(importlib.import_module(f"xformer_lab.cli.{module}"), function)(argv[1:])
    except BrokenPipeError:  # as in `translate | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
