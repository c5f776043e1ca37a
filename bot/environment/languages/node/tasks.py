"""Expands a command into the tree of the scripts and simple commands that it runs."""

import posixpath
import shlex
from collections.abc import Collection, Iterator, Mapping
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from bot.environment.languages.node.manifest import read_scripts
from bot.environment.languages.node.package_manager import MANAGER_NAMES, PackageManager
from bot.environment.languages.node.roles import (
    COVERAGE_PROGRAMS,
    SHELL_UTILITIES,
    Role,
    classify_command,
    classify_name,
    is_unsupported,
    strip_runner_options,
)
from bot.environment.languages.node.script_call import (
    SCRIPT_SEQUENCERS,
    TASK_RUNNERS,
    ScriptCall,
    list_nested_commands,
    parse_script_call,
)
from bot.environment.project import Project
from bot.environment.shell import TOKEN_PATTERN, ShellCommand, split_commands

# Scripts that call each other can expand exponentially.
MAX_SCRIPT_EXPANSIONS = 20_000
MAX_SCRIPT_DEPTH = 12

# The scripts that are being expanded, outermost first, each with its package.
type CallStack = tuple[tuple[Project, str], ...]


@dataclass(frozen=True)
class Task:
    command: ShellCommand
    # None if it only runs `subtasks`.
    role: Role | None = None
    subtasks: tuple[Task, ...] = ()
    # Set if the task is exactly one package script.
    script_name: str = ""
    is_member_script: bool = False

    @cached_property
    def roles(self) -> frozenset[Role]:
        return frozenset(task.role for task in self.iter_tasks() if task.role)

    def iter_tasks(self) -> Iterator[Task]:
        yield self
        for subtask in self.subtasks:
            yield from subtask.iter_tasks()

    def select_tasks(self, roles: Collection[Role]) -> list[Task]:
        """Return the largest subtrees that have only `roles`, in execution order."""
        if self.roles.isdisjoint(roles):
            return []
        # Splitting the script of every member would give an unreadable command.
        is_indivisible = self.is_member_script and Role.UNSUPPORTED not in self.roles
        if is_indivisible or self.roles.issubset(roles):
            return [self]
        return [task for subtask in self.subtasks for task in subtask.select_tasks(roles)]


def list_command_keys(tasks: Collection[Task], role: Role) -> set[tuple[PurePosixPath, str]]:
    """Return the identities of the simple commands with `role`, to compare what `tasks` run."""
    return {
        (task.command.cwd, task.command.text)
        for root in tasks
        for task in root.iter_tasks()
        if task.role == role
    }


