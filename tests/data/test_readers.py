import csv
import gzip
import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st

from xformer_lab.data.readers import read_aligned, read_table, tidy
from xformer_lab.errors import UserError

PAIRS = [
    ("A man, a plan; a canal.", "Ein Mann, ein Plan; ein Kanal."),
    ('"Stop, he said.', 'Er sagte "Halt".'),
    ("null", "NA"),
    ("12 m² | 007", "1.0"),
    ("猫が寝ている。他说：你好", "القطة نائمة"),
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def delimited(pairs, header=("en", "de"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *pairs])
    return text.getvalue()


def raw_tsv(pairs):
    return "".join(f"{a}\t{b}\n" for a, b in [("en", "de"), *pairs])


def json_lines(pairs, nested=False, **options):
    rows = [{"de": b, "en": a} for a, b in pairs]
    return "".join(json.dumps({"translation": r} if nested else r, **options) + "\n" for r in rows)


def save(path, content):
    data = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def table(path, content=None, languages=("en", "de")):
    return list(read_table(path if content is None else save(path, content), languages))


def aligned(folder, english, german, suffix=""):
    sides = save(folder / f"a.en{suffix}", english), save(folder / f"a.de{suffix}", german)
    return list(read_aligned(*sides))


TABLES = {
    "comma.csv": delimited(PAIRS),
    "semicolon.csv": delimited(PAIRS, delimiter=";"),
    "all-quoted.csv": delimited(PAIRS, quoting=csv.QUOTE_ALL),
    "letter-case.CSV": delimited(PAIRS, header=("EN", " De ")),
    "swapped.csv": delimited([(i, b, a) for i, (a, b) in enumerate(PAIRS)], ("", "de", "en")),
    "titled.csv": "sep=;\nMy corpus;\n" + delimited(PAIRS, delimiter=";"),
    "joined.csv": delimited(PAIRS[:2]) + "\ufeff" + delimited(PAIRS[2:]),
    "empty-cells.csv": delimited([("", ""), *PAIRS]),
    "unbalanced-quotes.tsv": raw_tsv(PAIRS),
    "spreadsheet.tsv": delimited(PAIRS, delimiter="\t"),
    "all-quoted.tsv": delimited(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "flat.jsonl": json_lines(PAIRS),
    "nested.json": json_lines(PAIRS, nested=True, ensure_ascii=False),
}
SAVINGS = {
    "as is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text[:-1],
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n"),
    **{
        f"{char!r} in a line": lambda text, char=char: text.replace("a plan", f"a{char}plan")
        for char in "\r\x85\u2028\f"
    },
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_tables_as_people_save_them_give_the_clean_pairs(tmp_path, saving):
    for name, text in TABLES.items():
        for suffix in ("", ".gz"):
            assert table(tmp_path / (name + suffix), SAVINGS[saving](text)) == PAIRS, name


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_aligned_files_as_people_save_them_give_the_clean_pairs(tmp_path, saving, suffix):
    sides = [SAVINGS[saving]("\n".join(side) + "\n") for side in zip(*PAIRS, strict=True)]
    assert list(filter(any, aligned(tmp_path, *sides, suffix))) == PAIRS


def test_a_tab_in_a_line_is_a_space_and_blank_lines_at_one_end_are_nothing(tmp_path):
    assert aligned(tmp_path, "a\tb\n\n\n", "c") == [("a b", "c")]


@pytest.mark.parametrize("nested", [False, True])
def test_parquet(tmp_path, nested):
    rows = [{"DE": b, "id": 1, "en": a} for a, b in [*PAIRS, ("alone", None)]]
    rows = [{"translation": row} for row in rows] if nested else rows
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=2)
    assert table(tmp_path / "a.parquet") == [*PAIRS, ("alone", "")]
    assert table(tmp_path / "a.parquet", languages=("de", "de"))[0] == (PAIRS[0][1],) * 2


def test_monolingual_text_may_be_in_a_column_named_text(tmp_path):
    assert table(tmp_path / "a.jsonl", '{"text": "Hi"}', ("en", "en")) == [("Hi", "Hi")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", "Hello\tHallo\n", "line 1: expected a header that names the columns en and de"),
        ("a.tsv", "en\tde\na\tb\nc\td\te\n", "line 3: the header has 2 fields, this 3"),
        ("a.csv", 'en,de\n"a\nb",c\n\nd\n', "line 5: the header has 2 fields, this 1"),
        ("a.csv", 'en,de\na,b\nc,"d\ne,f\n', "line 3: unbalanced quotes"),
        ("a.csv", "en,de,EN\na,b,c\n", "line 1: expected one column named en, and found 2"),
        ("a.csv", "en,de\ra,b\r", "line 1: the lines end with a carriage return alone"),
        ("a.csv", "en,de\na,Tür\n".encode("cp1252"), r"line 2: not UTF-8 text \(byte 0xfc\)"),
        ("a.csv", "en,de\na,b\n".encode("utf-16"), "line 1: not UTF-8"),
        ("a.csv", "en,de\na,b\n".encode("utf-16-le"), "line 1: not UTF-8"),
        ("a.csv", "\n", "is empty"),
        ("a.jsonl", '{"en": "a", "de": "b"}\n{"en": "a", "d', "line 2: expected one JSON object"),
        ("a.jsonl", '[{"en": "a", "de": "b"}]', "line 1: expected one JSON object"),
        ("a.jsonl", '{"en": "a", "fr": "b"}', "line 1: expected one column named de.*'fr'"),
        ("a.jsonl", '{"en": ["a"], "de": "b"}', "line 1: en holds .* not text"),
        ("a.jsonl", '{"en": "\\ud83d", "de": "b"}', "line 1: en holds half of a surrogate"),
        ("a.parquet", "PAR1 and no more", "cannot be read as Parquet"),
    ],
)
def test_a_bad_table_is_refused_by_file_line_and_cause(tmp_path, name, content, message):
    with pytest.raises(UserError, match=f"{re.escape(str(tmp_path / name))},? {message}"):
        table(tmp_path / name, content)


def test_sides_of_unequal_length_are_refused(tmp_path):
    with pytest.raises(UserError, match=r"a\.de, line 3: .*a\.en has 2 lines, and a\.de has 4"):
        aligned(tmp_path, "a\nb\n", "a\n\nb\nc\n")


def test_a_truncated_gzip_file_is_refused(tmp_path):
    path = save(tmp_path / "a.tsv.gz", raw_tsv(PAIRS))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"a\.tsv\.gz, line \d+: cannot be read"):
        table(path)


