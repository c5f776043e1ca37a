"""Text replacement for the `edit_file` tool, with hints when nothing matches."""

import difflib
import re

from bot.agents.tools.base import ToolError

LINE_BREAK_PATTERN = re.compile(r"\r?\n")
# Fuzzy matching takes up to a millisecond per line.
MAX_COMPARED_LINES = 5_000
MAX_LISTED_MATCHES = 10
MAX_HINT_LINES = 20
MAX_HINT_LINE_CHARS = 200


def replace_text(
    content: str, old_text: str, new_text: str, *, replace_all: bool
) -> tuple[str, list[int]]:
    """Replace `old_text` with `new_text`, and return the new content and the matched line numbers.

    A line break in `old_text` matches LF or CRLF. Line breaks in `new_text` are converted to the
    style at the match. Raises `ToolError` if there is no match, or several without `replace_all`.
    """
    if not old_text:
        raise ToolError("oldText is empty. To create or overwrite a file, use write_file.")
    if old_text == new_text:
        raise ToolError("oldText and newText are the same, so nothing would change.")
    pattern = re.compile(
        LINE_BREAK_PATTERN.pattern.join(map(re.escape, LINE_BREAK_PATTERN.split(old_text)))
    )
    line_numbers = _find_match_lines(pattern, content)
    if not line_numbers:
        raise ToolError(f"oldText is not in the file. {_build_mismatch_hint(content, old_text)}")
    if len(line_numbers) > 1 and not replace_all:
        raise ToolError(
            f"oldText is in the file {len(line_numbers)} times, "
            f"at lines {format_line_numbers(line_numbers)}. "
            "Add surrounding lines to make it unique, or set replaceAll."
        )

    last_newline_index = content.rfind("\n")

    def build_replacement(match: re.Match[str]) -> str:
        newline_index = (
            content.find("\n", match.start())
            if match.start() < last_newline_index
            else last_newline_index
        )
        return LINE_BREAK_PATTERN.sub(
            "\r\n" if content.endswith("\r\n", 0, newline_index + 1) else "\n", new_text
        )

    return pattern.sub(build_replacement, content), line_numbers


def format_line_numbers(line_numbers: list[int]) -> str:
    return ", ".join(map(str, line_numbers[:MAX_LISTED_MATCHES])) + (
        ", ..." if line_numbers[MAX_LISTED_MATCHES:] else ""
    )


def _find_match_lines(pattern: re.Pattern[str], content: str) -> list[int]:
    line_numbers, line_number, position = [], 1, 0
    for match in pattern.finditer(content):
        line_number += content.count("\n", position, match.start())
        position = match.start()
        line_numbers.append(line_number)
    return line_numbers


def _build_mismatch_hint(content: str, old_text: str) -> str:
    if re.match(r" *\d+\t", old_text):
        return "Omit the line numbers that read_file adds before each line."
    if "\ufffd" in old_text:
        return "\ufffd represents bytes that are not UTF-8. Match the text on one side of them."
    lines, old_lines = LINE_BREAK_PATTERN.split(content), LINE_BREAK_PATTERN.split(old_text)
    stripped_lines = [line.strip()[:MAX_HINT_LINE_CHARS] for line in lines]
    longest_line = max(old_lines, key=lambda line: len(line.strip()))
    search_text = longest_line.strip()[:MAX_HINT_LINE_CHARS]
    closest_matches = (
        [search_text]
        if search_text in stripped_lines
        else difflib.get_close_matches(search_text, stripped_lines[:MAX_COMPARED_LINES], n=1)
    )
    if not closest_matches:
        return "Read the file again: it may have changed."
    start_index = max(stripped_lines.index(closest_matches[0]) - old_lines.index(longest_line), 0)
    nearby_lines = lines[start_index : start_index + min(len(old_lines), MAX_HINT_LINES)]
    excerpt = "\n".join(line[:MAX_HINT_LINE_CHARS] for line in nearby_lines)
    printable_excerpt = excerpt.encode(errors="surrogateescape").decode(errors="replace")
    return (
        "Spaces and tabs must match too. "
        f"The closest text is at line {start_index + 1}:\n{printable_excerpt}"
    )
