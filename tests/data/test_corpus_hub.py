"""The real `datasets` client against a stand-in for the Hub on the loopback interface."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COMMIT = "c" * 40
CARD = (
    "---\nconfigs:\n"
    + "".join(
        f"- config_name: {pair}\n  data_files:\n"
        + "".join(f"  - split: {s}\n    path: {pair}/{s}-*\n" for s in ("train", "validation"))
        for pair in ("fr-en", "de-en")
    )
    + "---\n"
)


def rows(other, *numbers):
    return [{"en": f"dog {n}", other: f"{other} {n}"} for n in numbers]


def parquet(rows):
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([{"translation": row} for row in rows]), file)
    return file.getvalue()


REPOSITORIES = {
    "lab/nested": {
        "README.md": CARD.encode(),
        "de-en/train-00000-of-00002.parquet": parquet(rows("de", 1, 2)),
        "de-en/train-00001-of-00002.parquet": parquet(rows("de", 3)),
        "de-en/validation-00000-of-00001.parquet": parquet(rows("de", 4)),
        "fr-en/train-00000-of-00001.parquet": parquet(rows("fr", 5)),
        "fr-en/validation-00000-of-00001.parquet": parquet(rows("fr", 6)),
    },
    "lab/flat": {
        "README.md": b"Flat columns.\n",
        "train.jsonl": "\n".join(map(json.dumps, rows("de", 1, 2, 3))).encode(),
        "val.jsonl": json.dumps(rows("de", 4)[0]).encode(),
    },
}

# `datasets` reads its endpoint on import, so the client runs in a process of its own.
CLIENT = """
import json, sys

def stay_on_loopback(event, args):
    if event == "socket.getaddrinfo" and args[0] != "127.0.0.1":
        raise SystemExit(f"tried to reach {args[0]}")

sys.addaudithook(stay_on_loopback)
if sys.argv[1] == "cold":
    import datasets
    datasets.config.USE_PARQUET_EXPORT = False  # a second service, on another host
from xformer_lab.data.cache import prepare
from xformer_lab.data.corpus import Corpus
from xformer_lab.errors import UserError

for job in sys.argv[2:]:
    action, path, tgt = job.split()
    corpus = Corpus(path, "en", tgt, "train", "val", "test")
    try:
        if action == "evaluate":
            result = corpus.evaluation("val").references
        else:
            prepared = prepare(corpus, None, 99)
            result = prepared.tokenizer.decode([prepared.tgt.ids])
    except UserError as error:
        result = str(error)
    print(json.dumps(result))
print(json.dumps(sorted({"datasets", "pyarrow"} & set(sys.modules))))
"""


class Hub(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        _, owner, name, *rest = (
            unquote(url.path).removeprefix("/api").strip("/").split("/") + [""] * 2
        )
        files = REPOSITORIES.get(f"{owner}/{name}")
        action, path = rest[0], "/".join(rest[2:]).strip("/")
        if files is None:
            return self.send(404, b"", "RepoNotFound")
        if action == "resolve":
            self.server.requested.add(path)
            return (
                self.send(200, files[path])
                if path in files
                else self.send(404, b"", "EntryNotFound")
            )
        entries = [
            {"type": "file", "path": p, "size": len(content), "oid": COMMIT}
            for p, content in files.items()
        ] + [
            {"type": "directory", "path": p, "oid": COMMIT}
            for p in {str(Path(p).parent) for p in files} - {"."}
        ]
        if action == "tree":
            deep = parse_qs(url.query).get("recursive", [""])[0].lower() == "true"
            body = [
                entry
                for entry in entries
                if Path(path) in list(Path(entry["path"]).parents)[: None if deep else 1]
            ]
            if not body:
                return self.send(404, b"", "EntryNotFound")
        elif action == "paths-info":
            asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
            body = [entry for entry in entries if entry["path"] in parse_qs(asked)["paths"]]
        else:
            body = {"id": f"{owner}/{name}", "sha": COMMIT}
        return self.send(200, json.dumps(body).encode())

    do_GET = do_HEAD = do_POST = answer

    def send(self, status, body, error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requested = set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(tmp_path, hub):
    def run(*arguments, **variables):
        env = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "XFORMER_LAB_CACHE": str(tmp_path / "cache"),
            "HF_HOME": str(tmp_path / "hf"),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **variables,
        }
        command = [sys.executable, "-c", CLIENT, *arguments]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_a_dataset_is_fetched_by_split_and_then_needs_no_network(hub, client):
    jobs = ["prepare lab/nested de", "prepare lab/flat de", "evaluate lab/nested fr"]
    expected = [["de 1 de 2 de 3"], ["de 1 de 2 de 3"], ["fr 6"]]
    *results, no_pair, no_dataset, _ = client(
        "cold", *jobs, "prepare lab/nested cs", "prepare lab/typo de"
    )
    assert results == expected
    assert "no single configuration for en and cs. It has fr-en, de-en" in no_pair
    assert "lab/typo is not a folder, and could not be fetched" in no_dataset
    assert "fr-en/train-00000-of-00001.parquet" not in hub.requested

    assert client("warm", *jobs, HF_HUB_OFFLINE="1") == [*expected, []]


def test_an_unreachable_hub_is_explained_and_not_remembered(client):
    message, _ = client("cold", "evaluate lab/flat de", HF_HUB_OFFLINE="1")
    assert "could not be fetched from the Hugging Face Hub" in message
    assert client("cold", "evaluate lab/flat de")[0] == ["de 4"]