def spaced(text):
    return re.sub(r"\s+", " ", text).strip(" ")


texts = st.text(
    st.sampled_from(' \t\r\n\x85\xa0\u2028",;|\\a')
    | st.characters(codec="utf-8", exclude_characters="\0\ufeff"),
    max_size=12,
)


@seeded
@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n"]))
def test_any_sentences_read_the_same_from_every_form(tmp_path_factory, pairs, end):
    folder = tmp_path_factory.mktemp("forms")
    clean = [(spaced(a), spaced(b)) for a, b in pairs]
    sides = list(zip(*pairs, strict=True))
    pq.write_table(pa.table(sides, ["en", "de"]), folder / "a.parquet")
    lines = ["".join(text.replace("\n", " ") + end for text in side) for side in sides]
    for found in (
        aligned(folder, *lines),
        table(folder / "a.parquet"),
        table(folder / "a.jsonl", json_lines(pairs, ensure_ascii=False).replace("\n", end)),
        table(folder / "a.csv", delimited(pairs, lineterminator=end)),
        table(folder / "b.csv", delimited(pairs, lineterminator=end, delimiter=";")),
        table(folder / "a.tsv", delimited(clean, lineterminator=end, delimiter="\t")),
    ):
        assert list(filter(any, found)) == list(filter(any, clean))


@seeded
@given(st.sampled_from(["csv", "tsv", "jsonl"]), texts | st.binary(max_size=12))
def test_any_damage_gives_pairs_or_a_message_with_a_line(tmp_path_factory, form, damage):
    text = {"csv": delimited, "tsv": raw_tsv, "jsonl": json_lines}[form](PAIRS).encode()
    damage = damage if isinstance(damage, bytes) else damage.encode()
    try:
        found = table(tmp_path_factory.mktemp("damage") / f"a.{form}", text + damage)
    except UserError as error:
        assert int(re.search(rf"a\.{form}, line (\d+)", str(error))[1]) > len(PAIRS)
    else:
        assert found[: len(PAIRS)] == PAIRS


@pytest.mark.parametrize(
    "metric", [sacrebleu.BLEU(), sacrebleu.BLEU(tokenize="zh"), sacrebleu.CHRF()]
)
def test_tidying_a_reference_does_not_change_its_score(metric):
    raw, hypotheses = (
        " Es sind\xa012\u202f000  m²,\tsagt\x85er\u2028uns. ",
        ["Es sind 12 000 m², so er."],
    )
    scores = [metric.corpus_score(hypotheses, [[text]]).score for text in (raw, tidy(raw))]
    assert scores[0] == scores[1] > 0
