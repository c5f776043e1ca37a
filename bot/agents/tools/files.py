"""The file tools. They access files only through the sandbox, so symlinks cannot escape it."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from bot.agents.tools import file_io
from bot.agents.tools.base import Tool, ToolError, ToolResult, build_typed_tool
from bot.agents.tools.path_guard import PathGuard
from bot.agents.tools.search import (
    ListFilesArguments,
    SearchFilesArguments,
    list_files,
    search_files,
    truncate_line,
    truncate_rows,
)
from bot.agents.tools.shell import CommandExecutor
from bot.agents.tools.text_replacement import LINE_BREAK_PATTERN, format_line_numbers, replace_text
from bot.recipe.agent import DeniedPaths

MAX_READ_LINES = 2_000
MAX_LINE_CHARS = 2_000
MAX_EDIT_BYTES = 10_000_000

# Prints the line count, then the requested lines. A character is at most four bytes.
READ_SCRIPT = f"""{file_io.REQUIRE_TEXT_FILE_SCRIPT}
echo $(($(wc -l < "$1") + $(tail -c 1 < "$1" | tr -d '\\n' | wc -c)))
tail -n "+$2" < "$1" | head -n "$3" | cut -b 1-{4 * MAX_LINE_CHARS + 4} | head -c 200000
"""
FIRST_LINE_SCRIPT = '[ ! -f "$1" ] || head -c 8000 < "$1" | head -n 1'

PathArgument = Annotated[
    str, Meta(min_length=1, description="Relative to the workspace root, or absolute.")
]


class ReadFileArguments(Struct):
    """Read a text file. Each line starts with its number and a tab, which are not in the file."""

    path: PathArgument
    offset: Annotated[
        int, Meta(ge=0, le=10**9, description="The first line to return, from 1.")
    ] = 1
    limit: Annotated[int, Meta(ge=1, description="Number of lines to return.")] = MAX_READ_LINES


class WriteFileArguments(Struct):
    """Create a file and its directories, or overwrite a file. To change a part, use edit_file."""

    path: PathArgument
    content: str


class EditFileArguments(Struct, rename="camel"):
    """Replace text in a file. `oldText` must match exactly, with its indentation, and only once."""

    path: PathArgument
    old_text: str
    new_text: str
    replace_all: Annotated[bool, Meta(description="Replace every match.")] = False


def build_read_tools(
    execute_command: CommandExecutor, denied_paths: Sequence[DeniedPaths] = ()
) -> list[Tool]:
    guard = PathGuard(execute_command, denied_paths)
    return [
        build_typed_tool(
            "read_file", ReadFileArguments, "read", partial(_read_file, execute_command, guard)
        ),
        build_typed_tool(
            "list_files", ListFilesArguments, "read", partial(list_files, execute_command, guard)
        ),
        build_typed_tool(
            "search_files",
            SearchFilesArguments,
            "read",
            partial(search_files, execute_command, guard),
        ),
    ]


def build_write_tools(
    execute_command: CommandExecutor, denied_paths: Sequence[DeniedPaths] = ()
) -> list[Tool]:
    guard = PathGuard(execute_command, denied_paths)
    return [
        build_typed_tool(
            "write_file", WriteFileArguments, "write", partial(_write_file, execute_command, guard)
        ),
        build_typed_tool(
            "edit_file", EditFileArguments, "write", partial(_edit_file, execute_command, guard)
        ),
    ]


def _read_file(
    execute_command: CommandExecutor, guard: PathGuard, arguments: ReadFileArguments
) -> ToolResult:
    guard.require_access(arguments.path, "read")
    first_line = max(arguments.offset, 1)
    stdout = file_io.run_script(
        execute_command,
        READ_SCRIPT,
        [arguments.path, first_line, min(arguments.limit, MAX_READ_LINES)],
    )
    count_line, *lines = stdout.decode(errors="replace").removesuffix("\n").split("\n")
    line_count = int(count_line)
    if line_count == 0:
        return ToolResult("[the file is empty]")
    if first_line > line_count:
        raise ToolError(f"{arguments.path} ends at line {line_count}.")
    rows = truncate_rows(
        f"{line_number}\t{truncate_line(line, MAX_LINE_CHARS)}"
        for line_number, line in enumerate(lines, first_line)
    )
    last_line = first_line + len(rows) - 1
    if last_line < line_count:
        rows.append(
            f"[lines {first_line} to {last_line} of {line_count}. "
            f"For more, set offset to {last_line + 1}.]"
        )
    return ToolResult("\n".join(rows))


def _write_file(
    execute_command: CommandExecutor, guard: PathGuard, arguments: WriteFileArguments
) -> ToolResult:
    """Write a file, preserving its BOM and CRLF line endings, which the model never sees."""
    guard.require_access(arguments.path, "write")
    first_line = file_io.run_script(execute_command, FIRST_LINE_SCRIPT, [arguments.path])
    content = arguments.content
    if first_line.endswith(b"\r\n"):
        content = LINE_BREAK_PATTERN.sub("\r\n", content)
    if first_line.startswith("\ufeff".encode()):
        content = "\ufeff" + content.removeprefix("\ufeff")
    data = content.encode()
    file_io.write_file(execute_command, arguments.path, data)
    return ToolResult(f"Wrote {len(data)} bytes to {arguments.path}.")


def _edit_file(
    execute_command: CommandExecutor, guard: PathGuard, arguments: EditFileArguments
) -> ToolResult:
    # Read access is required too, because a failed edit returns the most similar text.
    guard.require_access(arguments.path, "read", "write")
    content = file_io.read_file(execute_command, arguments.path, MAX_EDIT_BYTES).decode(
        errors="surrogateescape"
    )
    new_content, line_numbers = replace_text(
        content, arguments.old_text, arguments.new_text, replace_all=arguments.replace_all
    )
    file_io.write_file(
        execute_command, arguments.path, new_content.encode(errors="surrogateescape")
    )
    label = "line" if len(line_numbers) == 1 else f"{len(line_numbers)} locations: lines"
    return ToolResult(f"Edited {arguments.path} at {label} {format_line_numbers(line_numbers)}.")