class TaskExpander:
    def __init__(self, manager: PackageManager) -> None:
        self._manager = manager
        self._expansion_count = 0

    def expand_command(self, command: ShellCommand, callers: CallStack = ()) -> Task:
        """Return the tree of `command`."""
        command = _unwrap_cross_env(command)
        launcher, arguments = _find_launcher(command)
        call = parse_script_call(launcher, arguments)
        if call and (subtasks := tuple(self._expand_call(call, command, callers))):
            if is_unsupported(command):
                return Task(command, Role.UNSUPPORTED, subtasks)
            is_optional = launcher in TASK_RUNNERS or command.program in COVERAGE_PROGRAMS
            return Task(command, Role.OPTIONAL if is_optional else None, subtasks)
        if nested_commands := list_nested_commands(launcher, arguments):
            tasks = (
                self.expand_command(nested_command, callers)
                for text in nested_commands
                for nested_command in split_commands(text, command.cwd, command.env)
            )
            # A script call can have a glob, so it is replaced by the scripts that it runs.
            subtasks = tuple(script for task in tasks for script in _list_called_scripts(task))
            return Task(command, None, subtasks)
        script_role = next(
            filter(None, (classify_name(name) for _, name in reversed(callers))), None
        )
        role = classify_command(command, script_role)
        words = strip_runner_options(_split_words(command))
        bare_command = _replace_words(command, words) if words else command
        if bare_command != command and classify_command(bare_command, script_role) == Role.TEST:
            wrapper_role = Role.OPTIONAL if role == Role.TEST else role
            return Task(command, wrapper_role, (Task(bare_command, Role.TEST),))
        return Task(command, role)

    def expand_script(
        self,
        package: Project,
        name: str,
        arguments: tuple[str, ...] = (),
        env: Mapping[str, str] = frozendict(),
        callers: CallStack = (),
    ) -> Task:
        """Return the tree of the script `name`, with its `pre` and `post` scripts."""
        [command] = split_commands(self._manager.build_script_command(name), package.directory, env)
        self._expansion_count += 1
        is_too_large = (
            len(callers) > MAX_SCRIPT_DEPTH or self._expansion_count > MAX_SCRIPT_EXPANSIONS
        )
        if is_too_large or (package, name) in callers:
            return Task(command, Role.UNSUPPORTED)
        scripts = read_scripts(package)
        callers = (*callers, (package, name))

        def expand_hook(prefix: str) -> list[Task]:
            if prefix + name not in scripts or self._manager.is_berry:
                return []
            return [self.expand_script(package, prefix + name, (), env, callers)]

        commands = split_commands(f"{scripts[name]} {shlex.join(arguments)}", command.cwd, env)
        body = (self.expand_command(subcommand, callers) for subcommand in commands)
        subtasks = (*expand_hook("pre"), *body, *expand_hook("post"))
        if name == "test" and Role.TEST not in Task(command, None, subtasks).roles:
            subtasks = _assume_test_runner(subtasks)
        if arguments:
            separator = ["--"] if self._manager.name == "npm" else []
            words = [*_split_words(command), *separator, *map(shlex.quote, arguments)]
            return Task(_replace_words(command, words), None, subtasks)
        return Task(command, None, subtasks, name)

    def _expand_call(
        self, call: ScriptCall, command: ShellCommand, callers: CallStack
    ) -> Iterator[Task]:
        root = self._manager.root
        directory = PurePosixPath(posixpath.normpath(command.cwd / call.directory))
        packages = (
            call.select_members(root, self._manager.members)
            if call.is_recursive
            else [replace(root, directory=directory)]
        )
        for package in packages:
            for name in call.select_scripts(list(read_scripts(package))):
                task = self.expand_script(package, name, call.arguments, command.env, callers)
                yield replace(task, is_member_script=call.is_recursive)


def _list_called_scripts(task: Task) -> tuple[Task, ...]:
    return task.subtasks if task.subtasks and "*" in task.command.text else (task,)


def _assume_test_runner(tasks: tuple[Task, ...]) -> tuple[Task, ...]:
    """Return `tasks` with the last unknown program in them classified as a test runner."""
    for index, task in reversed(list(enumerate(tasks))):
        if Role.UNKNOWN in task.roles:
            role = Role.TEST if task.role == Role.UNKNOWN else task.role
            runner = replace(task, role=role, subtasks=_assume_test_runner(task.subtasks))
            return (*tasks[:index], runner, *tasks[index + 1 :])
    return tasks


def _find_launcher(command: ShellCommand) -> tuple[str, tuple[str, ...]]:
    """Return the program that may start scripts, and its arguments, as in `c8 npm test`."""
    words = (command.program, *command.arguments[1:])
    # A task runner comes first because it can follow a package manager: `pnpm exec turbo`.
    launchers = [
        *(word for word in words[:3] if word in (*TASK_RUNNERS, *SCRIPT_SEQUENCERS)),
        *(word for word in words if word in MANAGER_NAMES),
    ]
    index = words.index(launchers[0]) if launchers and words[0] not in SHELL_UTILITIES else 0
    return words[index], words[index + 1 :]


def _unwrap_cross_env(command: ShellCommand) -> ShellCommand:
    """Return `cross-env NAME=VALUE COMMAND` as `NAME=VALUE COMMAND`."""
    if command.program != "cross-env":
        return command
    return _replace_words(command, _split_words(command)[1:])


def _split_words(command: ShellCommand) -> list[str]:
    """Return the arguments of `command` with their quotes."""
    return [token[0] for token in TOKEN_PATTERN.finditer(command.text)]


def _replace_words(command: ShellCommand, words: list[str]) -> ShellCommand:
    return next(iter(split_commands(" ".join(words), command.cwd, command.env)), command)
