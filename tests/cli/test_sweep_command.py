import csv
import json
import os
import re
import shutil
import signal
import subprocess
from itertools import islice
from pathlib import Path

import pytest
import yaml

from tests.support import PROGRAM, SMALL, command, fit, refusal, wait_until
from xformer_lab.cli.main import main
from xformer_lab.data import grammar
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.settings import flatten
from xformer_lab.shipped import SHIPPED

SHORT = [f"--set={key}={value}" for key, value in flatten(SMALL).items()]


def write_sweep(folder, variants, seeds=(1,), **parameters):
    (folder / "experiment.yaml").write_text(yaml.safe_dump(SMALL))
    sweep = {
        "method": "grid",
        "command": [
            "xformer-lab",
            "fit",
            "--config",
            "experiment.yaml",
            "--config",
            "${args_json}",
        ],
        "parameters": {"variant": {"values": variants}, "seed_everything": {"values": [*seeds]}}
        | parameters,
    }
    (folder / "my sweep.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    return ["sweep", str(folder / "my sweep.yaml"), "--out", str(folder / "out")]


def dry_run(capsys, *argv):
    capsys.readouterr()
    main(["sweep", *argv, "--dry-run", "--json"])
    return json.loads(capsys.readouterr().out)


def test_table_3_has_the_papers_rows_and_sizes(capsys):
    runs = dry_run(capsys, "table3_wmt14", "--set=data.vocab_size=40960", "--set=seed_everything=1")
    text = (SHIPPED / "experiments/published/vaswani_table3.csv").read_text()
    published = list(csv.DictReader(x for x in text.splitlines() if not x.startswith("#")))
    columns = {"N": "layers", "h": "heads", "P_drop": "dropout", "eps_ls": "label_smoothing"}
    columns |= {name: name for name in ("d_model", "d_ff", "d_k", "d_v")}
    checked = 0
    for run, row in zip(runs, published, strict=True):
        for column, key in columns.items():
            assert run["changes"].get(f"model.{key}", float(published[0][column])) == float(
                row[column]
            )
        if row["params_M"] and run["variant"] != "big":
            assert round(run["parameters"] / 1e6) == int(row["params_M"])
            checked += 1
    assert checked == 10


def test_the_multi30k_table_keeps_the_papers_ratios(capsys):
    full, small = (
        dry_run(capsys, f"table3_{name}", "--set=seed_everything=1")
        for name in ("wmt14", "multi30k")
    )
    scale = {"model.layers": 2} | {f"model.d_{name}": 4 for name in ("model", "ff", "k", "v")}
    for big, little in zip(full[:-1], small, strict=True):
        assert {k: v * scale.get(k, 1) for k, v in little["changes"].items()} == big["changes"]


@pytest.mark.parametrize(
    "name", sorted(f.stem for f in (SHIPPED / "sweeps").glob("*.yaml") if "table3" not in f.stem)
)
def test_a_shipped_sweep_resolves_by_name_with_no_data(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XFORMER_LAB_CACHE", str(tmp_path / "cache"))
    runs = dry_run(capsys, name)
    assert (
        len({run["run_dir"] for run in runs}) == len(runs) > len({run["seed"] for run in runs}) >= 3
    )
    assert list(tmp_path.iterdir()) == []


def test_matched_variants_are_within_a_thousandth_of_the_baseline(capsys):
    sizes = [run["parameters"] for run in dry_run(capsys, "layer_types")]
    assert max(sizes) / min(sizes) < 1.001


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        (["base", "same model.d_k=8"], "same: it equals the baseline base"),
        (["base", "a model.d_k=2", "b model.d_k=2"], "b: it equals the row a"),
        (["base", "a model.d_k=2", "A model.d_k=3"], "two rows have this name"),
        (["base", "typo model.head=1"], "typo: There is no setting model.head"),
        (["base", "odd model.heads=3"], "odd: model.heads=3 does not divide"),
        (["base", "lost data.path=/no/such/folder"], "lost: data.path: there is no folder"),
        (["base", "short model.positions=learned model.positions.init_args.length=4"], "4 rows"),
        (["base", "gpu model.d_k=2 trainer.accelerator=cuda"], "gpu: trainer: "),
        (["base", "leaky model.mixer=tests.model.faulty_parts.MeanOfAll"], "sees future tokens"),
    ],
)
def test_every_run_is_checked_before_the_first_starts(tmp_path, capsys, variants, message):
    assert message in refusal(capsys, *write_sweep(tmp_path, variants))
    assert not (tmp_path / "out").exists()


def test_a_sweep_runs_once_and_guards_its_folder(tmp_path, capsys):
    argv = write_sweep(
        tmp_path, ["base", "../<b>thin model.d_k=2", "wild optim.lr=1e30 model.norm=none"], (1, 2)
    )
    main(argv)
    table = capsys.readouterr().out
    assert "../<b>thin" in table and "diverged" in table and "generated" in table
    results = {p: p.read_bytes() for p in (tmp_path / "out").glob("*/seed-*/result.json")}
    assert len(results) == 6 and (tmp_path / "out/report.html").exists()
    alone = fit(tmp_path / "alone", "seed_everything=2")
    assert RunFolder(tmp_path / "out/base/seed-2").result().metrics == alone.result().metrics

    main(argv)
    assert "All 6 runs have ended" in capsys.readouterr().err
    assert "different config" in refusal(capsys, *argv, "--set", "trainer.max_steps=7")
    assert {p: p.read_bytes() for p in results} == results


