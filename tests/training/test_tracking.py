"""The real wandb client, against a server on loopback."""

import json
import socket
import subprocess
import sys

import pytest
import yaml

from tests.support import SMALL, command, fit_arguments, wait_until
from tests.wandb_standin import FAST_WANDB, StandIn
from xformer_lab.cli.main import main
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.layout import Manifest
from xformer_lab.runs.settings import flatten
from xformer_lab.shipped import SHIPPED


@pytest.fixture
def server():
    with StandIn() as standin:
        yield standin
    assert standin.unknown == []


def wandb(*argv, **options):
    done = subprocess.run([*FAST_WANDB, *argv], capture_output=True, timeout=400, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done


def shortened_quickstart(folder, rows, **parameters):
    """The shipped files as `init` leaves them, with a smaller model and fewer cells."""
    main(["init", str(folder)])
    (folder / "experiments/quickstart.yaml").write_text(yaml.safe_dump(SMALL))
    sweep = yaml.safe_load((SHIPPED / "sweeps/quickstart.yaml").read_text())
    del sweep["parameters"]["variant"]["values"][rows:]
    sweep["parameters"] |= {"seed_everything": {"values": [2]}} | parameters
    (folder / "sweeps/quickstart.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False))
    return "sweeps/quickstart.yaml"


@pytest.mark.parametrize(
    ("rows", "parameters", "labels"),
    [
        (2, {"model.dropout": {"value": 0.0}}, ["base", "no-residual"]),
        (
            1,
            {"trainer.devices": {"value": 2}, "optim.lr": {"values": [0.01, "1e-4"]}},
            ["base,lr=0.01", "base,lr=0.0001"],
        ),
    ],
    ids=["one rank", "two ranks"],
)
def test_an_agent_makes_the_runs_that_a_local_sweep_makes(
    server, tmp_path, rows, parameters, labels
):
    file = shortened_quickstart(tmp_path, rows, **parameters)
    here = {"env": server.env(tmp_path), "cwd": tmp_path}
    wandb("sweep", file, **here)
    log = wandb("agent", server.last_sweep.path, **here).stderr.decode()
    command("sweep", file, "--out", "local", "--jobs", 1, cwd=tmp_path)

    out = tmp_path / "runs" / server.last_sweep.id
    assert Manifest.read(out).rows == Manifest.read(tmp_path / "local").rows, log
    assert len(server.runs) == len(labels)
    for label, run in zip(labels, server.runs.values(), strict=True):
        folder, local = (RunFolder(root / label / "seed-2") for root in (out, tmp_path / "local"))
        result = folder.result()
        assert result.metrics == local.result().metrics != {}
        assert (run.exit_codes, run.drift, result.wandb["id"]) == ([0], {}, run.id)
        names = [run.fields[key] for key in ("displayName", "groupName", "jobType")]
        assert names == [f"{label}-seed2", "quickstart", label]
        assert run.config == flatten(folder.config()) | run.assigned
        assert [
            {k: v for k, v in row.items() if k[0] != "_"} for row in run.history
        ] == folder.history()
        assert {key: run.summary[key] for key in result.metrics} == result.metrics
        assert run.summary["status"] == "finished"
        sent = json.dumps([server.operations, run.streams]).encode() + b"".join(run.files.values())
        assert folder.text("val", "src")[0].encode() not in sent and server.artifacts == []
    main(["report", str(out)])
    assert all(label in (out / "report.csv").read_text() for label in labels)


def test_a_preempted_run_is_handed_out_again_and_continues(server, tmp_path):
    file = shortened_quickstart(tmp_path, 1, **{"trainer.max_steps": {"value": 400}})
    here = {"env": server.env(tmp_path), "cwd": tmp_path}
    wandb("sweep", file, **here)
    folder = RunFolder(tmp_path / "runs" / server.last_sweep.id / "base" / "seed-2")
    agent = [*FAST_WANDB, "agent", "--forward-signals", server.last_sweep.path]
    with subprocess.Popen(agent, **here) as process:
        wait_until(lambda: len(folder.history()) > 3)
        process.terminate()
    [run] = server.runs.values()
    wait_until(lambda: run.exit_codes)
    assert (run.state, run.exit_codes) == ("preempted", [143])

    wandb("agent", server.last_sweep.path, **here)
    assert (list(server.runs), run.exit_codes, run.drift) == ([run.id], [143, 0], {})
    assert [row["step"] for row in run.history if "train/loss" in row] == [1, *range(2, 401, 2)]
    assert run.summary["val/bleu"] == folder.result().metrics["val/bleu"]


def test_test_continues_the_run_and_uploads_only_what_is_asked_for(server, tmp_path):
    env, folder = server.env(tmp_path), RunFolder(tmp_path / "run")
    command(*fit_arguments(folder.path, "wandb.artifact=true"), env=env)
    command("test", "--run_dir", folder.path, "--wandb.samples", 2, env=env)
    [run] = server.runs.values()
    assert run.exit_codes == [0, 0] and run.project == "xformer-lab"
    assert {key: run.summary[key] for key in folder.result().metrics} == folder.result().metrics
    [table] = [json.loads(body) for name, body in run.files.items() if name.endswith("table.json")]
    assert [row[0] for row in table["data"]] == folder.text("test", "src")[:2]
    assert [a["artifactTypeName"] for a in server.artifacts].count("model") == 1
    stored = b"".join(p.read_bytes() for p in folder.path.rglob("*") if p.is_file())
    assert run.id.encode() in stored and env["WANDB_API_KEY"].encode() not in stored


def test_with_no_credentials_it_logs_offline_and_says_how_to_sync(server, tmp_path):
    env = server.env(tmp_path)
    del env["WANDB_API_KEY"]
    done = command(*fit_arguments(tmp_path / "run"), env=env, stdin=subprocess.DEVNULL)
    [line] = [line for line in done.stderr.decode().splitlines() if "wandb" in line.lower()]
    assert server.operations == []
    wandb("sync", line.partition("wandb sync ")[2], env=server.env(tmp_path), cwd=tmp_path)
    [run] = server.runs.values()
    assert run.summary["val/bleu"] == RunFolder(tmp_path / "run").result().metrics["val/bleu"]


IMPATIENT = [
    sys.executable,
    "-c",
    "from xformer_lab.training import tracking; tracking.PATIENCE = 4\n"
    "from xformer_lab.cli.main import main; main()",
]


def test_a_server_that_never_answers_costs_no_data(server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = server.env(tmp_path) | {
            "WANDB_BASE_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"
        }
        done = subprocess.run(
            [*IMPATIENT, *fit_arguments(tmp_path / "run")],
            env=env,
            capture_output=True,
            timeout=120,
        )
    assert done.returncode == 0 and b"wandb sync" in done.stderr
    assert RunFolder(tmp_path / "run").result().status == "finished"


def test_a_server_that_stops_answering_does_not_stop_the_run(server, tmp_path):
    arguments, folder = (
        fit_arguments(tmp_path / "run", "trainer.max_steps=400"),
        RunFolder(tmp_path / "run"),
    )
    with subprocess.Popen(
        [*IMPATIENT, *arguments], env=server.env(tmp_path), stderr=subprocess.PIPE
    ) as process:
        wait_until(lambda: server.runs)
        with server._lock:
            said = process.communicate(timeout=120)[1]
    assert process.returncode == 0 and b"wandb sync" in said
    assert folder.result().status == "finished"


def test_the_dashboard_shows_what_runs_log(server, tmp_path, trained):
    command("dashboard", "quickstart", "--entity", "tester", env=server.env(tmp_path), cwd=tmp_path)
    [view] = server.views
    assert (view["projectName"], view["displayName"]) == ("xformer-lab", "quickstart")
    section = json.loads(view["spec"])["section"]
    [runs] = section["runSets"]
    assert runs["grouping"] == [{"section": "run", "name": "jobType"}]
    assert runs["filters"]["filters"][0]["value"] == "quickstart"
    panels = [p for s in section["panelBankConfig"]["sections"] for p in s["panels"]]
    logged = {key for row in trained.history() for key in row} | {"parameters"}
    shown = {
        name
        for p in panels
        for name in [*p["config"].get("metrics", []), p["config"].get("xAxis", "step")]
    }
    assert {"val/bleu", "train/loss", "flops"} <= shown <= logged
    [columns] = [p["config"]["columns"] for p in panels if "columns" in p["config"]]
    assert {"config:model.norm.value", "summary:val/bleu"} <= {c["accessor"] for c in columns}
