import io
import json
import math
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import sacrebleu
import torch
import yaml

from tests.support import (
    PROGRAM,
    SMALL,
    command,
    fit,
    fit_arguments,
    flags,
    refusal,
    weights,
    write_corpus,
)
from xformer_lab.cli.main import main
from xformer_lab.data.tokenizer import Tokenizer
from xformer_lab.runs.folder import RunFolder
from xformer_lab.runs.ownership import locked
from xformer_lab.symbols import BOS, EOS
from xformer_lab.training.module import TransformerModule
from xformer_lab.training.weights import averaged, model_of, read_checkpoint


@pytest.fixture
def run(trained, tmp_path):
    """The trained run, moved elsewhere."""
    return RunFolder(shutil.copytree(trained.path, tmp_path / "moved here"))


def contents(folder):
    return {p: p.read_bytes() for p in folder.path.rglob("*") if p.is_file() and p.name != ".lock"}


def translate(folder, text, monkeypatch, capsys, *options):
    capsys.readouterr()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    main(["translate", str(folder.path), *options])
    return capsys.readouterr().out.split("\n")[:-1]


def test_a_run_folder_tells_what_happened(trained):
    result, history = trained.result(), trained.history()
    assert (result.status, result.steps, result.seed) == ("finished", 400, 1)
    assert result.parameters == sum(w.numel() for w in weights(trained).values())
    assert result.data["generated"] and "generated" in result.data["label"]
    assert 0.8 < result.target_tokens / (400 * 400) < 1
    assert result.metrics["val/bleu"] > 50
    expected = sacrebleu.corpus_bleu(trained.text("val", "hyp"), [trained.text("val", "ref")])
    assert result.metrics["val/bleu"] == expected.score
    last = [row for row in history if "val/bleu" in row][-1]
    assert (last["step"], last["tokens"]) == (400, result.target_tokens)
    assert last["flops"] == result.train_flops
    rates = {row["step"]: row["train/lr"] for row in history if "train/lr" in row}
    assert [rates[s] for s in (40, 80, 400)] == pytest.approx([0.0025, 0.005, 0.005 / 321])


def test_training_shows_each_validation(tmp_path, capsys):
    history = fit(tmp_path, "trainer.val_check_interval=2 trainer.num_sanity_val_steps=1").history()
    shown = re.findall(r"^step (\d+)/6  val/ppl (\S+)$", capsys.readouterr().err, re.M)
    kept = [(str(row["step"]), f"{row['val/ppl']:.2f}") for row in history if "val/ppl" in row]
    assert shown == kept[:-1]  # the last is the final scoring, which has a summary of its own
    assert [step for step, _ in shown] == ["2", "4"]


def test_perplexity_is_unsmoothed_and_per_token(trained):
    model = model_of(read_checkpoint(trained.last_checkpoint))
    tokenizer, total, count = Tokenizer(trained.tokenizer_file.read_bytes()), 0.0, 0
    sides = (tokenizer.encode(trained.text("val", kind)) for kind in ("src", "ref"))
    for src, ref in zip(*sides, strict=True):
        with torch.no_grad():
            logits = model.logits(model(torch.tensor([[*src, EOS]]), torch.tensor([[BOS, *ref]])))
        total -= float(logits[0].log_softmax(-1)[range(len(ref) + 1), [*ref, EOS]].sum())
        count += len(ref) + 1
    assert trained.result().metrics["val/ppl"] == pytest.approx(math.exp(total / count), rel=1e-5)


def test_translate_gives_the_output_that_test_scored(run, monkeypatch, capsys):
    main(["test", "--run_dir", str(run.path)])
    source = run.text_file("test", "src").read_bytes()
    output = translate(run, source, monkeypatch, capsys)
    assert output == run.text("test", "hyp")
    score = sacrebleu.corpus_bleu(output, [run.text("test", "ref")]).score
    assert run.result().metrics["test/bleu"] == score
    assert "val/bleu" in run.result().metrics


