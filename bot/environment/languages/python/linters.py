"""Lists the linters that a project's CI runs."""

import re
import shlex
from collections.abc import Iterator, Sequence

from bot.environment.candidate import Linter
from bot.environment.languages.python.arguments import get_tool_arguments
from bot.environment.languages.python.installers import (
    build_install_commands,
    build_isolated_commands,
    subtract_requirements,
)
from bot.environment.languages.python.requirements import Requirements
from bot.environment.languages.python.task import Task
from bot.environment.project import Project
from bot.environment.shell import ShellCommand

PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
PRE_COMMIT_PROGRAMS = ("pre-commit", "pre_commit", "prek")
PRE_COMMIT_ACTIONS = ("pre-commit/action", "j178/prek-action", "tox-dev/action-pre-commit-uv")
PRE_COMMIT_LINTER = Linter(
    "pre-commit",
    "pre-commit run --all-files",
    setup=(
        "uv tool install pre-commit",
        # In the checkout it would read `.git`, and setup would then depend on every commit.
        "git init -q ~/hooks && cd ~/hooks"
        f' && pre-commit install-hooks -c "$OLDPWD/{PRE_COMMIT_CONFIG}"',
    ),
)


def list_linters(
    project: Project, ci_tasks: Sequence[Task], installed: Requirements, version: str
) -> tuple[Linter, ...]:
    """Return the first command of each linter, with the setup that it needs beyond `installed`."""
    linters: dict[str, Linter] = {}
    for task in ci_tasks:
        for linter in _iter_task_linters(project, task, installed, version):
            linters.setdefault(linter.name, linter)
    actions = {step.action for job in project.ci_jobs for step in job.steps}
    runs_hooks = linters.keys() & PRE_COMMIT_PROGRAMS or actions.intersection(PRE_COMMIT_ACTIONS)
    has_hooks = runs_hooks and not project.directory.parts and project.has_file(PRE_COMMIT_CONFIG)
    return (
        *(linter for name, linter in linters.items() if name not in PRE_COMMIT_PROGRAMS),
        *([PRE_COMMIT_LINTER] if has_hooks else []),
    )


def _iter_task_linters(
    project: Project, task: Task, installed: Requirements, version: str
) -> Iterator[Linter]:
    if not task.lint_commands:
        return
    missing = subtract_requirements(task.requirements, installed)
    if missing and not task.requirements.manager:
        # Without a common lock file, these packages could change or break those of the tests.
        environment_name = project.get_path(_get_linter_name(task.lint_commands[0]))
        directory = f"~/linters/{shlex.quote(environment_name)}"
        setup = build_isolated_commands(project, task.requirements, version, directory)
        prefix = f"{directory}/bin/"
    else:
        setup, prefix = build_install_commands(project, missing, version, keeps_packages=True), ""
    for command in task.lint_commands:
        text = prefix + command.text + _get_exclusion_option(project, command)
        yield Linter(_get_linter_name(command), text, tuple(setup))


def _get_linter_name(command: ShellCommand) -> str:
    program, *arguments = get_tool_arguments(command)
    return f"{program}-format" if arguments[:1] == ["format"] else program


def _get_exclusion_option(project: Project, command: ShellCommand) -> str:
    """Flake8 would also report the packages in `.venv`, which CI does not have in the checkout."""
    program, *arguments = get_tool_arguments(command)
    checks_root = "." in arguments or all(argument.startswith("-") for argument in arguments)
    config_text = "".join(map(project.read_text, (".flake8", "setup.cfg", "tox.ini")))
    # The option would replace the project's own setting.
    has_setting = re.search(r"extend.exclude", command.text + config_text)
    is_needed = program == "flake8" and checks_root and not has_setting
    return " --extend-exclude=.venv" if is_needed else ""
