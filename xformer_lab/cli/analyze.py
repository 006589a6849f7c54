"""`xformer-lab analyze`: its options. Needs no torch, so that help is quick."""

import argparse
import importlib
import math
from pathlib import Path
from typing import Any

from xformer_lab.cli.arguments import import_from_project

_PARTS = ("skip", "mlp", "norm")


class _Setting(argparse.Action):
    """Keeps `fit`'s options as they were typed, in order, for `fit`'s own parser."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: str | None = None) -> None:
        options.settings = [*options.settings, f"{flag}={value}"]


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"{text} is no whole number from 1 to 2^32 - 1")
    return int(text)


def _factor(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is no number above 0")
    return float(text)


def _cut(text: str) -> tuple[str, ...]:
    parts = () if text == "none" else text.split("+")
    if not set(parts) <= set(_PARTS):
        raise argparse.ArgumentTypeError(f"{text} is not none, or {', '.join(_PARTS)} joined by +")
    return tuple(part for part in _PARTS if part in parts)


def _add_model(parser: argparse.ArgumentParser, argv: list[str]) -> None:
    parser.set_defaults(settings=[])
    parser.add_argument("run_dir", nargs="?", metavar="RUN_DIR", help="a trained run's folder")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: RUN_DIR/analysis)"
    )
    named = {
        "--data.path": ("PATH", "where the run's corpus lies now, or another corpus"),
        "--data.val": ("STEM", "the split to measure on (default: the run's validation set)"),
        "--config": (
            "FILE",
            "in place of RUN_DIR, an untrained model; --model.KEY and "
            "--data.KEY change it, as for fit",
        ),
        "--variant": ("TEXT", "with --config: a name, then overrides"),
        "--seed_everything": ("N", "with --config: seeds the weights"),
    }
    for flag, (metavar, text) in named.items():
        parser.add_argument(flag, action=_Setting, metavar=metavar, help=text)
    typed = {word.partition("=")[0] for word in argv if word.startswith(("--model.", "--data."))}
    for flag in typed - named.keys():
        parser.add_argument(flag, action=_Setting, help=argparse.SUPPRESS)


def _add_counts(parser: argparse.ArgumentParser, **counts: tuple[int | None, str]) -> None:
    for name, (default, text) in counts.items():
        text += f" (default: {default or 'all'})"
        parser.add_argument(f"--{name}", type=_count, default=default, metavar="N", help=text)


def _add_rank(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cut",
        nargs="+",
        type=_cut,
        metavar="PARTS",
        help="a curve for each: none, or skip, mlp and norm joined by + (default: none mlp skip "
        "skip+mlp norm skip+mlp+norm; with --lipschitz, skip skip+norm)",
    )
    parser.add_argument(
        "--lipschitz",
        nargs="+",
        type=_factor,
        metavar="FACTOR",
        help="draw each cut with the MLPs' Lipschitz constant times each of these",
    )
    parser.add_argument(
        "--pretrained",
        metavar="NAME",
        help="in place of RUN_DIR, a BERT from the Hugging Face Hub or a folder, such as "
        "google-bert/bert-base-cased",
    )
    parser.add_argument(
        "--text", type=Path, metavar="FILE", help="with --pretrained: the text to measure on"
    )
    parser.add_argument(
        "--untrained", action="store_true", help="with --pretrained: BERT at initialization"
    )
    parser.add_argument(
        "--sentences",
        type=_count,
        metavar="N",
        help="validation sentences, or passages of --text (default: the 32 that training logs)",
    )


def _parser(argv: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xformer-lab analyze",
        description="Show why an ablation hurts. Each analysis writes a CSV and a figure.",
    )
    analyses = parser.add_subparsers(dest="analysis", required=True, metavar="ANALYSIS")
    rank, paths, attention, heads, circle = (
        analyses.add_parser(name, help=text, description=f"Show {text}.", allow_abbrev=False)
        for name, text in {
            "rank": "how close each layer is to rank 1, with and without skips, MLPs and norms",
            "paths": "the number, the size and the accuracy of the paths of each length",
            "attention": "every head's attention map for one sentence",
            "heads": "the change in validation loss when each head is masked",
            "circle": "whether two points merge when one layer is fed its own output",
        }.items()
    )
    for one in (rank, paths, attention, heads):
        _add_model(one, argv)
    _add_rank(rank)
    _add_counts(
        paths,
        sentences=(200, "validation sentences"),
        paths=(5, "paths of one length that are summed for a prediction"),
        repeats=(5, "draws of those paths"),
        seed=(1, "seeds the draws"),
    )
    which = attention.add_mutually_exclusive_group()
    which.add_argument("--text", metavar="SENTENCE", help="the model's input")
    which.add_argument(
        "--example",
        type=_count,
        metavar="N",
        help="or this validation example, with its reference (default: the first)",
    )
    attention.add_argument(
        "--target", metavar="SENTENCE", help="the translation of --text (default: the model's own)"
    )
    _add_counts(heads, sentences=(None, "validation sentences; each head takes a pass over them"))
    circle.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    circle.add_argument(
        "--widths",
        nargs="+",
        type=_count,
        default=[32, 86, 128],
        metavar="N",
        help="d_model of each model (default: 32 86 128)",
    )
    _add_counts(circle, steps=(600, "training steps"), seeds=(3, "models of each kind"))
    return parser


def main(argv: list[str]) -> None:
    options = _parser(argv).parse_args(argv)
    import_from_project()

    from xformer_lab.training.hardware import tune_process

    tune_process()
    importlib.import_module(f"xformer_lab.cli.analyses.{options.analysis}").run(options)
