"""Converts CI jobs to tasks, and follows their calls of tox, nox and Hatch."""

import re
from collections.abc import Iterator
from copy import replace

from bot.environment.ci.job import Job
from bot.environment.languages.python import hatch, nox, tox
from bot.environment.languages.python.arguments import get_tool_arguments
from bot.environment.languages.python.scripts import expand_command
from bot.environment.languages.python.task import Task, read_task
from bot.environment.project import Project
from bot.environment.shell import ShellCommand

SPECIAL_JOB_PATTERN = re.compile(
    r"e2e|integration|functional|downstream|dist|wheel|nightly|pypy|min|low|old|latest|dev|typ"
    r"|lint|example|smoke|slow|doc|warn|upstream|pre"
)


def list_ci_tasks(project: Project, version: str) -> list[Task]:
    """Return the tasks of the CI jobs, with those of the main test job first."""
    return [
        task
        for job in sorted(project.ci_jobs, key=_rank_job)
        for task in _iter_job_tasks(project, job, version)
    ]


def _rank_job(job: Job) -> tuple[bool, bool]:
    name = f"{job.workflow_path.rpartition('/')[2]} {job.name}".lower()
    return bool(SPECIAL_JOB_PATTERN.search(name)), not re.search(r"test|unit", job.name.lower())


def _iter_job_tasks(project: Project, job: Job, version: str) -> Iterator[Task]:
    # Detection adds the workflow's own variables to every candidate.
    step_variables = {variable for step in job.steps for variable in step.env.items()}
    task = read_task(project, job.workflow_path, job.commands)
    yield replace(task, env=dict(pair for pair in task.env.items() if pair not in step_variables))
    for index, command in enumerate(job.commands):
        for inner in expand_command(project, command):
            for called_task in _list_called_tasks(project, inner, version):
                earlier_task = read_task(project, job.workflow_path, job.commands[:index])
                commands = earlier_task.preparation_commands + called_task.preparation_commands
                yield replace(called_task, preparation_commands=commands)


def _list_called_tasks(project: Project, command: ShellCommand, version: str) -> list[Task]:
    if command.cwd != project.directory:
        return []
    match get_tool_arguments(command):
        case ("tox", *arguments) if {"--version", "--notest", "exec"}.isdisjoint(arguments):
            names = tox.list_selected_names(project, arguments, command.env.get("TOXENV", ""))
            tasks = [
                tox.find_test_task(project, version, names, arguments),
                *tox.list_tasks(project, names),
            ]
        case ("nox", *arguments) if "--version" not in arguments:
            names = nox.list_selected_names(arguments, command.env.get("NOXSESSION", ""))
            tasks = [
                nox.find_test_task(project, version, names),
                *nox.list_tasks(project, names, version),
            ]
        case ("hatch", *arguments):
            tasks = [hatch.read_invocation(project, arguments)]
        case _:
            tasks = []
    return list(filter(None, tasks))