def test_translate_writes_one_line_for_each(trained, monkeypatch, capsys):
    one, other = trained.text("val", "src")[:2]
    split = one.replace(" ", "\u2028", 1).replace(" ", "\r", 1).replace(" ", "\x85", 1)
    text = f"\ufeff{one}\r\n\n \t\n{split}\n{other}".encode()
    first, second = trained.text("val", "hyp")[:2]
    assert translate(trained, text, monkeypatch, capsys) == [first, "", "", first, second]
    assert translate(trained, b"", monkeypatch, capsys) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"ok\n\xff\n", "Line 2 .* not UTF-8"), (b"ok\n" + b"a b " * 3000, "Sentence 2 .* 2048")],
    ids=["bytes", "length"],
)
def test_translate_names_the_line_that_it_refuses(trained, monkeypatch, capsys, text, message):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert re.search(message, refusal(capsys, "translate", trained.path))


def test_translate_answers_before_the_input_ends(trained):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "translate", trained.path], **pipes) as process:
        for source, expected in zip(
            trained.text("val", "src")[:2], trained.text("val", "hyp"), strict=False
        ):
            print(source, file=process.stdin, flush=True)
            assert process.stdout.readline() == expected + "\n"
    assert process.returncode == 0


def test_validate_repeats_the_scores_and_writes_nothing(run, capsys):
    before, stock = contents(run), ["--config", run.config_file, "--ckpt_path", run.last_checkpoint]
    for form in (["--run_dir", run.path], stock):
        capsys.readouterr()
        main(["validate", *map(str, form)])
        assert f"{run.result().metrics['val/bleu']:.2f}  BLEU  nrefs:1" in capsys.readouterr().out
    assert contents(run) == before


def test_a_flag_wins_over_a_checkpoint_or_is_refused(run, capsys):
    main(["test", "--ckpt_path", str(run.last_checkpoint), "--decode.beam", "5"])
    assert run.result().evaluations["test"]["decode"]["beam"] == 5
    assert "decode" not in read_checkpoint(run.last_checkpoint)["hyper_parameters"]
    assert "model.heads=2" in refusal(capsys, "test", "--run_dir", run.path, "--model.heads", 4)
    resumed = ["fit", "--ckpt_path", run.last_checkpoint, "--run_dir", run.path.parent / "more"]
    assert "optim.lr=0.005" in refusal(capsys, *resumed, "--optim.lr", 0.1)


def test_averaging_is_the_mean_of_the_kept_checkpoints(tmp_path, capsys):
    run = fit(tmp_path, "decode.average=3 checkpoint.every=2")
    files = sorted(run.checkpoints.iterdir())
    assert [f.name for f in files] == ["last.ckpt", "step-000000002.ckpt", "step-000000004.ckpt"]
    kept = [read_checkpoint(file)["state_dict"] for file in files]
    mean = {name: sum(state[name] for state in kept) / 3 for name in kept[0]}
    torch.testing.assert_close(averaged(run.last_checkpoint, 3)["state_dict"], mean)
    printed = []
    for average in ("3", "1"):
        main(["validate", "--run_dir", str(run.path), "--decode.average", average])
        printed.append(
            f"{run.result().metrics['val/ppl']:.2f}  perplexity"
            in capsys.readouterr().out.split("step 6")[-1]
        )
    assert printed == [True, False]
    assert "has 3" in refusal(capsys, "test", "--run_dir", run.path, "--decode.average", 4)


def test_divergence_is_a_result(tmp_path, capsys):
    run = fit(tmp_path, "optim.lr=1e30 model.norm=none trainer.max_steps=1000")
    result = run.result()
    assert (result.status, result.metrics) == ("diverged", {})
    assert result.steps < 10 and "finite" in result.error
    assert "diverged" in refusal(capsys, "translate", run.path)


