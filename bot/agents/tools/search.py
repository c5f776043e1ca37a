"""The `list_files` and `search_files` tools."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from bot.agents.tools.base import ToolResult
from bot.agents.tools.file_io import run_script
from bot.agents.tools.path_guard import PathGuard
from bot.agents.tools.shell import MAX_TOOL_OUTPUT_CHARS, CommandExecutor
from bot.config.patterns import expand_braces

MAX_LISTED_FILES = 400
MAX_MATCH_LINES = 200
MAX_MATCH_CHARS = 300
MAX_LISTING_BYTES = 8_000_000

# Changes to the directory to search, and leaves the pathspecs in "$@". Sets `hidden` where git
# would list nothing: in an ignored directory or outside the repository.
ENTER_DIRECTORY_SCRIPT = r"""
git() { command git -c core.fsmonitor=false -c core.quotePath=false "$@"; }
repository=$(git rev-parse --absolute-git-dir) || exit
path=$1; shift
[ -e "$path" ] || fail "There is no file or directory $path."
case $path in /*) ;; *) path=./$path ;; esac
hidden=
if [ -d "$path" ]; then cd "$path" || exit
else cd "$(dirname "$path")" && set -- ":(literal)$(basename "$path")" && hidden=1 || exit; fi
[ "$(git rev-parse --absolute-git-dir 2> /dev/null)" = "$repository" ] || hidden=1
[ -n "$(git rev-parse --show-prefix 2> /dev/null)" ] && git check-ignore -q "$PWD" && hidden=1
printf '%s\0' "$([ "$PWD" = "$OLDPWD" ] || printf %s/ "${PWD#"$OLDPWD"/}")"
"""
LIST_SCRIPT = f"""{ENTER_DIRECTORY_SCRIPT}
if [ "$hidden" ]; then
  GIT_INDEX_FILE=/nonexistent git --git-dir="$repository" --work-tree=. ls-files -zto -- "$@"
else
  git ls-files -ztcod --exclude-standard -- "$@"
fi | head -c {MAX_LISTING_BYTES}
"""
SEARCH_SCRIPT = f"""
pattern=$1 options=$2; shift 2
{ENTER_DIRECTORY_SCRIPT}
run_grep() {{ git grep -zInH --no-color --no-column --no-full-name $options -e "$pattern" "$@"; }}
# Some builds of git lack PCRE support.
git grep -qP --no-index -e x -- nothing 2> /dev/null
[ $? = 1 ] && options="$options -P" || options="$options -E"
if [ "$hidden" ]; then
  run_grep --no-index --no-exclude-standard -- "$@"
else
  # --untracked skips tracked files that match an ignore pattern.
  [ -z "$(git ls-files -ci --exclude-standard -- "$@")" ] || run_grep -- "$@"
  run_grep --untracked -- "$@"
fi | head -c {MAX_LISTING_BYTES}
[ "${{PIPESTATUS[0]}}" != 128 ]
"""

GlobArgument = Annotated[
    str, Meta(description="Such as `*.py` (at any depth), `src/**/test_*` or `*.{ts,tsx}`.")
]


class ListFilesArguments(Struct):
    """List the files under a directory, or those that match a glob.

    Files that git ignores are excluded, unless `path` is itself an ignored directory.
    """

    path: str = "."
    glob: GlobArgument = ""


class SearchFilesArguments(Struct, rename="camel"):
    """Find the lines that match a regular expression, in a file or under a directory.

    Binary files are excluded. Files that git ignores are also excluded, unless `path` names them.
    """

    pattern: str
    path: str = "."
    glob: GlobArgument = ""
    literal: Annotated[bool, Meta(description="Treat the pattern as literal text.")] = False
    ignore_case: bool = False
    context: Annotated[int, Meta(ge=0, le=20, description="Context lines around each match.")] = 0


def list_files(
    execute_command: CommandExecutor, guard: PathGuard, arguments: ListFilesArguments
) -> ToolResult:
    directory, listing = _parse_script_output(
        run_script(
            execute_command, LIST_SCRIPT, [arguments.path, *_build_pathspecs(arguments.glob)]
        )
    )
    # Each entry is a status letter, a space and a path. A deleted file is repeated with status R.
    entries = set(listing.split("\0")[:-1])
    existing_names = {entry[2:] for entry in entries if f"R {entry[2:]}" not in entries}
    names = sorted(filter(guard.build_read_filter(directory), existing_names))
    if len(names) <= MAX_LISTED_FILES:
        return _build_truncated_result(
            [directory + name for name in names], MAX_LISTED_FILES, "No files match."
        )
    file_counts = Counter("".join(name.partition("/")[:2]) for name in names)
    rows = [
        directory + entry_name + (f" ({file_count} files)" if entry_name[-1] == "/" else "")
        for entry_name, file_count in file_counts.items()
    ]
    return _build_truncated_result(
        [f"[{len(names)} files; directories are summarized]", *rows], MAX_LISTED_FILES, ""
    )


def search_files(
    execute_command: CommandExecutor, guard: PathGuard, arguments: SearchFilesArguments
) -> ToolResult:
    pattern = (
        re.sub(r"[][\\.*+?^$(){}|]", r"\\\g<0>", arguments.pattern)
        if arguments.literal
        else arguments.pattern
    )
    options = f"-C{arguments.context}" + (" -i" if arguments.ignore_case else "")
    stdout = run_script(
        execute_command,
        SEARCH_SCRIPT,
        [pattern, options, arguments.path, *_build_pathspecs(arguments.glob)],
    )
    directory, listing = _parse_script_output(stdout)
    fields = re.findall(r"^(.*?)\0([0-9]+)\0(.*)$", listing, re.MULTILINE)
    is_readable = guard.build_read_filter(directory)
    matches = sorted(
        {(name, int(line_number), text) for name, line_number, text in fields if is_readable(name)}
    )
    rows = [
        f"{directory}{name}:{line_number}:{truncate_line(text, MAX_MATCH_CHARS)}"
        for name, line_number, text in matches
    ]
    return _build_truncated_result(rows, MAX_MATCH_LINES, "No lines match.")


def truncate_line(line: str, max_chars: int) -> str:
    line = line.removesuffix("\r").removeprefix("\ufeff")
    return line if len(line) <= max_chars else f"{line[:max_chars]} [line truncated]"


def truncate_rows(rows: Iterable[str]) -> list[str]:
    """Return the leading `rows` that fit in `MAX_TOOL_OUTPUT_CHARS`."""
    retained_rows, remaining_chars = [], MAX_TOOL_OUTPUT_CHARS
    for row in rows:
        remaining_chars -= len(row) + 1
        if remaining_chars < 0:
            break
        retained_rows.append(row)
    return retained_rows


def _parse_script_output(stdout: bytes) -> tuple[str, str]:
    directory, _, listing = stdout.decode(errors="replace").partition("\0")
    return directory, listing


def _build_pathspecs(glob: str) -> list[str]:
    """Convert `glob` to git pathspecs, which have no braces and are always anchored."""
    return [f":(glob){'' if '/' in pattern else '**/'}{pattern}" for pattern in expand_braces(glob)]


def _build_truncated_result(rows: list[str], max_rows: int, empty_message: str) -> ToolResult:
    result_rows = truncate_rows(rows[:max_rows])
    if omitted_count := len(rows) - len(result_rows):
        result_rows.append(f"[at least {omitted_count} more omitted. Narrow `path` or `glob`.]")
    return ToolResult("\n".join(result_rows) or empty_message)
