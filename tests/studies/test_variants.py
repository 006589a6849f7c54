import pytest
from hypothesis import given
from hypothesis import strategies as st

from xformer_lab.errors import UserError
from xformer_lab.runs.layout import folder_name
from xformer_lab.studies.variants import Variant, label, parse_variant

NAMES = st.text("ab1<>|_&$/'\"é-", min_size=1, max_size=8)
KEYS = st.sampled_from(["model.heads", "optim.lr", "data.path", "model.ffn.init_args.k"])
VALUES = st.sampled_from(
    ["1", "1e-4", "none", "a=b", "[1, 2]", "{a: {b: 1}, c: 2}", "it's", "x/y z"]
)


@given(
    st.lists(NAMES, min_size=1, max_size=3),
    st.dictionaries(KEYS, VALUES),
    st.sampled_from([" ", "  ", "\n"]),
)
def test_a_variant_reads_back_as_it_was_written(words, overrides, gap):
    typed = [f"{k}='{v}'" if v == "x/y z" else f"{k}={v}" for k, v in overrides.items()]
    assert parse_variant(gap.join(words + typed)) == Variant(
        " ".join(words), list(overrides.items())
    )


@given(st.just("") | NAMES, st.dictionaries(KEYS, VALUES, min_size=1))
def test_a_label_is_a_name_and_sets_nothing(name, axes):
    assert parse_variant(label(name, axes)) == Variant(label(name, axes), [])


def test_a_variant_with_no_name_is_named_by_its_overrides():
    assert parse_variant("model.heads=1") == Variant("heads=1", [("model.heads", "1")])
    assert parse_variant("=1+1 model.heads=1").name == "=1+1"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "A model.heads 1",
        "A model.heads = 1",
        "A model.d_k=1 B",
        "A a.b=1 a.b=2",
        "A seed_everything=2",
    ],
)
def test_a_garbled_variant_is_refused(text):
    with pytest.raises(UserError, match="variant"):
        parse_variant(text)


@given(
    st.lists(
        st.text(max_size=300) | st.sampled_from(["..", "../x", "a/b", "a_b", "-rf", "report.html"]),
        unique=True,
    )
)
def test_folder_names_are_distinct_single_components(labels):
    names = [folder_name(text) for text in labels]
    assert len(set(names)) == len(names)
    for name in names:
        assert 0 < len(name.encode()) <= 255 and "/" not in name
        assert not name.startswith((".", "=")) and not name.endswith((".html", ".json"))


def test_a_plain_label_is_its_own_folder_name():
    assert folder_name("no-skip,lr=0.003") == "no-skip,lr=0.003"
