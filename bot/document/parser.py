"""Parsing of JSON and YAML text into one kind of event stream, with line numbers."""

import json
import re
from collections.abc import Iterator
from itertools import islice

import yaml

from bot.document.diagnostics import build_document_error
from bot.document.value import DocumentValue

type ParserEvents = Iterator[tuple[yaml.Event, int]]

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s,:\[\]{}]+|[\[\]{}\n]')
_TRAILING_COMMA = re.compile(r",\s*[]}]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_BRACKET_EVENTS = frozendict(
    {
        "{": yaml.MappingStartEvent(None, None, True),
        "}": yaml.MappingEndEvent(),
        "[": yaml.SequenceStartEvent(None, None, True),
        "]": yaml.SequenceEndEvent(),
    }
)
_YAML_FRAMING_EVENTS = (
    yaml.StreamStartEvent | yaml.StreamEndEvent | yaml.DocumentStartEvent | yaml.DocumentEndEvent
)

# Common causes of syntax errors: a pattern that detects each cause, and its fix.
_COMMON_HINTS = frozendict(
    {
        "^```": "remove the Markdown fence",
        "\N{NO-BREAK SPACE}": "replace the no-break space here with a regular space",
    }
)
_JSON_HINTS = frozendict(
    {
        r"\A\s*\Z": "the file is empty, or ends unexpectedly",
        r"^[ \t]*(//|/\*|#)": "JSON does not allow comments",
    }
)
_YAML_HINTS = frozendict(
    {
        r"^ *\t": "indent with spaces, not tabs",
        r": (\{\{|[*@`%])": "put quotes around text that starts with a symbol",
        r"^[^:\n]*: [^{'\"\n:]*: ": "put quotes around text that contains ': '",
    }
)


def parse_events(file: str, text: str) -> ParserEvents:
    """Return the parser events of `text`, each with its line number.

    Valid JSON is parsed as JSON even in a YAML file, because PyYAML rejects some JSON, such as
    escaped emoji.
    """
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        if file.endswith(".json"):
            raise build_document_error(
                DocumentValue(file, error.lineno), _describe_json_error(error)
            ) from None
        return _parse_yaml_events(file, text)
    except RecursionError:
        raise build_document_error(DocumentValue(file, 1), "values are nested too deeply") from None
    return _parse_json_events(file, text)


def _describe_json_error(error: json.JSONDecodeError) -> str:
    message = f"not valid JSON: {error.msg}"
    # `error.pos` is the offset of a trailing comma. Its bracket can be on any later line.
    if _TRAILING_COMMA.match(error.doc, error.pos):
        return f"{message}; remove the comma before the closing bracket"
    return _append_hint(message, error.doc, error.lineno, _JSON_HINTS)


def _parse_json_events(file: str, text: str) -> ParserEvents:
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in _JSON_BRACKET_EVENTS:
            yield _JSON_BRACKET_EVENTS[token], line
        elif token.startswith('"'):
            string = json.loads(token)
            if _SURROGATE.search(string):
                raise build_document_error(
                    DocumentValue(file, line), "a \\u escape encodes an unpaired surrogate"
                )
            yield yaml.ScalarEvent(None, None, (False, True), string), line
        else:
            yield yaml.ScalarEvent(None, None, (True, False), token), line


def _parse_yaml_events(file: str, text: str) -> ParserEvents:
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            if event.start_mark and not isinstance(event, _YAML_FRAMING_EVENTS):
                yield event, event.start_mark.line + 1
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        message = _append_hint(f"not valid YAML: {error.problem}", text, line, _YAML_HINTS)
        raise build_document_error(DocumentValue(file, line), message) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position)
        raise build_document_error(
            DocumentValue(file, line + 1), f"not valid YAML: {error.reason}"
        ) from None


def _append_hint(message: str, text: str, line: int, format_hints: frozendict[str, str]) -> str:
    """Append to `message` the first hint whose pattern matches `line` or the line before it.

    A parser often reports an error one line after its cause.
    """
    nearby_text = "\n".join(text.split("\n")[max(line - 2, 0) : line])
    hints = (
        hint
        for pattern, hint in (_COMMON_HINTS | format_hints).items()
        if re.search(pattern, nearby_text, re.MULTILINE)
    )
    return "; ".join([message, *islice(hints, 1)])