def write_corpus(folder, **sizes):
    folder.mkdir(exist_ok=True)
    for split, size in sizes.items():
        sides = zip(*islice(grammar.generate(split), size), strict=True)
        for code, lines in zip(grammar.LANGUAGES, sides, strict=True):
            (folder / f"{split}.{code}").write_text("\n".join(lines))


def test_a_sweep_scores_the_test_set_once_unless_it_changes(tmp_path, capsys):
    corpus = tmp_path / "corpus"
    write_corpus(corpus, train=2000, val=5)
    argv = write_sweep(tmp_path, ["base", "wild optim.lr=1e30 model.norm=none"])
    argv += ["--test", f"--set=data.path={corpus}"]
    assert "test" in refusal(capsys, *argv)
    assert not (tmp_path / "out").exists()

    base, wild = (RunFolder(tmp_path / "out" / name / "seed-1") for name in ("base", "wild"))
    for size, tested in ((4, True), (4, False), (6, True)):
        write_corpus(corpus, test=size)
        main(argv)
        printed = capsys.readouterr()
        assert ("1 of 2 runs to test" in printed.err) == tested
        assert "on the test set" in printed.out
        assert len(base.text("test", "hyp")) == size
    assert wild.result().status == "diverged"
    swept = base.result().metrics
    main(["test", "--run_dir", str(base.path)])
    assert base.result().metrics == swept


CRASHES = """
import os, signal
from xformer_lab.model.feed_forward import Relu

class Crash(Relu):
    def __init__(self, config, hard=False):
        super().__init__(config)
        self.hard = hard

    def forward(self, x):
        if len(x) > 3 and os.environ.get("CRASH"):
            if self.hard:
                os.kill(os.getpid(), signal.SIGKILL)
            raise ValueError("the part broke")
        return super().forward(x)
"""


def test_a_failed_run_stops_no_other_and_is_tried_again(tmp_path, capsys, monkeypatch):
    (tmp_path / "crashes.py").write_text(CRASHES)
    part = "model.ffn=crashes.Crash"
    argv = write_sweep(
        tmp_path, ["base", f"soft {part}", f"hard {part} model.ffn.init_args.hard=true"]
    )
    monkeypatch.setenv("CRASH", "1")
    with pytest.raises(SystemExit, match="2"):
        main(argv)
    table = " ".join(capsys.readouterr().out.split())
    assert "ValueError: the part broke" in table and "SIGKILL" in table
    runs = [RunFolder(tmp_path / "out" / name / "seed-1") for name in ("base", "soft", "hard")]
    assert [run.result().status for run in runs] == ["finished", "failed", "failed"]
    monkeypatch.delenv("CRASH")
    main(argv)
    assert [run.result().status for run in runs] == ["finished"] * 3


def processes_marked(mark):
    def marked(pid):
        try:
            return mark.encode() in Path("/proc", pid, "environ").read_bytes()
        except OSError:
            return False

    return [p.name for p in Path("/proc").glob("[0-9]*") if marked(p.name)]


@pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="needs /proc")
def test_ctrl_c_saves_each_run_and_leaves_no_process(tmp_path):
    variants = ["base", "two model.d_k=2 trainer.devices=2", "later model.d_k=3"]
    argv = write_sweep(tmp_path, variants, **{"trainer.max_steps": {"value": 10**6}})
    env = os.environ | {"MARK": f"mark{tmp_path}", "WANDB_MODE": "offline"}
    runs = [RunFolder(tmp_path / "out" / name / "seed-1") for name in ("base", "two")]
    with subprocess.Popen(
        [*PROGRAM, *argv, "--jobs", "2"],
        env=env,
        start_new_session=True,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            wait_until(lambda: all(run.history() for run in runs))
            assert len(processes_marked(env["MARK"])) >= 5
        finally:
            os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[1]
    assert process.returncode == 130 and b"Traceback" not in said
    wait_until(lambda: not processes_marked(env["MARK"]), 20)
    for run in runs:
        assert run.result().status == "interrupted" and run.last_checkpoint.exists()


def test_the_example_plug_in_goes_through_sweep_report_and_translate(tmp_path):
    main(["init", str(tmp_path)])
    shutil.rmtree(tmp_path / "experiments")
    source = (tmp_path / "sweeps/my_parts.py").read_text()
    assert source.count("\n") < 30
    assert source in (SHIPPED / "docs/plug-ins.md").read_text()
    sweep = ["sweep", "sweeps/my_parts.yaml", *SHORT, "--set=seed_everything=1"]
    command(*sweep, cwd=tmp_path)
    assert b"slowly-fading" in command("report", "runs/my_parts", cwd=tmp_path).stdout
    run = RunFolder(tmp_path / "runs/my_parts/fading/seed-1")
    sentences = run.text_file("val", "src").read_bytes()
    translated = command("translate", run.path, input=sentences, cwd=tmp_path).stdout
    assert translated == run.text_file("val", "hyp").read_bytes()

    (tmp_path / "sweeps/my_parts.py").write_text(source.replace("-self.fade", "-2 * self.fade"))
    again = subprocess.run([*PROGRAM, *sweep], cwd=tmp_path, capture_output=True, text=True)
    assert again.returncode == 2
    assert re.search("out of date: the source of my_parts.FadingAverage", again.stderr)


def test_init_overwrites_nothing(tmp_path, capsys):
    main(["init", str(tmp_path)])
    (tmp_path / "sweeps/quickstart.yaml").write_text("mine")
    assert "differs from the shipped file" in refusal(capsys, "init", tmp_path)
    assert (tmp_path / "sweeps/quickstart.yaml").read_text() == "mine"
