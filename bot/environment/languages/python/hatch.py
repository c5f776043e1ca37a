"""Converts the scripts of Hatch's environments to tasks, which run without Hatch."""

import re
import shlex
from collections.abc import Iterator, Sequence
from copy import replace
from itertools import islice
from typing import Any

from bot.environment.languages.python.metadata import list_strings, read_pyproject
from bot.environment.languages.python.requirements import Requirements, parse_pip_arguments
from bot.environment.languages.python.task import Task, read_task
from bot.environment.project import Project
from bot.environment.shell import split_commands

TEST_ENVIRONMENT = "hatch-test"
# The packages of Hatch's built-in test environment that tests can depend on.
TEST_DEPENDENCIES = ("pytest", "pytest-mock", "pytest-rerunfailures", "pytest-xdist")
# Bounds the work for scripts that call each other.
MAX_LINE_COUNT = 100
ARGUMENTS_PATTERN = re.compile(r"\{args(?::([^{}]*))?\}")


def find_test_task(project: Project) -> Task | None:
    environments = _read_environments(project)
    invocations = [
        *([("test",)] if TEST_ENVIRONMENT in environments else []),
        *(
            ("run", f"{name}:{script}")
            for name in ("test", "tests", "default")
            for script in ("test", "tests", "run", "cov")
            if name in environments
        ),
    ]
    tasks = (read_invocation(project, arguments) for arguments in invocations)
    return next((task for task in tasks if task and task.test_commands), None)


def read_invocation(project: Project, arguments: Sequence[str]) -> Task | None:
    """Return the task that `hatch` performs with `arguments`."""
    match arguments:
        case ("test", *_):
            settings = {"dependencies": list(TEST_DEPENDENCIES)}
            settings |= _read_settings(project, TEST_ENVIRONMENT, inherits=False)
            paths = list_strings(settings.get("default-args"))
            script = shlex.join(["pytest", *paths])
        case ("run", *selectors) if words := [word for word in selectors if word[:1] not in "+-"]:
            name, _, script_name = words[0].rpartition(":")
            # The environment "test.py3.13" is a member of the matrix "test".
            settings = _read_settings(project, name.partition(".")[0] or "default")
            script_arguments = selectors[selectors.index(words[0]) + 1 :]
            lines = _iter_script_lines(settings, script_name, script_arguments)
            script = "\n".join(islice(lines, MAX_LINE_COUNT))
        case _:
            return None
    env = {name: str(value) for name, value in _get_table(settings, "env-vars").items()}
    origin = "hatch.toml" if project.has_file("hatch.toml") else "pyproject.toml"
    task = read_task(
        project, project.get_path(origin), split_commands(script, project.directory, env)
    )
    return replace(task, requirements=_read_requirements(project, settings) | task.requirements)


def _read_environments(project: Project) -> dict[str, Any]:
    return read_pyproject(project, "tool", "hatch", "envs") | project.read_toml(
        "hatch.toml", "envs"
    )


def _get_table(table: dict[str, Any], key: str) -> dict[str, Any]:
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def _read_settings(project: Project, name: str, inherits: bool = True) -> dict[str, Any]:
    environments = _read_environments(project)
    settings = _get_table(environments, name)
    if not inherits or settings.get("detached"):
        return settings
    template = _get_table(environments, str(settings.get("template", "default")))
    scripts = _get_table(template, "scripts") | _get_table(settings, "scripts")
    return template | settings | {"scripts": scripts}


def _iter_script_lines(
    settings: dict[str, Any], name: str, arguments: Sequence[str]
) -> Iterator[str]:
    """Yield the commands of the script `name`, whose lines can start with other scripts' names."""
    scripts = _get_table(settings, "scripts")
    if name not in scripts:
        yield shlex.join([name, *arguments])
        return
    # Without the script itself, since `mypy = "mypy src"` refers to the program.
    other_settings = {"scripts": {key: value for key, value in scripts.items() if key != name}}
    for line in list_strings(scripts[name]):
        line = ARGUMENTS_PATTERN.sub(lambda match: shlex.join(arguments) or match[1] or "", line)
        first_word, _, rest = line.lstrip("- ").partition(" ")
        if first_word in other_settings["scripts"]:
            yield from _iter_script_lines(other_settings, first_word, rest.split())
        else:
            yield f"{first_word} {rest}"


def _read_requirements(project: Project, settings: dict[str, Any]) -> Requirements:
    arguments = [
        *list_strings(settings.get("dependencies")),
        *list_strings(settings.get("extra-dependencies")),
        *(f"--extra={name}" for name in list_strings(settings.get("features"))),
        *(f"--group={name}" for name in list_strings(settings.get("dependency-groups"))),
    ]
    skips_project = settings.get("detached") or settings.get("skip-install")
    return parse_pip_arguments(project, arguments) | Requirements(
        includes_project=not skips_project
    )
