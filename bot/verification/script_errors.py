"""Distinguishes a reproduction that shows a defect from one that fails by its own error."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.verification.results import CommandRecord
lazy from bot.verification.error_patterns import ERROR_PATTERNS, ErrorKind

# Precedes a Python exception that replaces an earlier one.
EXCEPTION_CHAIN_PATTERN = re.compile(
    r"^(?:During handling of the above exception|The above exception was the direct cause).*",
    re.MULTILINE,
)
# A file in a stack trace, or in the list of Node.js modules that required a missing one.
STACK_FILE_PATTERN = re.compile(
    r'(?<![\w./@+-])([\w./@+-]++)(?:", line \d|:\d|:? line \d)|(?:^- |imported from )(\S+)',
    re.MULTILINE,
)
# A checkout in and outside of the sandbox, and an installed copy.
ROOT_DIRECTORY_NAMES = ("workspace", "work", "site-packages")


@dataclass(frozen=True)
class LoadError:
    """An error that stops code from loading. `name` is what is missing, if anything."""

    kind: ErrorKind
    name: str
    source_line: str
    is_in_project: bool

    @property
    def description(self) -> str:
        return f"{self.kind}: {self.name}" if self.name else str(self.kind)


def find_load_error(output: str, project_paths: Collection[str]) -> LoadError | None:
    """Return the first error in `output`. `project_paths` are the repository's tracked files."""
    output = EXCEPTION_CHAIN_PATTERN.split(output)[-1]
    matches = filter(None, (pattern.search(output) for pattern in ERROR_PATTERNS))
    match = min(matches, key=re.Match.start, default=None)
    if match is None:
        return None
    groups = match.groupdict("")
    kind, location = ERROR_PATTERNS[match.re], groups.get("location")
    # Code that the project generates and compiles has no tracked file, but its frames do.
    has_traceback = "Traceback (most recent call last)" in output
    stack_files = ["".join(alternatives) for alternatives in STACK_FILE_PATTERN.findall(output)]
    files = [location] if location and not has_traceback else stack_files
    is_in_project = any(_is_project_file(file, project_paths) for file in files)
    return LoadError(kind, groups.get("name", ""), groups.get("source", "").strip(), is_in_project)


def find_script_error(
    record: CommandRecord,
    base_record: CommandRecord | None,
    project_paths: Collection[str],
    read_diff: Callable[[], str],
) -> LoadError | None:
    """Return the error that makes the failed `record` no evidence of a defect, if there is one."""
    error = find_load_error(record.output, project_paths)
    if error is None:
        return None
    if error.is_in_project:
        # If the base lacks the same module or program, the environment is the cause.
        base_error = base_record and find_load_error(base_record.output, project_paths)
        is_missing = error.kind in (ErrorKind.MISSING_MODULE, ErrorKind.MISSING_PROGRAM)
        is_script_error = is_missing and base_error and base_error.name == error.name
    elif base_record is None or not base_record.passed:
        is_script_error = True
    elif error.name:
        # The change may have removed what the script uses.
        is_script_error = not _is_name_in_diff(error, read_diff())
    else:
        is_script_error = bool(error.source_line) and error.source_line in record.command
    return error if is_script_error else None


def _is_project_file(file: str, project_paths: Collection[str]) -> bool:
    """Return whether `file`, which may start with any checkout's directory, is tracked."""
    parts = PurePosixPath(file).parts or ("",)
    # A script's own `/tmp/example/main.go` has only its name in common with the project's.
    is_in_root = len(parts) == 1 or parts[-2] in ROOT_DIRECTORY_NAMES
    start_indexes = range(len(parts) if is_in_root else len(parts) - 1)
    return any("/".join(parts[index:]) in project_paths for index in start_indexes)


def _is_name_in_diff(error: LoadError, diff: str) -> bool:
    """Return whether `diff` has every word of the file name or dotted name in `error`."""
    words = re.findall(r"\w+", PurePosixPath(error.name).name)
    return all(re.search(rf"\b{word}\b", diff) for word in words)
