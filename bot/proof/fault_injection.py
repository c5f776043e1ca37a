"""Creates commits whose code is deliberately broken."""

import os
import posixpath
import re
from collections.abc import Collection, Sequence

from bot.config.settings import Check
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot, is_under_any
from bot.verification.file_roles import TEST_FILE_PATTERN

FAULT_MESSAGE = "Proofbot broke this file to test the checks"
# Valid syntax where possible, so that only a command that executes the file fails.
FAULTS_BY_SUFFIX_PATTERN = frozendict(
    {
        "py": f'raise RuntimeError("{FAULT_MESSAGE}")',
        "rb": f'raise "{FAULT_MESSAGE}"',
        "[cm]?[jt]s|[jt]sx": f'throw new Error("{FAULT_MESSAGE}");',
        "php": f"<?php )) {FAULT_MESSAGE}",
        (
            "go|rs|java|kt|scala|groovy|clj|[ch](pp|xx)?|cc|cs|fs|swift|zig|p[lm]|lua|(ba)?sh"
            "|ex|erl|hs|ml|dart|jl|[Rr]|nim|tcl|coffee"
        ): f")) {FAULT_MESSAGE}",
    }
)
# Breaking a test helper or a build script would fail even a check that ignores the source.
SUPPORT_FILE_PATTERN = re.compile(
    r"(^|/)(\.[^/]+|_*(t|testing|e2e|fixtures|mocks)_*|node_modules|vendor|third.party)/"
    r"|(^|/)(setup|conftest|noxfile|manage|tasks|run_?tests?|tests?|gulpfile|Gruntfile)\.\w+$"
    r"|(^|/)\.[^/]*$|[.-](config|conf|setup|workspace)\.[cm]?[jt]s$|\.d\.[cm]?ts$"
)
SCRIPT_DIRECTORY_PATTERN = re.compile(r"(^|/)(scripts?|tools|ci|docs?|examples?|benchmarks?)/")
TEST_SCRIPT_PATTERN = re.compile(r"(^|/)(tests?\.\w+$|t/)")
# A fault is on line 1: `a.go:1:1`, `A.java:[1,1]`, `a.ts(1,1)`.
LOCATION_PATTERN = re.compile(r"(?<![\w.-])([\w.-]++)(?::\[?|\()1\b")


def list_source_files(paths: Collection[str], check: Check) -> list[str]:
    """Return the `paths` of the code that `check` is meant to test.

    A project that consists only of scripts or tests has those as its source.
    """
    code_paths = _list_code_files(paths, check)
    own_paths = [path for path in code_paths if not _is_support_file(path, check)]
    library_paths = [path for path in own_paths if not SCRIPT_DIRECTORY_PATTERN.search(path)]
    return library_paths or own_paths or code_paths


def list_test_files(paths: Collection[str], check: Check) -> list[str]:
    return [
        path
        for path in _list_code_files(paths, check)
        if TEST_FILE_PATTERN.search(path) or TEST_SCRIPT_PATTERN.search(path)
    ]


def inject_faults(mirror: Mirror, snapshot: Snapshot, paths: Sequence[str]) -> Snapshot:
    """Return a child commit of `snapshot` in which each file in `paths` fails when it is loaded."""
    # Without the final newline, a mere style check would fail too.
    faults = set(map(_get_fault, paths))
    blobs = {fault: mirror.write_blob(f"{fault}\n".encode()) for fault in faults}
    entries = {os.fsencode(path): f"100755 {blobs[_get_fault(path)]}" for path in paths}
    tree = mirror.edit_tree(snapshot.tree, entries)
    commit = mirror.create_commit(tree, [snapshot.commit], FAULT_MESSAGE)
    return Snapshot.from_commit(mirror, commit, snapshot.base_commit)


def mentions_fault(output: str, paths: Collection[str]) -> bool:
    """Return whether `output` has `FAULT_MESSAGE`, or a compiler's location in one of `paths`."""
    file_names = set(map(posixpath.basename, paths))
    return FAULT_MESSAGE in output or not file_names.isdisjoint(LOCATION_PATTERN.findall(output))


def _list_code_files(paths: Collection[str], check: Check) -> list[str]:
    return [
        path
        for path in paths
        if _get_fault(path) and (check.cwd == "." or is_under_any(path, [check.cwd]))
    ]


def _is_support_file(path: str, check: Check) -> bool:
    relative_path = posixpath.relpath(path, check.cwd)
    return bool(
        TEST_FILE_PATTERN.search(relative_path)
        or SUPPORT_FILE_PATTERN.search(relative_path)
        or relative_path in (word.removeprefix("./") for word in check.run.split())
    )


def _get_fault(path: str) -> str:
    suffix = posixpath.splitext(path)[1].removeprefix(".")
    faults = FAULTS_BY_SUFFIX_PATTERN.items()
    return next((fault for pattern, fault in faults if re.fullmatch(pattern, suffix)), "")
