"""The YAML reader."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dsh_tck.config.yaml_file import MAX_BYTES, parse_yaml, read_yaml
from dsh_tck.config.yaml_writer import dump_yaml
from dsh_tck.core.errors import UsageError
from dsh_tck.core.wire import joined

SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "version": {"const": 1},
        "text": {"type": "string"},
        "count": {"type": "integer", "minimum": 1},
        "flag": {"type": "boolean"},
        "free": True,
    },
}
BOMB = "free:\n  - &a0 [x, x]\n" + "".join(f"  - &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


def read(content):
    return parse_yaml(content.encode() if isinstance(content, str) else content, "f.yaml", SCHEMA).data


@pytest.mark.parametrize(
    "word", ["no", "Yes", "off", "1.10", "010", "0x1F", "1_000", "12:30", "1e3", ".inf", "+1", "2024-01-02"]
)
def test_a_bare_word_stays_the_text_that_was_written(word):
    assert read(f"text: {word}") == {"text": word}


@pytest.mark.parametrize("word", ["no", "1.10", "010"])
def test_a_doubtful_word_is_refused_where_it_could_be_either(word):
    with pytest.raises(UsageError, match=f"f.yaml:3: {word} is ambiguous"):
        read(f"text: {word}\nfree:\n  a: {word}")


def test_values_and_keys():
    content = 'free: {1: 1.5, no: true, null: null, n: -3, q: "no", pair: "\\ud83d\\ude42", day: 2024-01-02}'
    expected = {"1": 1.5, "no": True, "null": None, "n": -3, "q": "no", "pair": "🙂", "day": "2024-01-02"}
    assert read(content) == {"free": expected}


def test_an_alias_stands_for_its_value():
    assert read("free: [&a {k: [1]}, *a, &t x, *t]") == {"free": [{"k": [1]}, {"k": [1]}, "x", "x"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(encoding, newline):
    content = "---\n# é\ntext: |\n  é\n  b\ncount: 2\n---\n".replace("\n", newline).encode(encoding)
    assert read(content) == {"text": "é\nb\n", "count": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "1: the file is empty"),
        ("- a", "1: the file must be a mapping"),
        ("text: a\ntext: b", '2: "text" is given twice, first on line 1'),
        ("count: 1\ntxet: b", '2: unknown key "txet"; did you mean text?'),
        ("other: 1\nversion: 2", "2: version 2 is not supported"),
        ("version: '1'", "1: version must be the bare number 1"),
        ("count:\xa01\ntext: a", "no-break space"),
        ("\ntext: 42", "2: text must be text, not 42; put it in quotes"),
        ("text: true", "1: text must be text, not true; put it in quotes"),
        ("text:", "1: text must be text, but is empty"),
        ("flag: no", '1: flag must be true or false, not "no"'),
        ("count: 010", '1: count must be a whole number, not "010"'),
        ("count: 0", "1: count must be at least 1"),
        ("count: 1\ntext: a: b", "2: not YAML: mapping values are not allowed here"),
        ("free:\n\t- a", "2: not YAML"),
        ("text: a\n---\ntext: b", "3: a second document"),
        ("text: !!python/name:os.system ''", "1: the tag"),
        ("text: *bold*", "1: not YAML"),
        ("free: &a [*a]", "1: *a names no finished anchor"),
        ("free: {<<: {a: 1}}", "1: merging"),
        ("free: {[a]: 1}", "1: a key must be text"),
        ('text: "\\UFFFFFFFF"', "1: an escape"),
        (b"count: 1\ntext: caf\xe9 noir", "2: invalid continuation byte: save the file as UTF-8"),
        ("count: 1\ntext: a\x00", "2: special characters are not allowed"),
        pytest.param("free: " + "[" * 100_000, "1: nested more than", id="deep"),
        pytest.param(BOMB, "with its aliases written out", id="bomb"),
        pytest.param(f"free: [&a {'x' * 50_000}{', *a' * 400}]", "with its aliases", id="text-bomb"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than 1 MiB", id="huge"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(content, message):
    with pytest.raises(UsageError) as caught:
        read(content)
    assert str(caught.value).startswith("f.yaml:")
    assert message in str(caught.value)


def test_a_missing_file(tmp_path):
    with pytest.raises(UsageError, match=r"gone\.yaml: No such file"):
        read_yaml(tmp_path / "gone.yaml", SCHEMA)


TEXTS = st.text(st.characters(exclude_categories=())).map(lambda text: joined([text])) | st.sampled_from(
    ["no", "1.10", "1e+16", "Null", "", "<<", "\x85", "\ud83d", "a: b", " x ", "?", "a " * 200]
)
VALUES = st.recursive(
    TEXTS | st.integers(-(10**20), 10**20) | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=12,
)


@given(VALUES)
def test_what_is_written_reads_back_the_same(value):
    assert read(dump_yaml({"free": value})) == {"free": value}


@given(st.text("-:[]{},&*!|>'\"#?%\\\n a1\t", max_size=30))
def test_any_text_gives_data_or_a_located_error(text):
    try:
        assert "free" in read(f"free: {text}")
    except UsageError as error:
        assert str(error).split(":")[1].isdecimal()
