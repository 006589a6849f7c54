"""Running the commands, in this process or as a user would."""

import json
import subprocess
import sys
import time

import pytest
import torch

from xformer_lab.cli.main import main
from xformer_lab.runs.folder import RunFolder

PROGRAM = [sys.executable, "-m", "xformer_lab"]

SMALL = {
    "model": {"layers": 1, "d_model": 16, "d_ff": 32, "heads": 2},
    "data": {"vocab_size": 300, "batch_tokens": 200},
    "optim": {"lr": 0.005, "warmup": 3, "schedule": "linear"},
    "decode": {"beam": 2, "extra_length": 4, "while_training": False},
    "trainer": {"max_steps": 6, "log_every_n_steps": 2, "precision": "32-true"},
}


def flags(*settings):
    return [f"--{setting}" for text in settings for setting in text.split()]


def fit_arguments(folder, *settings):
    return ["fit", "--config", json.dumps(SMALL), "--run_dir", str(folder), *flags(*settings)]


def fit(folder, *settings):
    main(fit_arguments(folder, *settings))
    return RunFolder(folder)


def refusal(capsys, *argv):
    """The one line with which a command is refused."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        main([str(word) for word in argv])
    assert stop.value.code == 2
    [message] = [x for x in capsys.readouterr().err.splitlines() if x.startswith("error: ")]
    return message


def command(*argv, **options):
    done = subprocess.run(
        [*PROGRAM, *map(str, argv)], capture_output=True, timeout=300, check=False, **options
    )
    assert done.returncode == 0, done.stderr.decode()
    return done


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def weights(folder):
    return torch.load(folder.last_checkpoint, weights_only=True)["state_dict"]


def write_corpus(folder, sizes=(("train", 300), ("val", 23), ("test", 11))):
    from xformer_lab.data import grammar

    folder.mkdir(parents=True, exist_ok=True)
    for split, size in sizes:
        pairs = list(grammar.generate(split))[:size]
        for language, lines in zip(("en", "de"), zip(*pairs, strict=True), strict=True):
            (folder / f"{split}.{language}").write_text("".join(f"{line}\n" for line in lines))
    return folder
