"""Conversion of a file's bytes to a `DocumentValue`, with limits on size and depth."""

import io
import json
import re

import yaml

from bot.document import parser
from bot.document.diagnostics import build_document_error, quote_text
from bot.document.value import DocumentValue

MAX_DOCUMENT_BYTES = 1 << 20
MAX_NESTING_DEPTH = 64
# These two limits count every expansion of an alias.
MAX_EXPANDED_VALUES = 50_000
MAX_EXPANDED_CHARS = 4 << 20
# The limit to pass to `FileSource.read_file`. The extra byte reveals an oversized file.
MAX_DOCUMENT_READ_BYTES = MAX_DOCUMENT_BYTES + 1

# Narrower than YAML 1.1, where `no` is false, `010` is 8 and `1:30` is 90.
_KEYWORD_VALUES = frozendict(
    {
        **dict.fromkeys(("true", "True", "TRUE"), True),
        **dict.fromkeys(("false", "False", "FALSE"), False),
        **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
    }
)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_FRONT_MATTER = re.compile(r"\A(\s*---[ \t]*\n(?:.*\n)*?)---[ \t]*$", re.MULTILINE)


def parse_document(file: str, content: bytes) -> DocumentValue:
    """Parse JSON or YAML `content`, or raise `InvalidDocumentError`.

    The returned value is absent if the document is empty.
    """
    return _build_root_value(file, decode_document(file, content))


def parse_markdown(file: str, content: bytes) -> tuple[DocumentValue, str]:
    """Return the front matter of Markdown `content`, which may be absent, and its body."""
    text = decode_document(file, content)
    if match := _FRONT_MATTER.match(text):
        return _build_root_value(file, match[1]), text[match.end() :].strip()
    if re.match(r"\s*---[ \t]*\n", text):
        raise build_document_error(
            DocumentValue(file, 1), "the front matter has no closing '---' line"
        )
    return DocumentValue(file, 1), text.strip()


def decode_text(content: bytes, errors: str = "strict") -> str:
    """Decode `content`, removing any byte order mark and normalizing line endings."""
    return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), errors).read()


def decode_document(file: str, content: bytes) -> str:
    """Decode `content`, or raise `InvalidDocumentError` if it is too large or is not text."""
    if len(content) > MAX_DOCUMENT_BYTES:
        raise build_document_error(
            DocumentValue(file, 1), "the file is larger than the limit of 1 MiB"
        )
    try:
        return decode_text(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise build_document_error(
            DocumentValue(file, line), "not valid text; save the file as UTF-8"
        ) from None


def _build_root_value(file: str, text: str) -> DocumentValue:
    events = parser.parse_events(file, text)
    first_event = next(events, None)
    root = (
        _ValueBuilder(file, events).build_value(*first_event, depth=0)
        if first_event
        else DocumentValue(file, 1)
    )
    for event, line in events:
        if not isinstance(event, yaml.ScalarEvent) or event.value:
            raise build_document_error(
                DocumentValue(file, line), "a second YAML document starts here; keep one"
            )
    return root


class _ValueBuilder:
    def __init__(self, file: str, events: parser.ParserEvents) -> None:
        self._file = file
        self._events = events
        self._anchors: dict[str, DocumentValue] = {}
        self._value_count = self._character_count = 0

    def build_value(self, event: yaml.Event, line: int, depth: int) -> DocumentValue:
        assert isinstance(event, yaml.NodeEvent)
        value = DocumentValue(self._file, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                alias = quote_text(f"*{event.anchor}")
                raise build_document_error(
                    value, f"the alias {alias} has no anchor before it; quote the text"
                )
            return self._expand_alias(self._anchors[event.anchor], value, depth)
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            _reject_tag(event.tag, value)
        if isinstance(event, yaml.ScalarEvent):
            value.content = _parse_scalar(event.value) if event.implicit[0] else event.value
            value.source_text, value.is_literal_block = event.value, event.style == "|"
        self._enforce_limits(value, value, depth)
        if isinstance(event, yaml.SequenceStartEvent):
            value.content = self._build_members(depth + 1)
        elif isinstance(event, yaml.MappingStartEvent):
            value.content = _build_mapping(self._build_members(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _build_members(self, depth: int) -> list[DocumentValue]:
        members = []
        for event, line in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            members.append(self.build_value(event, line, depth))
        return members

    def _expand_alias(
        self, value: DocumentValue, alias: DocumentValue, depth: int
    ) -> DocumentValue:
        self._enforce_limits(value, alias, depth)
        self._character_count += sum(map(len, value.entries))
        expanded_value = DocumentValue(
            value.file, value.line, value.content, value.source_text, value.key_line
        )
        if isinstance(value.content, dict):
            expanded_value.content = {
                key: self._expand_alias(member, alias, depth + 1)
                for key, member in value.content.items()
            }
        elif isinstance(value.content, list):
            expanded_value.content = [
                self._expand_alias(element, alias, depth + 1) for element in value.content
            ]
        return expanded_value

    def _enforce_limits(self, value: DocumentValue, location: DocumentValue, depth: int) -> None:
        self._value_count += 1
        self._character_count += len(value.source_text)
        if depth > MAX_NESTING_DEPTH:
            raise build_document_error(
                location, f"values are nested too deeply; the limit is {MAX_NESTING_DEPTH} levels"
            )
        if self._value_count > MAX_EXPANDED_VALUES or self._character_count > MAX_EXPANDED_CHARS:
            limits = f"{MAX_EXPANDED_VALUES:,} values or {MAX_EXPANDED_CHARS >> 20} MiB of text"
            raise build_document_error(
                location, f"the file contains more than {limits}, counting each alias in full"
            )


def _parse_scalar(source: str) -> str | float | bool | None:
    if _INTEGER.fullmatch(source):
        return int(source)
    return float(source) if _DECIMAL.fullmatch(source) else _KEYWORD_VALUES.get(source, source)


def _reject_tag(tag: str | None, location: DocumentValue) -> None:
    """Raise `InvalidDocumentError` for any YAML `tag` other than `!!str`.

    Unquoted, `! grep x` parses as a tag and the text `grep x`, which would invert a check.
    """
    if tag not in (None, "tag:yaml.org,2002:str"):
        raise build_document_error(
            location, "YAML tags are not supported; quote text that starts with '!'"
        )


def _build_mapping(members: list[DocumentValue]) -> dict[str, DocumentValue]:
    merged_entries: dict[str, DocumentValue] = {}
    explicit_entries: dict[str, DocumentValue] = {}
    for key, value in zip(members[::2], members[1::2], strict=True):
        if isinstance(key.content, dict | list):
            raise build_document_error(
                key, "a key must be text; put quotes around text that starts with '{{'"
            )
        if key.source_text in explicit_entries:
            first_line = explicit_entries[key.source_text].key_line
            raise build_document_error(
                key, f"the key {quote_text(key.source_text)} is already set on line {first_line}"
            )
        value.key_line = key.line
        if (
            key.source_text == "<<"
            and value.elements
            and all(element.entries for element in value.elements)
        ):
            for base in value.elements:
                merged_entries = base.entries | merged_entries
        else:
            explicit_entries[key.source_text] = value
    return merged_entries | explicit_entries
