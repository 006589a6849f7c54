"""The command, and the files that it writes."""

import csv
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from statistics import fmean, stdev

import pytest
from markdown_it import MarkdownIt

from tests.report.made_up import HOSTILE, write_curve, write_manifest, write_row, write_run
from xformer_lab.cli.report import main
from xformer_lab.report.table import printable, quantity
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.layout import Row

FILES = ["report.html", "report.md", "report.tex", "terminal.txt"]


def records(out):
    with (out / "report.csv").open(newline="") as stream:
        return {record["variant"]: record for record in csv.DictReader(stream)}


def prose(text):
    return " ".join(text.split())


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_the_csv_holds_the_runs_numbers(full):
    base, small = (
        [RunFolder(path).result().metrics["val/bleu"] for path in (full / label).iterdir()]
        for label in ("base", "small")
    )
    found = records(full)
    assert float(found["small"]["bleu_mean"]) == pytest.approx(fmean(small))
    assert float(found["small"]["bleu_sd"]) == pytest.approx(stdev(small))
    assert float(found["small"]["difference"]) == pytest.approx(fmean(small) - fmean(base))
    assert (found["small"]["changes"], found["small"]["verdict"]) == ("model.layers=1", "worse")
    assert [found["shaky"][key] for key in ("seeds", "diverged", "not_run")] == ["1", "1", "1"]
    assert {record["generated"] for record in found.values()} == {"True"}
    quiet = [record for record in found.values() if record["verdict"] == "within noise"]
    assert len(quiet) == 17
    assert all(float(record["detectable"]) > 0 for record in quiet)


@pytest.mark.parametrize(("spread", "varies"), [(1, False), (3, True)])
def test_what_is_detectable_depends_on_the_row_only_if_it_varies(tmp_path, spread, varies):
    for label, step in (("base", 1), ("one", 1), ("other", spread)):
        write_row(tmp_path, label, [30 - step, 30, 30 + step])
    main([str(tmp_path)])
    assert ("depending on the row" in (tmp_path / "report.md").read_text()) == varies


def test_runs_csv_has_a_line_for_every_run(full):
    with (full / "runs.csv").open(newline="") as stream:
        found = {(line["variant"], line["seed"]): line for line in csv.DictReader(stream)}
    assert len(found) == len(list(full.glob("*/*/result.json"))) == 59
    small = found["small", "2"]
    assert float(small["val/chrf"]) == RunFolder(full / "small/seed-2").result().metrics["val/chrf"]
    assert float(small["rank/encoder/2"]) == pytest.approx(0.7 / 100**2)
    assert [found["shaky", "2"][key] for key in ("status", "val/bleu")] == ["diverged", ""]


@pytest.mark.parametrize("name", FILES)
def test_every_output_gives_the_caveats(full, name):
    text = prose((full / name).read_text())
    for caveat in (
        "Generated data",
        "1 diverged",
        "1 not run",
        "nan at step 7",
        "one seed cannot show",
        "12 too long",
        "7 in val",
        "0.40",  # the small row's share of the parameters
    ):
        assert caveat in text


def test_the_table_shows_only_what_a_row_changes(full):
    lines = [line for line in (full / "report.md").read_text().splitlines() if line.startswith("|")]
    cells = [[cell.strip() for cell in line.split("|")[1:5]] for line in lines]
    assert cells[0] == ["Variant", "layers", "d_ff", "norm"]
    assert cells[2:5] == [
        ["base", "6", "2048", "post"],
        ["small", "1", "", ""],
        ["shaky", "", "", "none"],
    ]


def test_the_terminal_table_is_whole_at_80_columns(full):
    lines = (full / "terminal.txt").read_text().splitlines()
    assert max(len(line) for line in lines if not line.startswith("Wrote")) <= 80
    for label, record in records(full).items():
        row = " ".join(line for line in lines if line.startswith(f"{label} "))
        assert f"{float(record['bleu_mean']):.2f}" in row
        assert record["verdict"] in row


def test_figures_come_as_pdf_and_png(full):
    for name in ("differences", "curves", "rank", "compute"):
        assert (full / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (full / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_hostile_text_stays_text_in_markdown(hostile):
    html = (
        MarkdownIt().enable(["table", "strikethrough"]).render((hostile / "report.md").read_text())
    )
    parsed = Parsed(html)
    assert set(HOSTILE) <= set(parsed.texts)
    assert not {"script", "a", "em", "ol", "s"} & set(parsed.tags)


def test_hostile_text_stays_text_in_the_page(hostile):
    parsed = Parsed((hostile / "report.html").read_text())
    assert parsed.tags.count("script") == 1
    assert set(HOSTILE) <= set(parsed.texts)
    assert " ".join(HOSTILE) in parsed.texts


def test_hostile_text_stays_text_in_the_csv_the_terminal_and_paths(hostile):
    assert list(records(hostile)) == [f"'{x}" if x.startswith("=") else x for x in HOSTILE]
    printed = prose((hostile / "terminal.txt").read_text())
    assert all(f"failed: {label}" in printed for label in HOSTILE)
    assert [path.name for path in hostile.parent.iterdir()] == ["study"]
    assert all(re.fullmatch(r"\w[\w.=+-]*", path.name) for path in hostile.iterdir())
    assert printable("a\x1b[2J\nb") == "a [2J b"


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler"
)
@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ("full", ["within noise", "a-rather-long-name-17"]),
        ("hostile", [HOSTILE[0], "../../up", "& $e", "\\input{x} %#", "[U+4E2D]", "[bold]x[/red]"]),
    ],
)
def test_the_tex_compiles(request, tmp_path, study, expected):
    source = request.getfixturevalue(study) / "report.tex"
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", source]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert compiled.returncode == 0, compiled.stdout
    text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
    assert [part for part in expected if part not in text] == []


