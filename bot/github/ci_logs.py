"""Extracts the error messages and their context from a CI log."""

import re
from collections.abc import Iterator

from bot.github.markdown import sanitize_text

MAX_EXCERPT_CHARS = 12_000
MAX_LINE_CHARS = 500
CONTEXT_LINES_BEFORE = 4
CONTEXT_LINES_AFTER = 10
TAIL_LINES = 25

_TIMESTAMP_PATTERN = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.M)
_DEFINITE_ERROR_PATTERN = re.compile(
    r"^\s*(?:E {3}|not ok\b|--- FAIL|panic:|Traceback \(|[✕✗×●] )|##\[error\]|\bFAIL(?:ED|URE)?\b"  # noqa: RUF001
    r"|\b(?i:error|fatal)(?:\[\w+\]| TS\d+)?:|(?:Error|Exception):|panicked at|\bERR(?:OR\b|!)"
)
_PROBABLE_ERROR_PATTERN = re.compile(
    r"(?<!\b0 )(?<![\w-])(?:errors?|fail(?:ed|ures?|ing)|timed out|killed)\b", re.I
)


def extract_log_excerpt(log: str, max_chars: int = MAX_EXCERPT_CHARS) -> str:
    """Return the errors in `log` with context, and the end of the failed step, in `max_chars`."""
    text = _TIMESTAMP_PATTERN.sub("", sanitize_text(log))
    lines = [line[:MAX_LINE_CHARS] for line in text.splitlines()]
    # The lines after the runner's last error are its cleanup steps.
    error_indexes = [index for index, line in enumerate(lines) if line.startswith("##[error]")]
    lines = lines[: error_indexes[-1] + 1] if error_indexes else lines
    excerpt_lines, next_index = [], 0
    for index in _select_line_indexes(lines, max_chars):
        if index > next_index:
            excerpt_lines.append(_format_omission_marker(index - next_index))
        excerpt_lines.append(lines[index])
        next_index = index + 1
    return "\n".join(excerpt_lines)


def _select_line_indexes(lines: list[str], max_chars: int) -> list[int]:
    """Return the sorted indexes of the most relevant `lines` that fit in `max_chars`."""
    marker_chars = len(_format_omission_marker(len(lines))) + 1
    selected_indexes: set[int] = set()
    remaining_chars = max_chars
    for index in _rank_line_indexes(lines):
        if 0 <= index < len(lines) and index not in selected_indexes:
            needs_marker = not selected_indexes & {index - 1, index + 1}
            remaining_chars -= len(lines[index]) + 1 + (marker_chars if needs_marker else 0)
            if remaining_chars < 0:
                break
            selected_indexes.add(index)
    return sorted(selected_indexes)


def _format_omission_marker(line_count: int) -> str:
    return f"[{line_count} lines omitted]"


def _rank_line_indexes(lines: list[str]) -> Iterator[int]:
    """Yield line indexes by descending relevance. They can repeat or be out of range."""
    last_index = len(lines) - 1
    yield from range(last_index, last_index - 5, -1)
    yield from _iter_match_context_indexes(lines, _DEFINITE_ERROR_PATTERN)
    yield from range(last_index, last_index - TAIL_LINES, -1)
    yield from _iter_match_context_indexes(lines, _PROBABLE_ERROR_PATTERN)
    yield from range(last_index, last_index - 4 * TAIL_LINES, -1)


def _iter_match_context_indexes(lines: list[str], pattern: re.Pattern[str]) -> Iterator[int]:
    """Yield the indexes around each match of `pattern`, alternating between both ends of `lines`.

    The first error is often the cause, and the last is often the summary.
    """
    match_indexes = [index for index, line in enumerate(lines) if pattern.search(line)]
    for pair in zip(match_indexes, reversed(match_indexes), strict=True):
        for index in pair:
            yield from range(index, index + CONTEXT_LINES_AFTER + 1)
            yield from range(index - 1, index - CONTEXT_LINES_BEFORE - 1, -1)
