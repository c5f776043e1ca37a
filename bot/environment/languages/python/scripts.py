"""Expands Makefile targets, shell scripts and the scripts in pyproject.toml to their commands."""

import posixpath
import re
from collections.abc import Iterator
from copy import replace

from bot.environment.languages.python.metadata import read_pyproject
from bot.environment.languages.python.wrappers import unwrap_command
from bot.environment.makefile import read_make_targets
from bot.environment.project import Project
from bot.environment.shell import ShellCommand, split_commands

# Bounds the work for scripts that call each other.
MAX_SCRIPT_COUNT = 20
SHEBANG_PATTERN = re.compile(r"#!.*\b(ba)?sh\b")
SCRIPT_TABLES = (("poe", "tasks"), ("taskipy", "tasks"), ("pdm", "scripts"))


def expand_command(project: Project, command: ShellCommand) -> list[ShellCommand]:
    """Return the unwrapped commands that `command` runs."""
    expanded_scripts: set[str] = set()

    def iter_commands(outer: ShellCommand) -> Iterator[ShellCommand]:
        *installations, wrapped = unwrap_command(outer)
        yield from installations
        script = _read_script(replace(project, directory=outer.cwd), wrapped)
        if not script or script in expanded_scripts or len(expanded_scripts) >= MAX_SCRIPT_COUNT:
            yield wrapped
            return
        expanded_scripts.add(script)
        for inner in split_commands(script, outer.cwd, outer.env):
            is_conditional = outer.is_conditional or inner.is_conditional
            yield from iter_commands(replace(inner, is_conditional=is_conditional))

    return list(iter_commands(command))


def _read_script(project: Project, command: ShellCommand) -> str:
    """Return the shell script that `command` runs, or "" if it runs another kind of program."""
    match [argument for argument in command.arguments if not argument.startswith("-")]:
        case ["make", *names]:
            targets = read_make_targets(project)
            return "\n".join(targets.get(name, "") for name in names or list(targets)[:1])
        case ["bash" | "sh", path, *_]:
            return project.read_text(posixpath.normpath(path))
        case [path, *_] if "/" in path:
            text = project.read_text(posixpath.normpath(path))
            return text if path.endswith(".sh") or SHEBANG_PATTERN.match(text) else ""
        # `pdm run test` has been unwrapped to `test`.
        case ["poe" | "task" | "pdm", name] | [name]:
            return _read_pyproject_script(project, name)
    return ""


def _read_pyproject_script(project: Project, name: str) -> str:
    for keys in SCRIPT_TABLES:
        script = read_pyproject(project, "tool", *keys).get(name)
        if isinstance(script, dict):
            script = script.get("cmd") or script.get("shell")
        if isinstance(script, str):
            return script.replace("{args}", "")
    return ""
