"""The manual says what the program does."""

import csv
import json
import re
from statistics import fmean, stdev

import pytest

from xformer_lab.cli.main import main
from xformer_lab.cli.options import help_parser
from xformer_lab.cli.resolve import parser
from xformer_lab.runs.folder import Result
from xformer_lab.runs.settings import spell
from xformer_lab.shipped import SHIPPED

PAGES = [SHIPPED / "README.md", *sorted((SHIPPED / "docs").glob("*.md"))]


def text(name):
    return (SHIPPED / name).read_text()


def block(name, language):
    return re.search(f"```{language}\n(.*?)```", text(name), re.DOTALL)[1]


def test_the_reference_has_every_setting_with_its_default():
    listed = dict(re.findall(r"^\| `([\w.]+)` \| `(.*?)` \|", text("docs/configuration.md"), re.M))
    defaults = parser().get_defaults()
    assert listed == {key: spell(defaults[key]) for key in listed}
    assert set(help_parser("fit", "").get_defaults().keys()) - {"config"} <= {
        *listed,
        "print_config",
    }


@pytest.mark.parametrize(("page", "runs"), [("README.md", 12), ("docs/sweeps.md", 18)])
def test_a_printed_sweep_file_is_one(page, runs, tmp_path, capsys):
    (tmp_path / "sweep.yaml").write_text(block(page, "yaml"))
    main(["sweep", str(tmp_path / "sweep.yaml"), "--dry-run", "--json"])
    assert len(json.loads(capsys.readouterr().out)) == runs


def test_the_python_example_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(block("docs/configuration.md", "python"), names)
    assert names["module"].monitor.steps == 20


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/configuration.md", [file.stem for file in SHIPPED.glob("experiments/*.yaml")]),
        ("docs/sweeps.md", [file.stem for file in SHIPPED.glob("sweeps/*.yaml")]),
        ("docs/run-folder.md", list(Result.__annotations__)),
    ],
)
def test_a_page_names_them_all(page, names):
    assert [name for name in names if f"`{name}`" not in text(page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def printed_tables(section):
    tables = re.findall(r"(?:^\|.*\n)+", section, re.M)
    rows = [[re.split(r" ?\| ?", line)[1:-1] for line in table.splitlines()] for table in tables]
    return [[dict(zip(names, row, strict=True)) for row in body] for names, _, *body in rows]


def stored(name):
    return list(csv.DictReader(text(f"docs/results/{name}.csv").splitlines()))


@pytest.mark.parametrize("study", ["table3_multi30k", "skip_connections_multi30k"])
def test_a_published_table_follows_from_the_stored_runs(study):
    (section,) = [s for s in text("docs/results.md").split("\n## ") if f"sweep {study}" in s]
    table, runs = printed_tables(section)[0], stored(f"{study}-runs")
    assert [row["Row"] for row in table] == [row["variant"] for row in stored(study)]
    assert [row["Verdict"] for row in table] == [row["verdict"] for row in stored(study)]
    for row in table:
        bleu, ppl = (
            [float(run[key]) for run in runs if run["variant"] == row["Row"]]
            for key in ("val/bleu", "val/ppl")
        )
        assert row["BLEU"] == f"{fmean(bleu):.2f} ± {stdev(bleu):.2f}"
        assert row["Perplexity"] == f"{fmean(ppl):.2f}"


def test_the_best_models_scores_follow_from_the_stored_runs():
    section = text("docs/results.md").split("## The best small model")[1]
    runs = stored("multi30k_best-runs")
    columns = {"Validation BLEU": "val/bleu", "Test BLEU": "test/bleu", "Test chrF": "test/chrf"}
    for row, run in zip(printed_tables(section)[0], runs, strict=True):
        assert row["Seed"] == run["seed"]
        assert [row[name] for name in columns] == [f"{float(run[k]):.2f}" for k in columns.values()]
        assert row["Minutes of training"] == f"{float(run['train_seconds']) / 60:.1f}"
    bleu = [float(run["test/bleu"]) for run in runs]
    assert f"{fmean(bleu):.2f} ± {stdev(bleu):.2f} BLEU" in section
    assert f"{fmean(bleu):.1f} BLEU" in text("README.md")
