"""Two reports that several tests read: a full one, and one in which all text is hostile."""

import io
from contextlib import redirect_stdout

import pytest
from PIL import Image

from tests.report.made_up import (
    HOSTILE,
    garbled,
    sentences,
    write_curve,
    write_manifest,
    write_run,
)
from xformer_lab.cli.report import main


def report(out):
    """The folder, with what the command printed at 80 columns in `terminal.txt`."""
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as printed:
        patch.setenv("COLUMNS", "80")
        main([str(out)])
    (out / "terminal.txt").write_text(printed.getvalue())
    return out


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """Twenty rows on generated data: `small` is far worse, and `shaky` lost two seeds."""
    out = tmp_path_factory.mktemp("full")
    sources, references = sentences(40, seed=1), sentences(40)
    rows = {"base": {}, "small": {"model.layers": 1}, "shaky": {"model.norm": "none"}}
    rows |= {f"a-rather-long-name-{n}": {"model.d_ff": 2048 + n} for n in range(1, 18)}
    write_manifest(out, rows)
    for index, (label, changes) in enumerate(rows.items()):
        common = {"changes": changes, "parameters": 400_000 if label == "small" else 1_000_000}
        common["data"] = {"generated": True, "dropped": {"too_long": 12}, "overlap": {"val": 7}}
        for seed in (1, 2) if label == "shaky" else (1, 2, 3):
            if (label, seed) == ("shaky", 2):
                write_run(out, label, seed, status="diverged", error="nan at step 7", **common)
                continue
            text = garbled(references, 0.95 if label == "small" else 0.2, 100 * index + seed)
            folder = write_run(out, label, seed, texts=(sources, references, text), **common)
            write_curve(folder, 5 + index / 10)
            if index < 2:
                ranks = {f"rank/encoder/{n}": 0.7 / (1 + 99 * index) ** n for n in range(4)}
                folder.append_history({"step": 100, "tokens": 1, "flops": 1} | ranks)
    folder.analysis.mkdir()
    Image.new("RGB", (40, 30)).save(folder.analysis / "heads.png")
    (folder.analysis / "heads.csv").write_text("layer,head\n")
    return report(out)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    out = tmp_path_factory.mktemp("hostile") / "study"
    references = [" ".join(HOSTILE[start:] + HOSTILE[:start]) for start in range(4)]
    write_manifest(out, HOSTILE, name=HOSTILE[0])
    for index, label in enumerate(HOSTILE):
        common = {"changes": {"model.ffn": label}, "data": {"label": HOSTILE[0]}}
        write_run(out, label, 3, status="failed", error=label, command=label, **common)
        for seed in (1, 2):
            texts = references, references, [line[: 120 - 9 * index - seed] for line in references]
            write_curve(write_run(out, label, seed, texts=texts, **common), 5)
    return report(out)
