import contextlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.document.diagnostics import Diagnostic, InvalidDocumentError
from bot.document.reader import MAX_DOCUMENT_BYTES, parse_document, parse_markdown

deterministic_settings = settings(derandomize=True, database=None, deadline=None, max_examples=150)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.text(),
    lambda children: st.lists(children) | st.dictionaries(st.text().filter("<<".__ne__), children),
    max_leaves=10,
)
ALIAS_BOMB = "a: &a [x]\n" + "".join(
    f"{anchor}: &{anchor} [{f'*{previous},' * 9}]\n"
    for previous, anchor in zip("abcdefghij", "bcdefghijk", strict=True)
)


@deterministic_settings
@given(
    JSON_VALUES, st.sampled_from([None, 2, "\t"]), st.booleans(), st.sampled_from(["json", "yml"])
)
def test_parse_document_round_trips_json_for_any_extension(value, indent, ensure_ascii, extension):
    text = json.dumps(value, indent=indent, ensure_ascii=ensure_ascii)
    assert json.dumps(parse_document(f"a.{extension}", text.encode()).to_builtins()) == json.dumps(
        value
    )


@deterministic_settings
@given(st.dictionaries(st.text("abc :#-\n'é", min_size=1), st.lists(st.text("xno :#-\n'é\t"))))
def test_parse_document_round_trips_yaml_strings(value):
    assert parse_document("a.yml", yaml.safe_dump(value).encode()).to_builtins() == value


@deterministic_settings
@given(st.binary() | st.text("ab:-[]{},&*!|>'\"#<?% \n\t1").map(str.encode))
def test_parse_document_raises_only_document_errors_for_arbitrary_bytes(content):
    with contextlib.suppress(InvalidDocumentError):
        assert parse_document("a.yml", content).line >= 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("file", "text"),
    [("a.yml", "a: 1\nb: |\n  é\n  x\n"), ("a.json", '{"a": 1,\n\t"b": "é\\nx\\n"}')],
)
def test_parse_document_normalizes_encoding_and_line_endings(file, text, encoding, newline):
    root = parse_document(file, text.replace("\n", newline).encode(encoding))
    assert root.to_builtins() == {"a": 1, "b": "é\nx\n"}
    assert root["b"].line == 2


@pytest.mark.parametrize("scalar", ["no", "on", "yes", "010", "1:30", "2027-01-02", "0x1F", ".inf"])
def test_parse_document_keeps_yaml_1_1_special_scalars_as_text(scalar):
    assert parse_document("a.yml", f"{scalar}: {scalar}".encode()).to_builtins() == {scalar: scalar}


def test_parsed_number_keeps_source_text():
    value = parse_document("a.yml", b"version: 1.10")["version"]
    assert value.to_builtins() == 1.1
    assert value.text == "1.10"


def test_parse_document_tracks_key_and_value_lines():
    root = parse_document("a.yml", b"# note\nlist:\n  - a\n  - |\n    one\n    two\n")
    first_element, block = root["list"].elements
    assert root["list"].key_location.line == 2
    assert first_element.line == 3
    assert block.locate_offset(4).line == 6


def test_explicit_keys_override_yaml_merge():
    root = parse_document("a.yml", b"base: &base {a: 1, b: 2}\nuse: {b: 3, <<: *base}\n")
    assert root["use"].to_builtins() == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("a.yml", "a: 1\nb: 2\na: 3\n", "a.yml:3: the key 'a' is already set on line 1"),
        ("a.json", '{"a": 1,\n"\\u0061": 2}', "a.json:2: the key 'a' is already set"),
        ("a.json", '{"a": 1,\n}', "a.json:1: not valid JSON"),
        ("a.json", "[1,\n\n\n]", "remove the comma"),
        ("a.json", "[1,]", "remove the comma"),
        ("a.json", '{"a": 1,\n}', "remove the comma"),
        ("a.json", "// Notes\n{}", "JSON does not allow comments"),
        ("a.json", "", "the file is empty"),
        ("a.yml", "```yaml\na: 1\n```", "remove the Markdown fence"),
        ("a.yml", "a:\xa01\nb: 2", "no-break space"),
        ("a.json", '["\\ud83d"]', "unpaired surrogate"),
        ("a.yml", "a:\n\tb: 1\n", "indent with spaces"),
        ("a.yml", "a: 1\nprompt: {{task}}\n", "a.yml:2: a key must be text; put quotes"),
        ("a.yml", "run: echo a: b\n", "put quotes around"),
        ("a.yml", "run: ! grep TODO src\n", "quote text that starts with '!'"),
        ("a.yml", "a: &a [*a]\n", "has no anchor before it"),
        ("a.yml", "a: 1\n---\nb: 2\n", "a.yml:3: a second YAML document"),
        ("a.yml", "a: 1\nb: \x01\n", "a.yml:2: not valid YAML"),
        ("a.yml", ALIAS_BOMB, "counting each alias"),
        ("a.yml", f"a: &a {'x' * 500_000}\nb: [{'*a,' * 20}]", "counting each alias"),
        ("a.yml", "[" * 100_000, "nested too deeply"),
        ("a.yml", "- " * 100_000, "nested too deeply"),
        ("a.json", "[" * 70 + "]" * 70, "nested too deeply"),
        ("a.yml", "#" * (MAX_DOCUMENT_BYTES + 1), "1 MiB"),
    ],
    ids=lambda part: part[:20],
)
def test_parse_document_reports_cause_of_invalid_file(file, text, expected):
    with pytest.raises(InvalidDocumentError, match=file) as error_info:
        parse_document(file, text.encode())
    assert expected in str(error_info.value)


def test_parse_document_reports_line_of_invalid_encoding():
    with pytest.raises(InvalidDocumentError, match=r"a\.yml:2: .*UTF-8"):
        parse_document("a.yml", "a: 1\nb: é\n".encode("latin-1"))


def test_parse_markdown_ends_front_matter_at_first_delimiter():
    front_matter, body = parse_markdown(
        "a.md", b"\xef\xbb\xbf---\r\nname: a\r\n---\r\nOne\r\n---\r\nTwo"
    )
    assert front_matter["name"].text == "a"
    assert front_matter["name"].line == 2
    assert body == "One\n---\nTwo"


def test_parse_markdown_rejects_unclosed_front_matter():
    with pytest.raises(InvalidDocumentError, match="no closing"):
        parse_markdown("a.md", b"---\ntools: [read]\nYou read.\n")


def test_diagnostic_escapes_control_characters():
    assert str(Diagnostic("a\n.yml", 2, "\x1b[2J", True)) == r"a\n.yml:2: warning: \x1b[2J"
