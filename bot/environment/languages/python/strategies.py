"""Orders the ways to test a project: its own task first, then fallbacks that differ from it."""

from collections.abc import Iterator, Sequence
from copy import replace
from typing import NamedTuple

from bot.environment.languages.python import conventions, dependencies, hatch, nox, tox
from bot.environment.languages.python.ci import list_ci_tasks
from bot.environment.languages.python.metadata import is_package
from bot.environment.languages.python.requirements import Requirements
from bot.environment.languages.python.task import Task, read_task
from bot.environment.project import Project
from bot.environment.shell import split_commands

CONVENTIONS_ORIGIN = "Python's conventions"


class Strategy(NamedTuple):
    task: Task
    python_version: str


def list_strategies(project: Project, versions: Sequence[str]) -> list[Strategy]:
    """Return the strategies for `versions`: the preferred one, and optionally an older one."""
    version, older_version = versions[0], versions[-1]
    command, *other_commands = conventions.list_test_commands(project)
    conventional_task = _build_conventional_task(project, command)
    development_task = _build_development_task(project, conventional_task)
    own_task = _find_own_task(project, version) or conventional_task
    older_task = _find_own_task(project, older_version) or own_task
    return [
        Strategy(own_task, version),
        Strategy(replace(older_task, entry_point=None), older_version),
        Strategy(conventional_task, version),
        Strategy(development_task, version),
        *(Strategy(_build_conventional_task(project, text), version) for text in other_commands),
        Strategy(development_task, older_version),
    ]


def _find_own_task(project: Project, version: str) -> Task | None:
    tasks = filter(None, _iter_own_tasks(project, version))
    task = next((task for task in tasks if task.test_commands), None)
    return task and _complete_requirements(project, task)


def _iter_own_tasks(project: Project, version: str) -> Iterator[Task | None]:
    yield from list_ci_tasks(project, version)
    yield tox.find_test_task(project, version)
    yield nox.find_test_task(project, version)
    yield hatch.find_test_task(project)
    for script in ("make test", "make tests"):
        commands = split_commands(script, project.directory)
        task = read_task(project, project.get_path("Makefile"), commands)
        # A target usually expects that the developer has installed the dependencies.
        yield replace(task, requirements=task.requirements | Requirements(is_incomplete=True))


def _build_conventional_task(project: Project, command: str) -> Task:
    task = Task(CONVENTIONS_ORIGIN, Requirements(), test_commands=(command,))
    return _complete_requirements(project, task)


def _build_development_task(project: Project, task: Task) -> Task:
    """Return `task` with what a developer would add: more dependencies, and `.env`."""
    requirements = dependencies.detect_requirements(project, includes_development=True)
    return replace(
        task,
        requirements=requirements | _detect_runner_requirements(project, task, requirements),
        preparation_commands=tuple(conventions.iter_preparation_commands(project)),
    )


def _complete_requirements(project: Project, task: Task) -> Task:
    """Add the conventional requirements if `task` does not say what it needs."""
    requirements = task.requirements
    # Conda, or an action, may have installed the rest.
    lacks_runner = _runs_pytest(task) and not requirements.may_include("pytest")
    if requirements.is_incomplete or lacks_runner or not requirements:
        requirements |= dependencies.detect_requirements(project)
        requirements |= _detect_runner_requirements(project, task, requirements)
    if project.has_directory("src") and is_package(project):
        requirements |= Requirements(includes_project=True)
    return replace(task, requirements=requirements)


def _detect_runner_requirements(
    project: Project, task: Task, requirements: Requirements
) -> Requirements:
    if not _runs_pytest(task):
        return Requirements()
    return dependencies.detect_pytest_requirements(project, requirements)


def _runs_pytest(task: Task) -> bool:
    return any("pytest" in command for command in task.test_commands)
