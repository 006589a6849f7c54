"""`xformer-lab translate`"""

import argparse
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from typing import cast

from xformer_lab.cli.arguments import import_from_project
from xformer_lab.data.config import MAX_CHARACTERS
from xformer_lab.decoding.config import DecodeConfig
from xformer_lab.errors import UserError, require
from xformer_lab.runs.folder import RunFolder

_OPTIONS = {
    "beam": (int, "hypotheses kept at each step; 1 is greedy"),
    "alpha": (float, "exponent of the length penalty"),
    "extra_length": (int, "tokens by which an output may be longer than its input"),
    "average": (int, "use the mean of this many checkpoints"),
}


def available_lines(stream: BufferedIOBase) -> Iterator[tuple[int, list[str]]]:
    """The lines that have arrived, with the first one's number, as soon as they have.

    A file comes in large portions, which batch well, and a line typed by hand comes at once.
    """
    rest, number, ended = b"", 1, False
    while not ended:
        block = stream.read1(2**20)
        ended = not block
        *whole, rest = (rest + block).split(b"\n")
        whole += [rest] if ended and rest else []
        lines = []
        for line in whole:
            try:
                lines.append(line.decode("utf-8-sig"))
            except UnicodeDecodeError:
                raise UserError(f"Line {number + len(lines)} of the input is not UTF-8.") from None
        if lines:
            yield number, lines
        number += len(lines)
        require(len(rest) <= 4 * MAX_CHARACTERS, f"Line {number} of the input is too long.")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="xformer-lab translate",
        description="Translate standard input: one line out for each line in, in order.",
        allow_abbrev=False,
    )
    parser.add_argument("run_dir", help="the run folder of a translation model")
    for name, (kind, text) in _OPTIONS.items():
        parser.add_argument(
            f"--decode.{name}", dest=name, type=kind, help=f"{text} (default: the run's)"
        )
    options = vars(parser.parse_args(argv))
    folder = RunFolder(options.pop("run_dir"))
    folder.result()
    given = {name: value for name, value in options.items() if value is not None}
    decode = DecodeConfig(**folder.config()["decode"] | given)
    import_from_project()

    from xformer_lab.training.hardware import tune_process
    from xformer_lab.training.translator import Translator

    tune_process()
    translator = Translator(folder, decode)
    for number, lines in available_lines(cast(BufferedIOBase, sys.stdin.buffer)):
        sys.stdout.buffer.write("".join(f"{x}\n" for x in translator(lines, number)).encode())
        sys.stdout.buffer.flush()
