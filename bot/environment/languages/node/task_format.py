"""Formats tasks as the shell command of a check."""

import posixpath
import shlex
from collections import defaultdict
from collections.abc import Sequence

from bot.environment.languages.node.manifest import list_dependencies
from bot.environment.languages.node.package_manager import PackageManager
from bot.environment.languages.node.roles import ROLE_BY_PROGRAM
from bot.environment.languages.node.script_call import SCRIPT_SEQUENCERS, TASK_RUNNERS
from bot.environment.languages.node.tasks import Task
from bot.environment.project import Project


def format_tasks(tasks: Sequence[Task], project: Project, manager: PackageManager) -> str:
    """Return a command that runs `tasks` in order, from the directory of `project`."""
    members = {member.directory: member for member in manager.members}
    # The members that run the same script share one recursive command.
    groups: dict[str | int, list[Task]] = defaultdict(list)
    for index, task in enumerate(tasks):
        is_grouped = task.script_name and task.command.cwd in members and project == manager.root
        groups[task.script_name if is_grouped else index].append(task)
    commands = []
    for key, (task, *other_tasks) in groups.items():
        if isinstance(key, str):
            packages = [members[member_task.command.cwd] for member_task in (task, *other_tasks)]
            commands.append(_format_env(task) + manager.build_recursive_command(key, packages))
        else:
            commands.append(_format_task(task, project, manager))
    return " && ".join(dict.fromkeys(commands))


def _format_task(task: Task, project: Project, manager: PackageManager) -> str:
    command = task.command
    text = command.text
    package = Project(project.repository_files, command.cwd)
    dependencies = list_dependencies(package) | list_dependencies(manager.root)
    is_dependency = command.arguments[0] in (
        *dependencies,
        *ROLE_BY_PROGRAM,
        *TASK_RUNNERS,
        *SCRIPT_SEQUENCERS,
    )
    # Only the root's node_modules/.bin is on PATH, and Yarn's Plug'n'Play has none.
    if manager.is_berry and command.arguments[0] == "node":
        text = f"yarn {text}"
    elif is_dependency and (command.cwd.parts or manager.is_berry):
        text = manager.build_exec_command(text)
    text = _format_env(task) + text
    if command.cwd == project.directory:
        return text
    directory = posixpath.relpath(f"/{command.cwd}", f"/{project.directory}")
    return f"(cd {shlex.quote(f'./{directory}')} && {text})"


def _format_env(task: Task) -> str:
    # Double quotes keep the script's own expansions, as in `NODE_OPTIONS="$NODE_OPTIONS -r x"`.
    return "".join(
        f'{name}="{value}" '
        if "$" in value and '"' not in value
        else f"{name}={shlex.quote(value)} "
        for name, value in task.command.env.items()
    )
