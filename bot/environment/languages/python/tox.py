"""Converts tox's environments to tasks."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from copy import copy, replace

from bot.environment.languages.python.arguments import iter_options
from bot.environment.languages.python.metadata import is_package, read_ini
from bot.environment.languages.python.requirements import (
    Requirements,
    parse_manager_arguments,
    parse_pip_arguments,
)
from bot.environment.languages.python.task import EntryPoint, Task, read_task, runs_only_tests
from bot.environment.languages.python.tox_config import ToxConfig, expand_names, read_tox_config
from bot.environment.project import Project
from bot.environment.shell import ShellCommand, split_commands

INTERPRETER_FACTOR_PATTERN = re.compile(r"(py|pypy|graalpy)?(3\.?\d+|2\.?7)t?|pypy3?")
SPECIAL_FACTOR_PATTERN = re.compile(
    r"main|master|dev|latest|nightly|pre|min|low|old|mypy|typ|lint|doc|bench|integration|e2e"
    r"|warn|mysql|postgres|oracle|win|mac"
)
TEST_SELECTION_PATTERN = re.compile(r"pytest .*(?<= )-[mk] ")


def find_test_task(
    project: Project, version: str, ci_names: Sequence[str] = (), ci_arguments: Sequence[str] = ()
) -> Task | None:
    """Return the environment that best represents the project's tests on Python `version`."""
    config = read_tox_config(project)
    if not config:
        return None
    names = [
        name
        for name in dict.fromkeys([*config.default_names, *ci_names])
        if _get_interpreter(name) in ("", version.replace(".", ""))
    ]
    names.sort(key=lambda name: _rank_environment(config, name), reverse=True)
    # `py` is the base environment on the current interpreter, and needs no declaration.
    names.insert(sum(_rank_environment(config, name)[0] for name in names), "py")
    posargs = ci_arguments[ci_arguments.index("--") + 1 :] if "--" in ci_arguments else ()
    tasks = (_read_test_environment(project, config, name, posargs) for name in names)
    return next((task for task in tasks if task.test_commands), None)


def list_selected_names(project: Project, arguments: Sequence[str], toxenv: str) -> list[str]:
    """Return the environments that tox runs with `arguments` and the variable TOXENV."""
    options = list(iter_options(arguments, ("-e", "-f")))
    if names := expand_names(",".join(value for name, value in options if name == "-e") or toxenv):
        return names
    config = read_tox_config(project)
    factors = {value for name, value in options if name == "-f"}
    # The plugin tox-gh-actions runs only the environments that its section lists.
    mapping = read_ini(project, "tox.ini").get("gh-actions", {}).get("python", "")
    factors = factors or set(re.findall(r"[\w.]+", mapping))
    names = config.default_names if config else []
    return [name for name in names if not factors or factors.intersection(name.split("-"))]


def list_tasks(project: Project, names: Sequence[str]) -> list[Task]:
    """Return the environments among `names` that are not specific to an interpreter."""
    config = read_tox_config(project)
    return [
        _read_environment(project, config, name)
        for name in names
        if config and not _get_interpreter(name)
    ]


def _get_interpreter(name: str) -> str:
    """Return "313" for the environment "py3.13-django", and "" if it names no interpreter."""
    factor = next(filter(INTERPRETER_FACTOR_PATTERN.fullmatch, name.split("-")), "")
    return re.sub(r"^py(?=\d)|\.", "", factor)


def _rank_environment(config: ToxConfig, name: str) -> tuple[bool, bool, bool, list[int], int]:
    """Prefer released dependencies, then the newest, then the most: tests skip without them."""
    is_special = any(map(SPECIAL_FACTOR_PATTERN.search, name.split("-"))) or any(
        "://" in line for line in config.read_lines(name, "deps")
    )
    digits = [int(digit) for digit in re.findall(r"\d", name)]
    dependency_count = len(config.read_lines(name, "deps") + config.read_lines(name, "extras"))
    return not is_special, bool(_get_interpreter(name)), "cov" not in name, digits, dependency_count


def _read_test_environment(
    project: Project, config: ToxConfig, name: str, ci_posargs: Sequence[str]
) -> Task:
    """Use `ci_posargs` if the default selects a subset, as `{posargs:-m "not slow"}` does."""
    task = _read_environment(project, config, name)
    if not (ci_posargs and any(map(TEST_SELECTION_PATTERN.search, task.test_commands))):
        return task
    config = copy(config)
    config.posargs = shlex.join(ci_posargs)
    return replace(_read_environment(project, config, name), entry_point=None)


def _read_environment(project: Project, config: ToxConfig, name: str) -> Task:
    def read_value(key: str) -> str:
        return " ".join(config.read_lines(name, key)).lower()

    assignments = (line.partition("=") for line in config.read_lines(name, "setenv"))
    env = {
        key.strip(): value.strip() for key, _, value in assignments if key.strip().isidentifier()
    }
    directory = " ".join(config.read_lines(name, "changedir"))
    commands = [
        command
        for key in ("commandspre", "commands", "commandspost")
        for line in config.read_lines(name, key)
        for command in _parse_command(project, line, directory, env)
    ]
    task = read_task(project, project.get_path(config.file_name), commands)
    is_locked = "lock" in read_value("runner")
    task = replace(
        task, requirements=_read_requirements(project, config, name, is_locked) | task.requirements
    )
    # tox-uv's lock runner ignores --develop, and `recreate` would install again in a check.
    is_reusable = not is_locked and read_value("recreate") != "true"
    uses_tool_python = read_value("basepython") in ("", "python", "python3")
    if is_reusable and uses_tool_python and runs_only_tests(project, commands):
        return replace(task, entry_point=_build_entry_point(name))
    return replace(task, entry_point=None)


def _parse_command(
    project: Project, line: str, directory: str, env: dict[str, str]
) -> list[ShellCommand]:
    subdirectory = posixpath.normpath(directory)
    cwd = project.directory / (subdirectory if project.has_directory(subdirectory) else "")
    # A leading hyphen makes tox ignore the exit code.
    return split_commands(line.lstrip("- "), cwd, env)


def _read_requirements(
    project: Project, config: ToxConfig, name: str, is_locked: bool
) -> Requirements:
    def build_options(option: str, key: str) -> list[str]:
        values = re.findall(r"[\w.-]+", " ".join(config.read_lines(name, key)))
        return [f"{option}={value}" for value in values]

    options = [*build_options("--extra", "extras"), *build_options("--group", "dependencygroups")]
    if is_locked:
        return parse_manager_arguments("uv", options)
    lines = [re.sub(r"^(--\S+) +", r"\1=", line) for line in config.read_lines(name, "deps")]
    skips_project = any(
        value.lower() in ("true", "skip")
        for key in ("skipinstall", "package")
        for value in config.read_lines(name, key)
    )
    includes_project = is_package(project) and not skips_project
    return parse_pip_arguments(project, [*lines, *options]) | Requirements(
        includes_project=includes_project
    )


def _build_entry_point(name: str) -> EntryPoint:
    command = f"tox run -e {shlex.quote(name)} --develop"
    return EntryPoint(
        f"{command} --skip-pkg-install",
        setup=(
            "uv tool install tox --with tox-uv",
            f"{command} --notest",
            # `-f` replaces the file `.venv`, in which recent versions of tox name the environment.
            shlex.join(("ln", "-sfn", f".tox/{name}", ".venv")),
        ),
    )
