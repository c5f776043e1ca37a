"""Finds the repository's scripts that start a check's tests."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from bot.config.settings import Check
from bot.git.mirror import TreeFiles
from bot.verification.embedded_tests import TASK_FILE_NAMES, extract_test_tasks

MAX_SCRIPT_BYTES = 2**20
MAX_SCRIPTS = 50
# A script that a command executes. A file that it only passes to a program may be the source.
EXECUTED_SCRIPT_PATTERN = re.compile(
    r"(?:^[ \t@]*|[;&|(]|\b(?:(?:ba|z)?sh|source|python[\d.]*|node|tsx|bun|ruby|perl|php)"
    r"(?: +-\w+)* ) *(?:\w+=\S* +)*((?=[\w-]*[./])[\w./-]+)",
    re.MULTILINE,
)
DIRECTORY_CHANGE_PATTERN = re.compile(r"\b(?:cd|make -C) +([\w./-]+)")
# A task or script can also execute the project's own program, or the script that builds it.
HELPER_SCRIPT_PATTERN = re.compile(
    r"(?!.*(build|compile|bundle|generate)[^/]*$).*(test|check|verify|smoke|lint|\bci\b)"
)


def list_check_scripts(files: TreeFiles, checks: Sequence[Check]) -> set[str]:
    """Return the scripts that `checks` execute, directly or through tasks and other scripts."""
    scripts: set[str] = set()
    for check in checks:
        scripts.update(_iter_script_paths(check.run, check.cwd))
        pending_texts = [
            *_iter_task_texts(files, check),
            *(_read_text(files, path) for path in _iter_script_paths(check.run, check.cwd)),
        ]
        while pending_texts and len(scripts) < MAX_SCRIPTS:
            for path in _iter_script_paths(pending_texts.pop(), check.cwd):
                if path not in scripts and HELPER_SCRIPT_PATTERN.match(path):
                    scripts.add(path)
                    pending_texts.append(_read_text(files, path))
    return scripts


def _iter_task_texts(files: TreeFiles, check: Check) -> Iterator[str]:
    for directory in _list_directories(check.run, check.cwd):
        for name in TASK_FILE_NAMES:
            if text := _read_text(files, posixpath.normpath(f"{directory}/{name}")):
                yield extract_test_tasks(name, text, check.run)


def _iter_script_paths(commands: str, cwd: str) -> Iterator[str]:
    directories = _list_directories(commands, cwd)
    for path in EXECUTED_SCRIPT_PATTERN.findall(commands):
        yield from (posixpath.normpath(f"{directory}/{path}") for directory in directories)


def _list_directories(commands: str, cwd: str) -> set[str]:
    return {cwd, *(f"{cwd}/{path}" for path in DIRECTORY_CHANGE_PATTERN.findall(commands))}


def _read_text(files: TreeFiles, path: str) -> str:
    return (files.read_file(path, MAX_SCRIPT_BYTES) or b"").decode("utf-8-sig", "replace")
