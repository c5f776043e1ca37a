"""Evaluation of the `fileCheck` condition against a file's content."""

import json
import re
from typing import Any

from bot.recipe.nodes import FileCheck

_ARRAY_INDEX_PATTERN = re.compile(r"\[([0-9]+)\]")


def evaluate_file_check(check: FileCheck, content: bytes | None) -> bool:
    """Return whether the JSON in `content` has an expected value at `check.json_path`.

    The result is False if the file is missing, is not valid JSON or lacks that path.
    """
    try:
        actual = json.loads(content or b"")
        for key in _split_json_path(check.json_path):
            actual = _get_member(actual, key)
    except ValueError, LookupError, RecursionError:
        return False
    expected_values = check.value if isinstance(check.value, list) else [check.value]
    return any(_is_json_equal(actual, value) for value in expected_values)


def _split_json_path(json_path: str) -> list[str]:
    dotted_path = _ARRAY_INDEX_PATTERN.sub(
        r".\1", re.sub(r"^\$(?=[.\[]|$)", "", json_path)
    ).removeprefix(".")
    return dotted_path.split(".") if dotted_path else []


def _get_member(container: Any, key: str) -> Any:
    if isinstance(container, dict):
        return container[key]
    if isinstance(container, list) and key.isdecimal():
        return container[int(key)]
    raise KeyError(key)


def _is_json_equal(actual: Any, expected: Any) -> bool:
    """Compare two JSON values. Unlike `==`, treat true and 1 as different."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(
            _is_json_equal(actual[key], expected[key]) for key in expected
        )
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(
            map(_is_json_equal, actual, expected, strict=True)
        )
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)
