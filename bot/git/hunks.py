"""Parses a unified diff into numbered lines."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

HUNK_HEADER = re.compile(r"@@ -(\d{1,10})(?:,\d+)? \+(\d{1,10})(?:,\d+)? @@")

# `metadata` is a file or hunk header, and `marker` is "\ No newline at end of file".
type LineKind = Literal["added", "removed", "context", "marker", "metadata"]
LINE_KINDS: frozendict[str, LineKind] = frozendict({"+": "added", "-": "removed", " ": "context"})


class DiffLine(NamedTuple):
    kind: LineKind
    text: str
    old_number: int | None = None
    new_number: int | None = None


def parse_hunks(patch: str) -> Iterator[DiffLine]:
    """Yield every line of `patch`. File headers are optional, and hunks may be truncated."""
    old_number = new_number = 0
    is_in_hunk = False
    for text in patch.removesuffix("\n").split("\n"):
        kind = LINE_KINDS.get(text[:1]) if is_in_hunk else None
        if kind:
            is_old, is_new = kind != "added", kind != "removed"
            yield DiffLine(
                kind, text, old_number if is_old else None, new_number if is_new else None
            )
            old_number, new_number = old_number + is_old, new_number + is_new
        elif is_in_hunk and text.startswith("\\"):
            yield DiffLine("marker", text)
        else:
            yield DiffLine("metadata", text)
            header = HUNK_HEADER.match(text)
            is_in_hunk = header is not None
            if header:
                old_number, new_number = map(int, header.groups())