def test_failures_are_shown_with_their_causes_when_nothing_finished(tmp_path, capsys):
    write_manifest(tmp_path, ["base", "other", "waiting"], seeds=[1, 2])
    for seed in (1, 2):
        write_run(tmp_path, "base", seed, status="failed", error="Out of memory")
    write_run(tmp_path, "other", 1, status="interrupted")
    main([str(tmp_path)])
    printed = prose(capsys.readouterr().out)
    assert "base (seeds 1, 2) failed: Out of memory." in printed
    assert "0 of 6 runs finished" in printed
    assert (tmp_path / "report.html").exists()


def test_rows_keep_their_scores_when_the_baseline_has_none(tmp_path, capsys):
    write_run(tmp_path, "base", 1, status="diverged")
    write_row(tmp_path, "other", [20.0, 22.0])
    main([str(tmp_path)])
    printed = prose(capsys.readouterr().out)
    assert "21.00 ± 1.41" in printed
    assert "no seed of the baseline has finished" in printed


def test_a_run_that_blew_up_does_not_hide_the_other_verdicts(tmp_path):
    rows = {"base": [7.0, 7.1, 7.2], "worse": [20.0, 20.1, 20.2], "wild": [9.0, 1e30, 1e300]}
    for label, scores in rows.items():
        for folder, ppl in zip(
            write_row(tmp_path, label, [{"ppl": s} for s in scores]), scores, strict=True
        ):
            write_curve(folder, ppl)
    main([str(tmp_path)])
    assert records(tmp_path)["worse"]["verdict"] == "worse"


def test_options_choose_metric_split_baseline_and_folder(tmp_path):
    for label, accuracy in (("a", 0.5), ("b", 0.75)):
        write_row(tmp_path / "runs", label, [{"ppl": 2, "test/ppl": 3, "test/accuracy": accuracy}])
    options = ["--metric", "accuracy", "--split", "test", "--baseline", "b"]
    main([str(tmp_path / "runs"), *options, "--out", str(tmp_path / "out")])
    row = records(tmp_path / "out")["a"]
    assert (row["metric"], row["difference"]) == ("test/accuracy", "-0.25")
    assert not list((tmp_path / "runs").glob("report.*"))


def test_grids_and_learning_rates_get_tables_of_their_own(tmp_path, capsys):
    variants = {"base": {}, "f": {"model.ffn": "none"}, "n": {"model.norm": "none"}}
    variants["fn"] = variants["f"] | variants["n"]
    rows = [Row(f"{v} {rate}", v, {"optim.lr": rate}) for v in variants for rate in (0.1, 0.2)]
    for row in rows:
        changes = variants[row.variant] | row.axes
        scores = [30 - 5 * len(changes) + row.axes["optim.lr"] + seed for seed in range(3)]
        write_row(tmp_path, row.label, scores, changes=changes)
    write_manifest(tmp_path, rows)
    main([str(tmp_path)])
    printed = prose(capsys.readouterr().out)
    assert "ffn=none × norm=none +0.00" in printed
    assert "stand out of noise: ffn=none (-5.00) and norm=none (-5.00)" in printed
    assert "For base, f, n and fn the best learning rate is the highest tried" in printed


def test_a_single_run_is_reported_without_torch(tmp_path):
    folder = write_run(tmp_path, "base", 1, {"ppl": 7.5})
    (folder.path / "figures").mkdir()
    (folder.path / "figures/compute.png").write_text("from an earlier report")
    program = (
        "import sys; from xformer_lab.cli.report import main; main(sys.argv[1:]); "
        "sys.exit('torch' in sys.modules)"
    )
    assert "7.500" in subprocess.check_output(
        [sys.executable, "-c", program, folder.path], text=True
    )
    assert not (folder.path / "figures/compute.png").exists()


@pytest.mark.parametrize(
    ("value", "text"), [(950, "950"), (65_110_016, "65.1M"), (999_700, "1.00M"), (3.3e18, "3.30E")]
)
def test_quantities(value, text):
    assert quantity(value) == text
