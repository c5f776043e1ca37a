"""Finds the lines that differ between two outputs, and selects a varied sample of them."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq

from bot.git.command import GitRunner
from bot.git.text_diff import list_differing_lines
from bot.verification.comparison import RESULT_SEPARATOR, LineChange

# Numbers and quoted strings, which vary among changes of one kind.
LITERAL_PATTERN = re.compile(r"""-?\d+|'[^']*'|"[^"]*\"""")
# The number of characters that a shortened line keeps before its first difference.
LEADING_CONTEXT_CHARS = 20


def list_line_changes(
    git: GitRunner, base_lines: Sequence[str], head_lines: Sequence[str]
) -> list[LineChange]:
    hunks = list_differing_lines(git, base_lines, head_lines)
    return [change for removed, added in hunks for change in _pair_lines(removed, added)]


def sample_line_changes(changes: Sequence[LineChange], max_count: int) -> list[LineChange]:
    """Return up to `max_count` of `changes`, in order, with each kind of change if possible.

    The first lines would be a poor sample: an intended change can hide a rare unintended one.
    """
    if len(changes) <= max_count:
        return list(changes)
    first_index_by_kind: dict[tuple[str, ...], int] = {}
    for index, change in enumerate(changes):
        kind = (LITERAL_PATTERN.sub("0", text or "") for text in (change.before, change.after))
        first_index_by_kind.setdefault(tuple(kind), index)
    indexes = set(_sample_evenly(list(first_index_by_kind.values()), max_count))
    other_indexes = [index for index in range(len(changes)) if index not in indexes]
    indexes.update(_sample_evenly(other_indexes, max_count - len(indexes)))
    return [changes[index] for index in sorted(indexes)]


def shorten_line_change(change: LineChange, max_chars: int) -> LineChange:
    """Limit each text of `change` to about `max_chars`, and keep the first difference visible."""
    texts = [change.before or "", change.after or ""]
    common_chars = sum(takewhile(bool, map(eq, *texts, strict=False)))
    is_hidden = max(map(len, texts)) > max_chars and common_chars > max_chars // 2
    start = common_chars - LEADING_CONTEXT_CHARS if is_hidden else 0
    return LineChange(
        change.before and _extract_excerpt(change.before, start, max_chars),
        change.after and _extract_excerpt(change.after, start, max_chars),
        _extract_excerpt(change.input, 0, max_chars),
    )


def _pair_lines(removed: Sequence[str], added: Sequence[str]) -> Iterator[LineChange]:
    """Pair the lines of a hunk that have the same input, and the others by position."""
    added_indexes: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, line in enumerate(added):
        if RESULT_SEPARATOR in line:
            added_indexes[line.partition(RESULT_SEPARATOR)[0]].append(index)
    unpaired_removed, unpaired_added = [], dict(enumerate(added))
    for line in removed:
        input_text, separator, before = line.partition(RESULT_SEPARATOR)
        if separator and added_indexes.get(input_text):
            added_line = unpaired_added.pop(added_indexes[input_text].popleft())
            yield LineChange(before, added_line.partition(RESULT_SEPARATOR)[2], input_text)
        else:
            unpaired_removed.append(line)
    if len(unpaired_removed) == len(unpaired_added):
        yield from map(LineChange, unpaired_removed, unpaired_added.values(), strict=True)
    else:
        yield from (LineChange(line, None) for line in unpaired_removed)
        yield from (LineChange(None, line) for line in unpaired_added.values())


def _sample_evenly(indexes: Sequence[int], max_count: int) -> list[int]:
    count = min(len(indexes), max_count)
    return [indexes[position * len(indexes) // count] for position in range(count)]


def _extract_excerpt(text: str, start: int, max_chars: int) -> str:
    end = start + max_chars
    return f"{'…' if start else ''}{text[start:end]}{'…' if len(text) > end else ''}"
