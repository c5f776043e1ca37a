"""Validation of a `DocumentValue` against a JSON Schema, with readable diagnostics."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

lazy from jsonschema import Draft7Validator, ValidationError

from bot.document.diagnostics import DiagnosticCollector, format_suggestion, quote_text
from bot.document.value import DocumentValue

_TYPE_DESCRIPTIONS = frozendict(
    {
        "string": "text",
        "integer": "an integer",
        "number": "a number",
        "boolean": "true or false",
        "array": "a list",
        "object": "a mapping of keys to values",
    }
)
_LITERAL_PATTERNS = frozendict(integer=r"[1-9]\d*|0", number=r"\d+(\.\d+)?", boolean="true|false")
_BOUND_DESCRIPTIONS = frozendict(
    minimum="at least", maximum="at most", exclusiveMinimum="more than"
)


def validate_against_schema(
    root: DocumentValue,
    schema_path: Path,
    diagnostics: DiagnosticCollector,
    *,
    strict_keys: bool = False,
) -> None:
    """Add the schema violations in `root` to `diagnostics`.

    Each invalid value is made absent, so that the caller can validate the rest. A number or boolean
    where a string is expected is replaced with its source text. Unknown keys are errors if
    `strict_keys` is true, and warnings otherwise.
    """
    validator = Draft7Validator(json.loads(schema_path.read_bytes()))
    errors = list(validator.iter_errors(root.to_builtins()))
    if unquoted_text_errors := [error for error in errors if _is_unquoted_text(error)]:
        for error in unquoted_text_errors:
            value = _get_value_at_path(root, error.absolute_path)
            value.content = value.source_text
        errors = list(validator.iter_errors(root.to_builtins()))
    # Look up every value first, because reporting an error clears the invalid value.
    values = [_get_value_at_path(root, error.absolute_path) for error in errors]
    for value, error in zip(values, errors, strict=True):
        _report_error(value, error, diagnostics, strict_keys)


def _is_unquoted_text(error: ValidationError) -> bool:
    is_scalar = isinstance(error.instance, int | float)
    return (
        is_scalar
        and error.validator == "type"
        and "string" in _list_type_names(error.validator_value)
    )


def _get_value_at_path(value: DocumentValue, path: Iterable[str | int]) -> DocumentValue:
    for part in path:
        value = value.content[int(part)] if isinstance(value.content, list) else value[str(part)]
    return value


def _report_error(
    value: DocumentValue,
    error: ValidationError,
    diagnostics: DiagnosticCollector,
    strict_keys: bool,
) -> None:
    schema: Any = error.schema
    if error.validator == "additionalProperties":
        valid_keys = schema["properties"]
        for key in (key for key in value.entries if key not in valid_keys):
            message = f"unknown key {quote_text(key)}"
            diagnostics.add_diagnostic(
                value[key].key_location, message, (key, valid_keys), is_warning=not strict_keys
            )
    elif error.validator == "required":
        for key in (key for key in schema["required"] if key not in value.entries):
            description = schema["properties"][key]["description"].split(". ")[0].rstrip(".")
            parent_name = schema.get("title") or _describe_location(error)
            diagnostics.add_error(
                value, f"{parent_name} needs '{key}': {description[0].lower()}{description[1:]}"
            )
    elif "propertyNames" in error.relative_schema_path:
        message = f"the name {quote_text(str(error.instance))} {_describe_requirement(error)}"
        diagnostics.add_error(value[str(error.instance)].key_location, message)
    elif value or error.validator == "type":
        if not diagnostics.is_full(is_warning=False):
            diagnostics.add_error(
                value, f"{_describe_location(error)} {_describe_requirement(error)}"
            )
        value.content = None


def _describe_location(error: ValidationError) -> str:
    keys = [part for part in error.absolute_path if isinstance(part, str)]
    name = quote_text(keys[-1]) if keys else "the file"
    return f"an item of {name}" if keys and isinstance(error.absolute_path[-1], int) else name


def _describe_requirement(error: ValidationError) -> str:
    schema: Any = error.schema
    expected: Any = error.validator_value
    actual = _describe_instance(error.instance)
    match error.validator:
        case "type":
            expected_types = " or ".join(
                _TYPE_DESCRIPTIONS[type_name]
                for type_name in _list_type_names(expected)
                if type_name != "null"
            )
            hint = (
                "; write it without quotes" if _is_quoted_literal(error.instance, expected) else ""
            )
            return f"must be {expected_types}, but is {actual}{hint}"
        case "enum":
            hint = format_suggestion(str(error.instance), expected)
            return f"must be one of {', '.join(expected)}, but is {actual}{hint}"
        case "minimum" | "maximum" | "exclusiveMinimum":
            return (
                f"must be {_BOUND_DESCRIPTIONS[str(error.validator)]} {expected:,}, but is {actual}"
            )
        case "minItems" | "minLength":
            return "must not be empty"
        case _:
            # Editors read a pattern's error message from the same keyword.
            return f"{schema['patternErrorMessage']}, but is {actual}"


def _is_quoted_literal(instance: object, schema_type: Any) -> bool:
    literal_pattern = "|".join(
        _LITERAL_PATTERNS[type_name]
        for type_name in _list_type_names(schema_type)
        if type_name in _LITERAL_PATTERNS
    )
    return isinstance(instance, str) and bool(instance and re.fullmatch(literal_pattern, instance))


def _describe_instance(instance: object) -> str:
    if isinstance(instance, str):
        return quote_text(instance)
    if isinstance(instance, dict | list):
        return "a list" if isinstance(instance, list) else "a mapping"
    return "empty" if instance is None else json.dumps(instance)


def _list_type_names(schema_type: Any) -> list[str]:
    return [schema_type] if isinstance(schema_type, str) else list(schema_type)
