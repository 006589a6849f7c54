"""Writing a report's files."""

from pathlib import Path

from xformer_lab.report import latex, markdown, page, spreadsheet
from xformer_lab.report.document import Document
from xformer_lab.report.drawing import house_style
from xformer_lab.report.figures import compute_figure, forest_figure
from xformer_lab.report.forest import forest
from xformer_lab.report.panels import learning_curves, rank_by_layer
from xformer_lab.runs.files import replacing, write_text
from xformer_lab.studies.outcome import Outcome


def write_report(outcome: Outcome, document: Document, out: Path) -> None:
    write_text(out / "report.csv", spreadsheet.render(outcome))
    write_text(out / "runs.csv", spreadsheet.render_runs(outcome))
    write_text(out / "report.tex", latex.render(document))

    differences, warning = forest(outcome), document.warning
    with house_style():
        pictures = {
            "differences": forest_figure(differences, warning) if differences else None,
            "curves": learning_curves(outcome, warning),
            "rank": rank_by_layer(outcome, warning),
            "compute": compute_figure(outcome, warning),
        }
    for name, picture in pictures.items():
        for kind in ("pdf", "png"):
            path = out / "figures" / f"{name}.{kind}"
            if picture:
                with replacing(path) as stream:
                    stream.write(getattr(picture, kind))
            else:  # one from an earlier report would pass for part of this one
                path.unlink(missing_ok=True)

    drawn = {f"figures/{name}.png": picture for name, picture in pictures.items() if picture}
    write_text(out / "report.md", markdown.render(document, drawn))
    # The page draws its own forest plot, which fits any width.
    shown = [picture for picture in drawn.values() if picture is not pictures["differences"]]
    write_text(out / "report.html", page.render(outcome, document, differences, shown))
