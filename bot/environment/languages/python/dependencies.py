"""Detects the requirements that a project's manifests declare for its tests."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from bot.environment.languages.python.installers import find_environment_owner
from bot.environment.languages.python.layout import read_test_code
from bot.environment.languages.python.metadata import (
    is_package,
    list_extras,
    list_setup_script_test_requirements,
    read_manifest_text,
    read_pyproject,
)
from bot.environment.languages.python.requirements import (
    PackageManager,
    Requirements,
    parse_manager_arguments,
    parse_pip_arguments,
)
from bot.environment.languages.python.runners import read_pytest_config_text
from bot.environment.project import Project

TEST_NAME_PATTERN = re.compile(r"(unit-?)?test(s|ing)?|pytest")
DEVELOPMENT_NAME_PATTERN = re.compile(r"dev(el(op(ment)?)?)?|ci|local")
REQUIREMENT_FILE_PATTERN = re.compile(
    r"(?:requirements/)?(?:(\w+)[-_./])?(?:requirements|reqs)(?:[-_./](\w+))?\.(?:txt|pip)"
)
RUNTIME_NAMES = ("", "base", "common", "main", "default")
PYTEST_PLUGIN_PATTERNS = frozendict(
    {
        "pytest-cov": r"--cov\b",
        "pytest-xdist": r"--numprocesses|[ \"']-n[ =]?(auto|\d)",
        "pytest-asyncio": r"asyncio_mode|mark\.asyncio",
        "pytest-django": r"^DJANGO_SETTINGS_MODULE|mark\.django_db",
        "pytest-mock": r"def test\w*\(.*\bmocker\b",
    }
)


def detect_requirements(project: Project, includes_development: bool = False) -> Requirements:
    """Return the project with its test dependencies, or else its development dependencies."""

    def select_names(names: Iterable[str]) -> list[str]:
        return _select_names(list(names), includes_development)

    extras = select_names(list_extras(project))
    groups = select_names(read_pyproject(project, "dependency-groups"))
    paths = list_requirement_files(project, includes_development)
    has_project = is_package(project) or bool(read_pyproject(project, "project"))
    manager = _detect_manager(project)
    # A lock file can be stale, so the development fallback does without one if it can.
    is_unlocked = includes_development and manager != "uv" and (paths or has_project)
    match None if is_unlocked else manager:
        case "uv":
            root = find_environment_owner(project, Requirements("uv"))
            groups += select_names(read_pyproject(root, "dependency-groups"))
            options = [*_build_options("--extra", extras), *_build_options("--group", groups)]
            return parse_manager_arguments("uv", options)
        case "poetry":
            groups += select_names(read_pyproject(project, "tool", "poetry", "group"))
            options = [*_build_options("--extras", extras), *_build_options("--with", groups)]
            return parse_manager_arguments("poetry", options)
        case "pdm":
            return parse_manager_arguments("pdm", _build_options("--group", extras))
        case "pipenv":
            return Requirements("pipenv", batches=(("-e .",),) if is_package(project) else ())
    arguments = [
        *_build_options("--group", groups),
        *list_setup_script_test_requirements(project),
        *_list_poetry_development_packages(project),
    ]
    return (
        parse_pip_arguments(project, _build_options("-r", paths))
        | parse_pip_arguments(project, arguments)
        | Requirements(includes_project=has_project, extras=tuple(extras))
    )


def detect_pytest_requirements(project: Project, requirements: Requirements) -> Requirements:
    """Return pytest and the plugins that the tests use, unless a lock file provides them."""
    text = f"{read_pytest_config_text(project)}\n{read_test_code(project)}"
    plugins = (
        name for name, pattern in PYTEST_PLUGIN_PATTERNS.items() if re.search(pattern, text, re.M)
    )
    owner = find_environment_owner(project, requirements)
    declared_text = read_manifest_text(owner) + owner.read_text("Pipfile")
    names = (
        name
        for name in ("pytest", *plugins)
        if not (requirements.manager and re.search(rf"^{name} *=|\"{name}\b", declared_text, re.M))
    )
    return Requirements(batches=(tuple(names),))


def list_requirement_files(project: Project, includes_development: bool) -> list[str]:
    matches = filter(None, map(REQUIREMENT_FILE_PATTERN.fullmatch, project.paths))
    # "tests/requirements/base.txt" is for "tests", and "requirements-dev.txt" for "dev".
    purposes = {
        match[0]: "-".join(part for part in match.groups("") if part not in RUNTIME_NAMES)
        for match in matches
    }
    selected_purposes = _select_names(sorted({*purposes.values()}), includes_development)
    runtime_paths = [path for path in purposes if not purposes[path]]
    paths = [path for path in purposes if purposes[path] in selected_purposes]
    included_names = re.findall(
        r"^-r *(?:\S*/)?(\S+)", "\n".join(map(project.read_text, paths)), re.M
    )
    # A file that includes one of the runtime files is complete. The others are for deployment.
    is_complete = any(posixpath.basename(path) in included_names for path in runtime_paths)
    return paths if is_complete else [*runtime_paths, *paths]


def _detect_manager(project: Project) -> PackageManager | None:
    if find_environment_owner(project, Requirements("uv")).has_file("uv.lock"):
        return "uv"
    if project.has_file("poetry.lock") or read_pyproject(project, "tool", "poetry"):
        return "poetry"
    if project.has_file("pdm.lock") or read_pyproject(project, "tool", "pdm", "dev-dependencies"):
        return "pdm"
    if read_pyproject(project, "tool", "uv").keys() & {"sources", "dev-dependencies"}:
        return "uv"
    return "pipenv" if project.has_file("Pipfile") else None


def _list_poetry_development_packages(project: Project) -> list[str]:
    tables = (("dev-dependencies",), *(("group", name, "dependencies") for name in ("dev", "test")))
    return [name for keys in tables for name in read_pyproject(project, "tool", "poetry", *keys)]


def _select_names(names: Sequence[str], includes_development: bool) -> list[str]:
    test_names = list(filter(TEST_NAME_PATTERN.fullmatch, names))
    development_names = list(filter(DEVELOPMENT_NAME_PATTERN.fullmatch, names))
    if includes_development:
        return [*test_names, *development_names, *({"all"} & set(names))]
    return test_names or development_names


def _build_options(name: str, values: Iterable[str]) -> list[str]:
    return [argument for value in values for argument in (name, value)]
