"""Finds the test files of a project, as opposed to those of the projects nested in it."""

import re
from copy import replace
from pathlib import PurePosixPath

from bot.environment.languages.python.metadata import is_package
from bot.environment.project import Project

MANIFESTS = ("pyproject.toml", "setup.py", "requirements.txt", "Pipfile")
TEST_DIRECTORY_PATTERN = re.compile(r"(unit_?)?test(s|ing)?")
TEST_FILE_PATTERN = re.compile(r"(test_.*|.*_tests?|tests?)\.py")
TEST_CODE_PATTERN = re.compile(r"^\s*(async )?def test|^class \w+\(.*Test", re.MULTILINE)
# The manifests of a project template, in a directory such as `{{name}}`, cannot be parsed.
IGNORED_DIRECTORY_PATTERN = re.compile(
    r"\..+|venv|site-packages|node_modules|vendor|third.party|.*\{[{%].*"
)
# Bounds the time to read the test files of a large project.
MAX_SAMPLED_FILE_COUNT = 200


def list_test_files(project: Project) -> list[PurePosixPath]:
    """Return the files that `project` owns and that are named or located like tests."""
    paths = [
        path
        for path in map(PurePosixPath, filter(lambda name: name.endswith(".py"), project.paths))
        if not any(
            map(IGNORED_DIRECTORY_PATTERN.fullmatch, (project.directory / path).parent.parts)
        )
    ]
    named_paths = [path for path in paths if TEST_FILE_PATTERN.fullmatch(path.name)]
    located_paths = (
        path for path in paths if any(map(TEST_DIRECTORY_PATTERN.fullmatch, path.parent.parts))
    )
    return [path for path in named_paths if _is_test_module(project, path)] or [
        path for path in located_paths if _is_test_module(project, path)
    ]


def read_test_code(project: Project) -> str:
    paths = list_test_files(project)[:MAX_SAMPLED_FILE_COUNT]
    return "\n".join(project.read_text(str(path)) for path in paths)


def is_own_directory(project: Project, directory: PurePosixPath) -> bool:
    """Return whether `directory`, relative to the repository root, belongs to `project`."""
    if not directory.is_relative_to(project.directory):
        return False
    exists = directory == project.directory or project.has_directory(
        str(directory.relative_to(project.directory))
    )
    return exists and _find_owner(project, directory) == project.directory


def _is_test_module(project: Project, path: PurePosixPath) -> bool:
    if _find_owner(project, project.directory / path.parent) != project.directory:
        return False
    # `test.py` is often a script, and Django generates an empty `tests.py` for each application.
    return path.name.startswith("test_") or bool(
        TEST_CODE_PATTERN.search(project.read_text(str(path)))
    )


def _find_owner(project: Project, directory: PurePosixPath) -> PurePosixPath:
    """Return the directory of the project whose test command covers `directory`."""
    owner = replace(project, directory=PurePosixPath())
    for parent in reversed((directory, *directory.parents)):
        if TEST_DIRECTORY_PATTERN.fullmatch(parent.name):
            break
        nested = replace(project, directory=parent)
        if _is_separate_project(nested, owner):
            owner = nested
    return owner.directory


def _is_separate_project(nested: Project, owner: Project) -> bool:
    manifests = nested.list_existing_files(*MANIFESTS)
    if manifests == ["requirements.txt"]:
        return not is_package(owner)
    return bool(manifests)
