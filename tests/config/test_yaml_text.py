import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.formats.yaml_text import YamlError, read_bytes, read_file

PLAIN = "a:\n  - name: café  # why\n    size: 3\nb: {c: true}\n"
VALUE = {"a": [{"name": "café", "size": 3}], "b": {"c": True}}


def values(text):
    return [document.value for document in read_bytes(text.encode()).documents]


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        *(f"\ufeff{PLAIN}".encode(name) for name in ("utf-8", "utf-16-le", "utf-16-be")),
        "\ufeff# one file\n\ufeff".encode() + PLAIN.encode(),
        json.dumps(VALUE, ensure_ascii=False).encode("utf-16"),
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.replace("\n", "\r").encode(),
        f"---\n---\n# nothing\n---\n{PLAIN}...\n---\n".encode(),
        json.dumps(VALUE, indent="\t").encode("utf-8-sig"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(data):
    text = read_bytes(data)
    assert ([document.value for document in text.documents], text.warnings) == ([VALUE], [])


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        pytest.param(PLAIN.encode("cp1252"), 2, "not text in UTF-8", id="Windows-1252"),
        pytest.param(PLAIN.encode("mac-roman"), 2, "not text in UTF-8", id="Mac Roman"),
        pytest.param(PLAIN.encode() + "# it\u2019s".encode("cp1252"), 5, "not text in UTF-8", id="one stray byte"),
        pytest.param(PLAIN.encode("utf-16")[:-1], 4, "not text in UTF-16", id="cut short"),
        pytest.param("a: 1".encode("utf-16-le"), 1, "is this text in UTF-8", id="UTF-16 with no mark"),
    ],
)
def test_an_encoding_is_never_guessed(data, line, words):
    with pytest.raises(YamlError, match=words) as caught:
        read_bytes(data)
    assert caught.value.line == line


def test_json_may_hold_characters_that_yaml_may_not():
    assert values('{"a": "\x7f\x9f"}') == [{"a": "\x7f\x9f"}]


def test_no_break_spaces_in_the_syntax_are_read_as_spaces_with_a_warning():
    text = read_bytes(PLAIN.replace(" ", "\xa0").encode())
    assert text.documents[0].value == VALUE
    assert [(number, "no-break spaces" in warning) for number, warning in text.warnings] == [(2, True)]


def test_a_no_break_space_within_a_value_is_kept():
    assert values("a: 10\xa0kg") == [{"a": "10\xa0kg"}]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("no", False),
        ("Y", True),
        ("'no'", "no"),
        ("~", None),
        ("010", 8),
        ("0x1f", 31),
        ("1_000", 1000),
        ("1e3", 1000.0),
        ("1:30", "1:30"),
        ("2024-01-01", "2024-01-01"),
        ("1.2.3", "1.2.3"),
        ("!!str 5", "5"),
        ("=", "="),
    ],
)
def test_scalars_are_read_as_kubernetes_reads_them(text, value):
    (document,) = values(f"key: {text}")
    assert (document["key"], type(document["key"])) == (value, type(value))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}]\n" for i in range(1, 200))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        pytest.param("a: 1\nb: 2\na: 3", 3, "'a' is set twice", id="duplicate"),
        pytest.param('{\n\t"a": 1,\n\t"a": 2\n}', 3, "'a' is set twice", id="duplicate in JSON"),
        pytest.param("a:\n\tb: 1", 2, "a tab indents", id="tab"),
        pytest.param("a:\n- name: *\n", 2, "in quotes", id="star"),
        pytest.param("a: {{ .Values.a }}", 1, "template", id="template"),
        pytest.param("a: [1\nb: 2", 2, "starts on line 1", id="unclosed"),
        pytest.param("a: 1\nb: \x07", 2, "control character", id="control"),
        pytest.param("a: &a [*a]", 1, "no finished &a", id="cycle"),
        pytest.param(BOMB, 15, "aliases stand for more", id="bomb"),
        pytest.param(CHAIN, 100, "nested deeper", id="chain"),
        pytest.param("[" * 100_000, 1, "nest", id="deep"),
        pytest.param("[" * 200 + "]" * 200, 1, "nested deeper", id="deep JSON"),
    ],
)
def test_bad_text_is_refused_with_its_line(text, line, words):
    with pytest.raises(YamlError, match=words) as caught:
        values(text)
    assert caught.value.line == line


def test_a_merged_key_can_be_overridden_unless_that_is_forbidden():
    text = "a: &a {p: 1, q: 2}\nb: {<<: *a, q: 3}"
    assert values(text)[0]["b"] == {"p": 1, "q": 3}
    with pytest.raises(YamlError, match="'q' is set twice"):
        read_bytes(text.encode(), overrides="none")


def test_each_value_knows_its_line_and_a_missing_one_that_of_its_holder():
    second = read_bytes(f"x: 1\n---\n{PLAIN}".encode()).documents[1]
    assert [second.line_of(keys) for keys in [(), ("a", 0, "size"), ("b", "missing")]] == [3, 5, 6]
    assert read_bytes(json.dumps(VALUE, indent="\t").encode()).documents[0].line_of(("a", 0, "size")) == 5


def test_an_endless_file_is_refused_at_the_limit(tmp_path):
    (tmp_path / "zeros").symlink_to("/dev/zero")
    with pytest.raises(YamlError, match="larger than the limit of 1 MiB"):
        read_file(tmp_path / "zeros", 2**20)


TREES = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63) | st.text("ab: #é\n-", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, database=None)
@given(TREES, st.booleans())
def test_what_is_written_as_yaml_or_json_is_read_back(tree, flow):
    assert values(yaml.safe_dump([tree], default_flow_style=flow)) == values(json.dumps([tree])) == [[tree]]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"[]{}:,-&*!|>'\"#%?\t\n a1\xa0\x85\0", "<<: ", "---\n", "!!int ", "\\ud800"])))
def test_any_text_gives_values_that_json_can_hold_or_an_error_on_one_of_its_lines(pieces):
    text = "".join(pieces)
    lines = range(1, len(f"{text}.".splitlines()) + 1)
    try:
        documents = read_bytes(text.encode()).documents
    except YamlError as error:
        assert error.message and error.line in lines
    else:
        for document in documents:
            assert values(json.dumps([document.value])) == [[document.value]]
            assert document.line_of(("x",)) in lines


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"[]{},|>'\"#\n a", ": ", "- ", "---\n"])))
def test_text_is_refused_if_and_only_if_pyyaml_refuses_its_syntax_or_its_keys(pieces):
    text = "".join(pieces)
    try:
        expected = [each for each in yaml.load_all(text, yaml.CSafeLoader) if each is not None]
    except yaml.YAMLError:
        with pytest.raises(YamlError):
            values(text)
    else:
        assert len(read_bytes(text.encode(), overrides="any").documents) == len(expected)
