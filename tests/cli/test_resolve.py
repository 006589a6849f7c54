import json

import pytest
import yaml

from tests.support import SMALL, fit_arguments, flags, refusal
from xformer_lab.cli.arguments import read_arguments
from xformer_lab.cli.options import help_parser
from xformer_lab.cli.resolve import resolve
from xformer_lab.shipped import SHIPPED


def resolved(*argv):
    return resolve(read_arguments([str(word) for word in argv]))


def test_the_defaults_are_the_papers_base_model():
    config = resolved()
    names = ["layers", "d_model", "d_ff", "heads", "d_k", "d_v", "dropout", "label_smoothing"]
    names += ["positions", "norm", "ffn"]
    expected = [6, 512, 2048, 8, 64, 64, 0.1, 0.1, "sinusoidal", "post", "relu"]
    assert [config["model"][name] for name in names] == expected
    assert (config["data"]["batch_tokens"], config["trainer"]["max_steps"]) == (25000, 100000)
    assert (config["decode"]["beam"], config["decode"]["alpha"]) == (4, 0.6)


def test_flags_win_over_the_variant_and_the_variant_over_files():
    files = [
        "--config",
        '{"model": {"layers": 1, "d_ff": 1, "heads": 1}}',
        "-c",
        '{"model.heads": 2}',
    ]
    config = resolved("--model.layers", 3, "--variant", "x model.layers=2 model.d_ff=2", *files)
    assert [config["model"][key] for key in ("layers", "d_ff", "heads")] == [3, 2, 2]
    assert config["variant"] == "x"


def test_dotted_and_nested_keys_merge():
    model = resolved("--config", '{"model.d_k": 3, "model": {"d_v": 5}}')["model"]
    assert (model["d_k"], model["d_v"]) == (3, 5)


def test_a_stack_with_its_own_heads_has_its_own_widths():
    model = resolved(*flags("model.encoder.heads=4 model.decoder.heads=8 model.d_v=16"))["model"]
    assert (model["encoder"], model["decoder"]) == ({"heads": 4, "d_k": 128}, {})


def test_each_spelling_of_a_part_resolves_alike():
    expected = {"class_path": "window", "init_args": {"radius": 2}}
    for argv in (
        flags("model.attention=window model.attention.init_args.radius=2"),
        [
            "--variant",
            "w model.attention={class_path: window, init_args: {radius: 2}} model.d_ff=9",
        ],
        ["-c", json.dumps({"model.attention.init_args.radius": 2, "model.attention": "window"})],
    ):
        assert resolved(*argv)["model"]["attention"] == expected
    replaced = [
        "-c",
        json.dumps({"model": {"attention": expected}}),
        "--model.attention.class_path=dot",
    ]
    assert resolved(*replaced)["model"]["attention"] == "dot"


@pytest.mark.parametrize(
    "file", sorted((SHIPPED / "experiments").glob("*.yaml")), ids=lambda f: f.stem
)
def test_a_shipped_experiment_resolves_and_its_dump_resolves_to_itself(file, tmp_path):
    config = resolved("--config", file.stem, "--variant", "off model.positions=none")
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump(config))
    assert resolved("--config", tmp_path / "dump.yaml") == config
    assert config["model"]["positions"] == "none"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    (tmp_path / "my corpus").mkdir()
    file = tmp_path / "my config.yaml"
    text = "# größer\r\noptim:\r\n  lr: 1e-4\r\ndata:\r\n  path: my corpus\r\n  test: 2024-05-01"
    file.write_bytes(text.encode(encoding))
    config = resolved("--config", file)
    assert config["optim"]["lr"] == 1e-4
    assert (config["data"]["path"], config["data"]["test"]) == (
        str(tmp_path / "my corpus"),
        "2024-05-01",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"model:\n  heads: 2\n  heads: 4\n", "line 3: the key heads appears twice"),
        (b"model.heads: 2\nmodel: {heads: 4}\n", "sets model.heads twice"),
        (b"model:\n\theads: 2\n", "Line 2 has a tab"),
        ("variant:\xa0a\nmodel: {}\n".encode(), "Line 1 has a no-break space"),
        (b"# gr\xf6\xdfer\nmodel: {}\n", "not UTF-8"),
        (b"- heads\n", "key: value"),
        (b"", "is empty"),
        (b"modle:\n  heads: 2\n", "Did you mean model.heads"),
        (b"model:\n  norm: off\n", "the word none"),
        (b"model:\n  heads:\n", "model.heads"),
        (b"model: 3\n", "no setting model"),
        (b"data:\n  tgt: no\n", "data.tgt must be text"),
        (b"model: !!python/object/apply:os.getcwd []\n", "line 1"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, capsys, content, message):
    (tmp_path / "bad.yaml").write_bytes(content)
    assert message in refusal(capsys, "fit", "--config", tmp_path / "bad.yaml", "--print_config")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.head=4", "Did you mean model.heads"),
        ("trainer.max_step=4", "Did you mean trainer.max_steps"),
        ("model.heads=3", "does not divide"),
        ("model.heads=0", "at least 1"),
        ("model.heads=two", "model.heads must be a whole number, not two"),
        ("model.heads=true", "model.heads must be a whole number"),
        ("model.dropout=1", "below 1"),
        ("model.dropout=.nan", "below 1"),
        ("model.norm=after", "one of 'post', 'pre', 'none'"),
        ("model.ffn=null", "the word none"),
        ("model.ffn=3", "model.ffn"),
        ("model.positions=sinusodial", "Did you mean sinusoidal"),
        ("model.positions.init_args.size=3", "unexpected keyword argument 'size'"),
        ("model.positions=learned model.positions.init_args.length=8", "has 8 rows"),
        ("model.positions=alibi model.mixer=recurrent", "acts inside self-attention"),
        ("model.encoder.d_model=8", "no setting of one stack"),
        ("model.encoder.residual=flase", "true or false"),
        ("model.encoder.layers=0", "at least 1"),
        ("data.task=language_model model.encoder.layers=2", "has no encoder"),
        ("data.path=/no/such/folder", "no folder"),
        ("data.vocab_size=90000", "data.vocab_size"),
        ("data.batch_tokens=5", "one training sentence has"),
        ("optim.lr=-1", "above 0"),
        ("decode.beam=0", "at least 1"),
        ("decode.average=9", "needs more than"),
        ("seed_everything=-1", "seed_everything"),
        ("trainer.max_steps=0", "above 0"),
        ("trainer.accelerator=cuda", "CUDA"),
        ("trainer.devices=0", "devices"),
        ("trainer.precision=64", "32-true or bf16-mixed"),
        ("trainer.accumulate_grad_batches=2", "data.micro_tokens"),
        ("trainer.callbacks=Nothing", "Nothing"),
        ("config=missing.yaml", "There is no file missing.yaml"),
        ("ckpt_path=missing.ckpt", "There is no checkpoint"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, settings, message):
    assert message in refusal(capsys, *fit_arguments(tmp_path / "run", settings))
    assert not (tmp_path / "run").exists()


def test_match_parameters_trades_d_ff_for_the_third_matrix():
    variant = "gated model.ffn=swiglu model.match_parameters=true"
    config = resolved(
        "--config", json.dumps(SMALL), "--model.d_model=64", "--model.heads=4", "--variant", variant
    )
    assert config["model"]["d_ff"] == round(32 * (2 * 64 + 1) / (3 * 64 + 2))


def test_every_option_has_help():
    assert [a.dest for a in help_parser("fit", "")._actions if not a.help] == []
