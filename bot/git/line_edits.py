"""Replaces lines of the files in a tree, as committing a suggestion on GitHub does."""

from collections import defaultdict
from collections.abc import Mapping
from io import BytesIO

from bot.git.diff import REGULAR_FILE_MODES
from bot.git.mirror import Mirror


class LineEditError(Exception):
    """The line to replace does not exist."""


def replace_lines(mirror: Mirror, tree: str, texts: Mapping[tuple[str, int], str]) -> str:
    """Return `tree` with `texts`, which are by path and line number, in place of those lines."""
    texts_by_path: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for (path, line_number), text in texts.items():
        texts_by_path[path][line_number] = text
    entries = {}
    for path, texts_by_line in texts_by_path.items():
        mode, blob = _find_regular_file(mirror, tree, path)
        lines = BytesIO(mirror.read_blobs([blob])[blob]).readlines()
        for line_number, text in texts_by_line.items():
            if not 1 <= line_number <= len(lines):
                raise LineEditError(f"{path} has no line {line_number}")
            lines[line_number - 1] = _format_replacement(lines[line_number - 1], text)
        entries[path.encode()] = f"{mode} {mirror.write_blob(b''.join(lines))}"
    return mirror.edit_tree(tree, entries)


def _find_regular_file(mirror: Mirror, tree: str, path: str) -> tuple[str, str]:
    """Return the mode and the blob of `path`, which may be any text."""
    suffix = f"\t{path}".encode(errors="replace")
    for entry in mirror.list_tree(tree).split(b"\0"):
        if entry.endswith(suffix):
            mode, _, blob = entry.removesuffix(suffix).decode(errors="replace").split(" ", 2)
            if mode in REGULAR_FILE_MODES and "\t" not in blob:
                return mode, blob
    raise LineEditError(f"{path} is not a regular file in the repository")


def _format_replacement(line: bytes, text: str) -> bytes:
    """Return `text` with the line ending of `line`."""
    ending = line[len(line.rstrip(b"\r\n")) :]
    text_lines = text.replace("\r\n", "\n").removesuffix("\n").encode(errors="replace").split(b"\n")
    return (ending or b"\n").join(text_lines) + ending
