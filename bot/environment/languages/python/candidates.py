"""Converts a project's strategies to candidates."""

import re
import shlex
from collections.abc import Sequence

from bot.environment.candidate import Candidate
from bot.environment.languages.python.ci import list_ci_tasks
from bot.environment.languages.python.installers import (
    build_environment_commands,
    find_environment_owner,
)
from bot.environment.languages.python.interpreter import DEFAULT_VERSIONS, select_python_versions
from bot.environment.languages.python.linters import list_linters
from bot.environment.languages.python.native_libraries import list_driver_tools
from bot.environment.languages.python.strategies import list_strategies
from bot.environment.languages.python.task import Task
from bot.environment.project import Project

FILE_COMMAND_PATTERN = re.compile(r"(mkdir|cp|touch|ln) ")


def list_candidates(project: Project) -> list[Candidate]:
    declared_versions = select_python_versions(project)
    versions = declared_versions or DEFAULT_VERSIONS
    ci_tasks = list_ci_tasks(project, versions[0])
    return [
        _build_candidate(project, task, version, ci_tasks)
        if task.requirements or task.runner_setup
        else _build_standard_library_candidate(project, task, version if declared_versions else "")
        for task, version in list_strategies(project, versions)
    ]


def _build_candidate(
    project: Project, task: Task, version: str, ci_tasks: Sequence[Task]
) -> Candidate:
    environment_commands = list(
        map(project.build_setup_command, task.runner_setup)
    ) or build_environment_commands(project, task.requirements, version)
    owner = find_environment_owner(project, task.requirements)
    activation = f"source {shlex.quote(owner.get_path('.venv/bin/activate'))} && "
    preparation_commands = (
        ("" if FILE_COMMAND_PATTERN.match(command) else activation)
        + project.build_setup_command(command)
        for command in task.preparation_commands
    )
    return Candidate(
        task.origin,
        task.check_command,
        (*environment_commands, *preparation_commands),
        linters=list_linters(project, ci_tasks, task.requirements, version),
        tools=(f"python={version}", "uv", *list_driver_tools(project)),
        env={} if task.entry_point else task.env,
    )


def _build_standard_library_candidate(project: Project, task: Task, version: str) -> Candidate:
    """Return a candidate without `.venv`. An empty `version` selects the host's Python."""
    return Candidate(
        task.origin,
        _use_python3(task.check_command),
        tuple(map(project.build_setup_command, map(_use_python3, task.preparation_commands))),
        tools=(f"python={version}",) if version else (),
        env=task.env,
    )


def _use_python3(command: str) -> str:
    """Outside a virtual environment, many hosts have `python3` but no `python`."""
    return re.sub(r"(^|&& )python ", r"\1python3 ", command)