def test_a_finished_run_is_left_alone_and_no_other_takes_its_folder(tmp_path, capsys):
    corpus = write_corpus(tmp_path / "my corpus")
    arguments = [
        *fit_arguments(tmp_path / "run", "data.vocab_size=150"),
        "--data.path",
        str(corpus),
    ]
    main(arguments)
    run = RunFolder(tmp_path / "run")
    before = contents(run)
    main([*arguments, "--data.path", str(shutil.copytree(corpus, tmp_path / "copy"))])
    assert "model.d_ff is 32 there and 8 here" in refusal(capsys, *arguments, "--model.d_ff=8")
    assert "seed_everything" in refusal(capsys, *arguments, "--seed_everything=2")
    with locked(run):
        assert "Another process" in refusal(capsys, *arguments)
    for name, what in (("val.de", "validation data"), ("train.de", "training data")):
        (corpus / name).write_text((corpus / name).read_text().replace("er ", "ie ", 1))
        assert what in refusal(capsys, *arguments)
    assert contents(run) == before


def test_a_users_own_config_file_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("model: {layers: 1}\n")
    assert "different config" in refusal(capsys, *fit_arguments(tmp_path))
    assert (tmp_path / "config.yaml").read_text() == "model: {layers: 1}\n"


def test_with_no_run_dir_each_config_has_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variant in ("../up model.d_ff=8", "../up model.d_ff=8", "../up model.d_ff=4"):
        main(["fit", "--config", json.dumps(SMALL), "--variant", variant])
    assert [p.name for p in tmp_path.iterdir()] == ["runs"]
    runs = [RunFolder(path) for path in Path("runs").iterdir()]
    assert sorted(run.config()["model"]["d_ff"] for run in runs) == [4, 8]
    assert {run.result().variant for run in runs} == {"../up"}


def test_variants_see_the_same_batches(tmp_path):
    def tokens(name, settings):
        return [row["tokens"] for row in fit(tmp_path / name, settings).history()]

    base = tokens("base", "")
    assert tokens("other", "model.layers=2 model.dropout=0 model.ffn=none") == base
    assert tokens("seed", "seed_everything=2") != base


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "model.attention=cosine model.positions=rotary model.normalizer=rms model.ffn=swiglu",
        "model.residual=false model.norm=none model.attention=additive model.positions=relative",
        "model.encoder.mixer=recurrent model.decoder.mixer=convolutional model.attention=window",
    ],
)
def test_bf16_trains_with_clipping_and_stays_near_fp32(tmp_path, settings):
    common = f"{settings} trainer.gradient_clip_val=0.5 data.micro_tokens=100"
    plain, mixed = (
        fit(tmp_path / precision, common, f"trainer.precision={precision}").result()
        for precision in ("32-true", "bf16-mixed")
    )
    assert mixed.hardware["precision"] == "bf16-mixed"
    assert mixed.metrics["val/ppl"] != plain.metrics["val/ppl"]
    assert mixed.metrics["val/ppl"] == pytest.approx(plain.metrics["val/ppl"], rel=0.02)


@pytest.mark.parametrize(
    ("settings", "metrics"),
    [
        ("data.task=language_model", {"ppl"}),
        ("data.task=sorting", {"ppl", "accuracy"}),
        ("data.task=convex_hull data.examples=100 model.positions=none", {"ppl", "accuracy"}),
        ("data.task=memorization data.examples=50", {"ppl", "accuracy"}),
    ],
)
def test_other_tasks_train_and_test(tmp_path, capsys, settings, metrics):
    run = fit(tmp_path, settings)
    main(["test", "--run_dir", str(tmp_path)])
    assert set(run.result().metrics) == {f"{s}/{m}" for s in ("val", "test") for m in metrics}
    stacks = {name.split(".")[1] for name in weights(run)} & {"encoder", "decoder"}
    assert stacks == ({"encoder"} if "accuracy" in metrics else {"decoder"})
    assert "no translation model" in refusal(capsys, "translate", tmp_path)


