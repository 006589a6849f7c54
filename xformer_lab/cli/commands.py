"""`fit`, `validate` and `test` up to the point where they need torch, so that help is quick."""

from xformer_lab.cli.arguments import Arguments, import_from_project, read_arguments
from xformer_lab.cli.main import COMMANDS


def _read(command: str, argv: list[str]) -> Arguments:
    if "--help" in argv or "-h" in argv:
        from xformer_lab.cli.options import help_parser

        help_parser(command, f"{COMMANDS[command][1].capitalize()}.").parse_args(["--help"])
    import_from_project()
    return read_arguments(argv)


def fit(argv: list[str]) -> None:
    arguments = _read("fit", argv)
    from xformer_lab.cli.train import train

    train(arguments)


def validate(argv: list[str]) -> None:
    arguments = _read("validate", argv)
    from xformer_lab.cli.evaluate import evaluate

    evaluate(arguments, "val")


def test(argv: list[str]) -> None:
    arguments = _read("test", argv)
    from xformer_lab.cli.evaluate import evaluate

    evaluate(arguments, "test")
