"""Sorts the commands of a CI job, a tox environment or a script by their purpose."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bot.environment.languages.python.arguments import UNRESOLVED_PATTERN, get_tool_arguments
from bot.environment.languages.python.layout import is_own_directory
from bot.environment.languages.python.requirements import Requirements, parse_installation
from bot.environment.languages.python.runners import (
    enforces_coverage,
    is_test_command,
    simplify_test_command,
)
from bot.environment.languages.python.scripts import expand_command
from bot.environment.languages.python.wrappers import unwrap_command
from bot.environment.project import Project
from bot.environment.rewriting import is_rewriting_command
from bot.environment.shell import ShellCommand

# Pyright is absent because it downloads Node.js when it first runs.
LINTER_PATTERN = re.compile(
    r"(ruff|flake8|mypy|black|isort|pylint|pycodestyle|pyflakes|pydocstyle|codespell|ty check"
    r"|pyrefly check|(pre[-_]commit|prek) run)( .*)?"
)
PREPARATION_PATTERN = re.compile(
    r"(mkdir|cp|touch|ln|make|pybabel compile|\S*setup\.py (build_ext|compile_catalog)"
    r"|(\S*manage\.py|django|django-admin) (compilemessages|collectstatic)"
    r"|(?!\S*(manage|setup)\.py)((ba)?sh )?(?P<script>\S+\.(py|sh)|\S+/\S+))( .*)?"
)
# Steps that verify or publish, or that need more than the checkout.
UNRELATED_STEP_PATTERN = re.compile(
    r"(?<![a-z])(check|lint|verify|validate|format|clean|docs?|coverage|codecov|twine|mkdocs"
    r"|sphinx|docker|apt|brew|psql|mysql|playwright|dist|wait|start|publish|release|tox|nox"
    r"|hatch)(?![a-z])|^build$| [~/]"
)
IGNORED_VARIABLE_PATTERN = re.compile(
    r"(COV|TOX|NOX|UV_|PIP_|POETRY_|VIRTUAL).*|PATH|HOME|PREFIX"
    r"|PYTHON(|DONTWRITEBYTECODE|WARNINGS|DEVMODE|UNBUFFERED)"
)


@dataclass(frozen=True)
class EntryPoint:
    """How the project itself starts a task. With `setup`, it installs its own requirements."""

    command: str
    setup: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    """Commands that run in the project's directory, with `requirements` in `.venv`."""

    origin: str
    requirements: Requirements
    preparation_commands: tuple[str, ...] = ()
    test_commands: tuple[str, ...] = ()
    lint_commands: tuple[ShellCommand, ...] = ()
    env: Mapping[str, str] = frozendict()
    entry_point: EntryPoint | None = None

    @property
    def check_command(self) -> str:
        return self.entry_point.command if self.entry_point else " && ".join(self.test_commands)

    @property
    def runner_setup(self) -> tuple[str, ...]:
        return self.entry_point.setup if self.entry_point else ()


def read_task(project: Project, origin: str, commands: Iterable[ShellCommand]) -> Task:
    """Return the task that `commands` perform. Commands for other directories are ignored."""
    requirements = Requirements()
    preparation_commands = []
    tests: list[ShellCommand] = []
    lint_commands: list[ShellCommand] = []
    entry_commands = []
    for command in commands:
        expansion = expand_command(project, command)
        local_commands = [inner for inner in expansion if inner.cwd == project.directory]
        for inner in local_commands:
            if (installation := parse_installation(project, inner)) is not None:
                requirements |= installation
        lint_commands += filter(_is_lint_command, local_commands)
        new_tests = [
            inner
            for inner in expansion
            if is_test_command(inner) and is_own_directory(project, inner.cwd)
        ]
        if not tests:
            preparation_commands += _list_preparation_commands(project, command, expansion)
        if new_tests:
            entry_commands.append(unwrap_command(command)[-1])
        tests += new_tests
    # Tests in the branches of a condition are alternatives.
    tests = [test for test in tests if not test.is_conditional] or tests[:1]
    return Task(
        origin,
        requirements,
        tuple(preparation_commands),
        _format_test_commands(project, tests),
        tuple(lint_commands),
        _filter_variables(tests[0].env) if tests else {},
        _find_entry_point(project, entry_commands),
    )


def runs_only_tests(project: Project, commands: Iterable[ShellCommand]) -> bool:
    """Return whether `commands` can run offline, and fail only if a test fails."""
    expansion = (inner for command in commands for inner in expand_command(project, command))
    return all(
        not enforces_coverage(project, command.arguments)
        if is_test_command(command)
        else command.program in ("set", "echo", "mkdir", "cp", "touch")
        for command in expansion
    )


def _find_entry_point(project: Project, commands: Sequence[ShellCommand]) -> EntryPoint | None:
    """Return the script or Makefile target among `commands`, if it can be a check as it is."""
    match commands:
        case [command] if (
            not is_test_command(command)
            and (command.program in ("make", "bash", "sh") or "/" in command.arguments[0])
            and command.cwd == project.directory
            and not UNRESOLVED_PATTERN.search(command.text)
            and runs_only_tests(project, commands)
        ):
            return EntryPoint(command.text)
    return None


def _format_test_commands(project: Project, tests: Iterable[ShellCommand]) -> tuple[str, ...]:
    commands = []
    for test in tests:
        text = simplify_test_command(project, test).text
        directory = shlex.quote(f"./{test.cwd.relative_to(project.directory)}")
        commands.append(text if test.cwd == project.directory else f"(cd {directory} && {text})")
    return tuple(dict.fromkeys(commands))


def _is_lint_command(command: ShellCommand) -> bool:
    arguments = get_tool_arguments(command)
    return bool(
        LINTER_PATTERN.fullmatch(" ".join(arguments))
        and {"--version", "--exit-zero"}.isdisjoint(arguments)
        and not UNRESOLVED_PATTERN.search(command.text)
        and not is_rewriting_command(command.text)
    )


def _list_preparation_commands(
    project: Project, command: ShellCommand, expansion: Sequence[ShellCommand]
) -> list[str]:
    """Return `command` if it generates files, or such commands in a script that also does more."""
    is_mixed = any(
        is_test_command(inner) or parse_installation(project, inner) is not None
        for inner in expansion[_count_wrappers(command) :]
    )
    if is_mixed:
        return [inner.text for inner in expansion if _is_preparation(project, inner)]
    wrapped = unwrap_command(command)[-1]
    is_related = not any(
        _is_lint_command(inner) or UNRELATED_STEP_PATTERN.search(get_tool_arguments(inner)[0])
        for inner in expansion
    )
    return [wrapped.text] if is_related and _is_preparation(project, wrapped) else []


def _count_wrappers(command: ShellCommand) -> int:
    return len(unwrap_command(command)) - 1


def _is_preparation(project: Project, command: ShellCommand) -> bool:
    match = PREPARATION_PATTERN.fullmatch(" ".join(get_tool_arguments(command)))
    return bool(
        match
        and (not match["script"] or project.has_file(posixpath.normpath(match["script"])))
        and command.cwd == project.directory
        and not command.is_conditional
        and not is_test_command(command)
        and not UNRESOLVED_PATTERN.search(command.text)
        and not UNRELATED_STEP_PATTERN.search(command.text)
    )


def _filter_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if not IGNORED_VARIABLE_PATTERN.fullmatch(name) and not UNRESOLVED_PATTERN.search(value)
    }