def test_validation_comes_at_steps_across_epochs(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", (("train", 40), ("val", 5)))
    run = fit(
        tmp_path / "run",
        f"data.path={corpus} data.vocab_size=100 data.micro_tokens=60 decode.while_training=true",
        "trainer.max_steps=30 trainer.val_check_interval=15",
    )
    assert [row["step"] for row in run.history() if "val/bleu" in row] == [15, 30]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_opening_a_run_runs_nothing_that_it_holds(run, capsys, monkeypatch):
    monkeypatch.chdir(run.path)
    (run.path / "planted.py").write_text("open('sprung', 'w')\n")
    config = run.config()
    config["trainer"]["callbacks"] = [{"class_path": "planted.Callback"}]
    run.config_file.write_text(yaml.safe_dump(config))
    main(["validate", "--run_dir", "."])

    checkpoint = read_checkpoint(run.last_checkpoint)
    checkpoint["hyper_parameters"]["ffn"] = "planted.Part"
    torch.save(checkpoint, run.last_checkpoint)
    assert "cannot import planted" in refusal(capsys, "translate", ".")
    assert "cannot import planted" in refusal(capsys, "test", "--run_dir", ".")

    torch.save(checkpoint | {"extra": Trap()}, run.last_checkpoint)
    assert "more than tensors" in refusal(capsys, "translate", ".")
    assert not Path("sprung").exists()
    pickle.loads(pickle.dumps(Trap()))
    assert Path("sprung").exists()


def test_a_truncated_checkpoint_is_named_and_can_be_given_up(tmp_path, capsys):
    run = fit(tmp_path)
    expected, result = weights(run), run.result()
    result.status = "interrupted"
    run.write_result(result)
    run.last_checkpoint.write_bytes(run.last_checkpoint.read_bytes()[:5000])
    assert "last.ckpt is damaged" in refusal(capsys, "translate", tmp_path)
    assert "last.ckpt is cut short" in refusal(capsys, *fit_arguments(tmp_path))
    main(fit_arguments(tmp_path))
    assert run.result().status == "finished"
    torch.testing.assert_close(weights(run), expected, rtol=0, atol=0)


def test_running_out_of_memory_keeps_the_checkpoint(tmp_path, capsys, monkeypatch):
    expected = weights(fit(tmp_path / "plain"))
    arguments, step = (
        fit_arguments(tmp_path / "run", "checkpoint.minutes=0"),
        TransformerModule.training_step,
    )
    with monkeypatch.context() as patch:
        patch.setattr(
            TransformerModule,
            "training_step",
            lambda self, x, i: torch.empty(2**58) if self.global_step == 3 else step(self, x, i),
        )
        assert "data.micro_tokens" in refusal(capsys, *arguments)
    run = RunFolder(tmp_path / "run")
    assert (run.result().status, run.result().steps) == ("failed", 3)
    main(arguments)
    torch.testing.assert_close(weights(run), expected, rtol=0, atol=0)
    steps = [row["step"] for row in run.history() if "train/loss" in row]
    assert steps == [1, 2, 4, 6]


def test_a_full_disk_is_named_and_the_same_command_carries_on(tmp_path, capsys):
    run = RunFolder(tmp_path)
    run.checkpoints.mkdir()
    (run.checkpoints / ".last.ckpt.partial").symlink_to("/dev/full")
    assert "last.ckpt: No space left on device" in refusal(capsys, *fit_arguments(tmp_path))
    assert run.result().status == "failed"
    assert fit(tmp_path).result().status == "finished"


def test_a_folder_that_cannot_be_written_is_named(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert "file/run: Not a directory" in refusal(capsys, *fit_arguments(tmp_path / "file" / "run"))


def test_a_mistake_gives_one_line_and_no_traceback(tmp_path):
    done = subprocess.run(
        [*PROGRAM, "fit", *flags("model.head=4")], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 2
    assert done.stderr == "error: There is no setting model.head. Did you mean model.heads?\n"
    assert list(tmp_path.iterdir()) == []


def test_help_needs_no_torch():
    script = (
        "import sys, contextlib\n"
        "from xformer_lab.cli.main import COMMANDS, main\n"
        "for argv in [['--version'], ['--help'], *([name, '--help'] for name in COMMANDS)]:\n"
        "    with contextlib.suppress(SystemExit): main(argv)\n"
        "assert not {'torch', 'numpy', 'wandb'} & set(sys.modules)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--model.heads" in done.stdout and "--dry-run" in done.stdout
    assert command("--version").stdout.startswith(b"xformer-lab 0.")
