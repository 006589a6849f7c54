"""report.html: one file that needs no network."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from xformer_lab.report.document import Document
from xformer_lab.report.drawing import Picture
from xformer_lab.report.forest import Forest
from xformer_lab.report.table import rows_of, spelt
from xformer_lab.studies.outcome import Outcome


def render(
    outcome: Outcome, document: Document, forest: Forest | None, pictures: Sequence[Picture]
) -> str:
    environment = Environment(
        loader=PackageLoader("xformer_lab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "percent": "{:.2%}".format, "rows": rows_of}
    examples = outcome.sentences.examples if outcome.sentences else {}
    return environment.get_template("page.html").render(
        document=document,
        forest=forest,
        pictures=pictures,
        baseline=outcome.baseline.label,
        examples=[
            (arm.label, spelt(arm.changes(outcome.baseline)), found)
            for arm, found in examples.items()
        ],
        analyses=[
            (f"{row.arm.label}, seed {run.result.seed}", found)
            for row in outcome.rows
            for run in row.arm.runs
            if (found := _analyses(run.folder.analysis))
        ],
    )


def _embedded(content: bytes, kind: str = "image/png") -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _analyses(folder: Path) -> list[tuple[str, bytes, bytes | None]]:
    """The name, the image and the numbers of each figure that `analyze` left in a run."""
    pairs = [(image, image.with_suffix(".csv")) for image in sorted(folder.glob("*.png"))]
    return [
        (image.stem, image.read_bytes(), numbers.read_bytes() if numbers.exists() else None)
        for image, numbers in pairs
    ]
