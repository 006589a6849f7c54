"""Writing a report's files."""

from pathlib import Path

from xformer_lab.report import markdown, spreadsheet
from xformer_lab.report.document import Document
from xformer_lab.runs.files import write_text
from xformer_lab.studies.outcome import Outcome


def write_report(outcome: Outcome, document: Document, out: Path) -> None:
    write_text(out / "report.csv", spreadsheet.render(outcome))
    write_text(out / "report.md", markdown.render(document, {}))
