"""Detects the commands that a project's layout suggests, without CI or a task runner."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from bot.environment.languages.python.dependencies import list_requirement_files
from bot.environment.languages.python.django import (
    iter_django_test_commands,
    list_static_file_commands,
)
from bot.environment.languages.python.layout import list_test_files, read_test_code
from bot.environment.languages.python.runners import enforces_coverage, read_pytest_config_text
from bot.environment.project import Project

PYTEST_CONFIG_PATTERN = re.compile(r"^\[(tool[.:])?pytest\b", re.MULTILINE)
AUXILIARY_DIRECTORY_PATTERN = re.compile(r"docs?(_src)?|examples?|scripts|bench(marks?)?")
MAX_PATH_COUNT = 3


def list_test_commands(project: Project) -> list[str]:
    """Return the conventional commands that could run the tests, most likely first."""
    paths = list_test_files(project)
    requirement_files = ["Pipfile", *list_requirement_files(project, includes_development=True)]
    config_text = read_pytest_config_text(project)
    uses_pytest = (
        PYTEST_CONFIG_PATTERN.search(config_text)
        or any("pytest" in project.read_text(name) for name in requirement_files)
        or re.search(r"[\"'\s]pytest\b", config_text)
        or re.search(r"^(import|from) pytest|^(async )?def test", read_test_code(project), re.M)
    )
    pytest_command = _build_pytest_command(project, paths)
    other_commands = [
        *_iter_runner_scripts(project),
        *_iter_unittest_commands(project, paths),
    ]
    if uses_pytest and not _lacks_pytest_django(project, config_text):
        return [pytest_command, *other_commands]
    return [*other_commands[:1], pytest_command]


def iter_preparation_commands(project: Project) -> Iterator[str]:
    """Yield the commands that an application's instructions usually have after the installation."""
    examples = project.list_existing_files(".env.example", ".env.sample", ".env.template")
    if examples and not project.has_file(".env"):
        yield f"cp {examples[0]} .env"
    yield from list_static_file_commands(project)


def _lacks_pytest_django(project: Project, config_text: str) -> bool:
    """Return whether `project` is a Django site whose settings pytest would not load."""
    return (
        project.has_file("manage.py")
        and "django" in project.read_text("manage.py")
        and "DJANGO_SETTINGS_MODULE" not in config_text
        and "--ds" not in config_text
        and not any(path.endswith("conftest.py") for path in project.paths)
    )


def _build_pytest_command(project: Project, paths: Sequence[PurePosixPath]) -> str:
    # `python -m` makes the modules of a project that is not installed importable.
    arguments = ["python", "-m", "pytest"]
    if enforces_coverage(project, arguments):
        arguments.append("--no-cov")
    if re.search(r"^(testpaths|python_files)\b", read_pytest_config_text(project), re.M):
        return shlex.join(arguments)
    collected_paths = [path for path in paths if re.fullmatch(r"test_.*|.*_test", path.stem)]
    if not collected_paths and len(paths) <= MAX_PATH_COUNT:
        return shlex.join([*arguments, *map(_format_path, paths)])
    if not collected_paths:
        names = {path.name if path.stem in ("test", "tests") else "*/test*/*.py" for path in paths}
        return shlex.join([*arguments, "-o", f"python_files={' '.join(sorted(names))}"])
    # Examples and nested projects can have tests that need other dependencies.
    roots = sorted({path.parts[0] for path in collected_paths})
    roots = [root for root in roots if not AUXILIARY_DIRECTORY_PATTERN.fullmatch(root)] or roots
    selected_roots = roots if len(roots) <= MAX_PATH_COUNT else []
    return shlex.join([*arguments, *map(_format_path, selected_roots)])


def _format_path(path: PurePosixPath | str) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _iter_runner_scripts(project: Project) -> Iterator[str]:
    for name in project.list_existing_files("runtests.py", "run_tests.py", "tests/runtests.py"):
        yield f"python {name}"
    yield from iter_django_test_commands(project)


def _iter_unittest_commands(project: Project, paths: Sequence[PurePosixPath]) -> Iterator[str]:
    """Yield a discovery command if one finds all of `paths`."""
    if "unittest" not in read_test_code(project):
        return
    if not all(path.name.startswith("test") for path in paths):
        return
    parents = {parent for path in paths for parent in path.parents if parent.parts}
    directories = {path.parent for path in paths}
    if all(project.has_file(f"{parent}/__init__.py") for parent in parents):
        yield "python -m unittest"
    elif len(directories) == 1:
        yield shlex.join(["python", "-m", "unittest", "discover", "-s", _format_path(*directories)])
