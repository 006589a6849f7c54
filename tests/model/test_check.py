import pytest

from xformer_lab.model.check import FaultyPart, check_parts
from xformer_lab.model.config import PART_KINDS
from xformer_lab.model.parts import built_in

HERE = "tests.model.faulty_parts"


@pytest.mark.parametrize(("kind", "name"), [(k, n) for k in PART_KINDS for n in built_in(k)])
def test_every_built_in_part_passes(kind, name):
    assert check_parts(**{kind: name}) is None


@pytest.mark.parametrize(
    "shape",
    [{}, {"architecture": "decoder"}, {"architecture": "encoder", "classes": 2, "features": 2}],
)
def test_a_sound_plug_in_passes_with_no_decoding_code(shape):
    assert check_parts(mixer=f"{HERE}.Mean", **shape) is None


@pytest.mark.parametrize(
    ("kind", "name", "leak"),
    [
        ("mixer", "MeanOfAll", "sees future tokens"),
        ("mixer", "GatedLeak", "sees future tokens"),
        ("mixer", "MeanWithPadding", "sees padding"),
        ("mixer", "Forgetful", "cached decoding differs"),
        ("mixer", "OwnMemory", "cached decoding differs"),
        ("attention", "Unmasked", "sees future tokens"),
        ("positions", "PeekingPositions", "sees future tokens"),
        ("positions", "RestartingPositions", "cached decoding differs"),
        ("ffn", "PeekingFfn", "sees future tokens"),
        ("ffn", "IdleFfn", "spare gets no gradient"),
        ("normalizer", "BatchNorm", "sees future tokens"),
    ],
)
def test_a_faulty_part_fails_with_its_leak_named(kind, name, leak):
    with pytest.raises(FaultyPart, match=leak):
        check_parts(**{kind: f"{HERE}.{name}"})


def test_batch_statistics_in_the_encoder_alone_are_caught():
    with pytest.raises(FaultyPart, match="sees other sentences"):
        check_parts(encoder={"normalizer": f"{HERE}.BatchNorm"})
