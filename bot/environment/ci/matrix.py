"""Expands a job's matrix, and ranks the combinations by how well they represent the project."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from bot.document.value import DocumentValue
from bot.environment.ci.expressions import (
    UNKNOWN,
    Context,
    PartialContext,
    format_value,
    resolve_value,
)
from bot.environment.versions import parse_version

# GitHub's own limit.
MAX_COMBINATION_COUNT = 256
SPECIAL_VALUE_PATTERN = re.compile(
    r"(?<![a-z])(nightly|beta|alpha|rc|dev|devel|head|tip|main|master|next|canary|ea|pre|pypy"
    r"|graalpy|jruby|truffleruby|min|minimal|minimum|lowest|oldest|lint|docs?|typing|mypy|style"
    r"|arm|arm64|aarch64|i686|musl|wasm|valgrind|[amt]san|ubsan|sanitizers?)(?![a-z])|\dt$",
    re.IGNORECASE,
)
NEWEST_VERSION_ALIASES = ("stable", "latest", "lts/*", "ruby")
# They are not versions, so the one that is listed first is the default.
FLAG_VALUES = ("0", "1")


def expand_matrix(matrix: DocumentValue, context: Context) -> list[dict[str, Any]]:
    """Return the combinations of `matrix`, with the newest stable versions first."""
    definition = _resolve_document(matrix, context) if matrix else {}
    if not isinstance(definition, dict):
        return [PartialContext()]
    inclusions, exclusions = (_pop_entries(definition, key) for key in ("include", "exclude"))
    axes = [values if isinstance(values, list) else [UNKNOWN] for values in definition.values()]
    product = itertools.islice(itertools.product(*axes), MAX_COMBINATION_COUNT) if axes else ()
    combinations = [
        combination
        for combination in (dict(zip(definition, values, strict=True)) for values in product)
        if not any(exclusion.items() <= combination.items() for exclusion in exclusions)
    ]
    added_combinations = []
    for inclusion in inclusions[:MAX_COMBINATION_COUNT]:
        shared_keys = inclusion.keys() & definition.keys()
        matches = [
            combination
            for combination in combinations
            if all(combination[key] == inclusion[key] for key in shared_keys)
        ]
        for combination in matches:
            combination.update(inclusion)
        if not matches:
            added_combinations.append(inclusion)
    # An added combination is usually a special case, unless the matrix has no others.
    return [
        *sorted(combinations, key=_rank_combination, reverse=True),
        *sorted(added_combinations, key=_rank_combination, reverse=True),
    ] or [{} if definition or not matrix else PartialContext()]


def _pop_entries(definition: dict[str, Any], key: str) -> list[dict[str, Any]]:
    entries = definition.pop(key, None)
    return [e for e in entries if isinstance(e, dict)] if isinstance(entries, list) else []


def _resolve_document(value: DocumentValue, context: Context) -> Any:
    if isinstance(value.content, dict):
        return {key: _resolve_document(member, context) for key, member in value.entries.items()}
    if isinstance(value.content, list):
        return [_resolve_document(element, context) for element in value.elements]
    if isinstance(value.content, bool | None):
        return value.content
    # The source text keeps the version 3.10, which is 3.1 as a number.
    return resolve_value(value.text, context)


def _rank_combination(combination: Mapping[str, Any]) -> tuple[int, list[tuple[int, ...]]]:
    texts = [
        format_value(value)
        for value in combination.values()
        if not isinstance(value, dict | list | bool)
    ]
    special_count = sum(bool(SPECIAL_VALUE_PATTERN.search(text)) for text in texts)
    versions = [
        (9999,) if text in NEWEST_VERSION_ALIASES else parse_version(text)
        for text in texts
        if text not in FLAG_VALUES
    ]
    return -special_count - bool(combination.get("experimental")), list(filter(None, versions))
