"""Finds the executables that a shell script needs and the sandbox lacks."""

import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.cancellation import CancellationToken
from bot.environment.shell import split_commands
from bot.sandbox.command import Sandbox, SandboxCommand, SandboxDirectories

EXECUTABLE_NAME_PATTERN = re.compile(r"\w[\w.+-]*")


def parse_executable_names(script: str) -> list[str]:
    """Return the command names in `script` that use a PATH lookup, by static analysis."""
    # The commands after an assignment to PATH may be found in its new directories.
    commands = split_commands(re.split(r"\bPATH=", script)[0])
    names = (command.arguments[0] for command in commands)
    return list(filter(EXECUTABLE_NAME_PATTERN.fullmatch, names))


def find_missing_executables(sandbox: Sandbox, names: Iterable[str]) -> list[str]:
    """Return the `names` that are not on the PATH inside `sandbox`."""
    probes = (f"command -v {name} >/dev/null || echo {name}" for name in dict.fromkeys(names))
    with TemporaryDirectory(prefix="proofbot-") as directory:
        command = SandboxCommand("\n".join(probes), split_stderr=True)
        result = sandbox.run_command(
            SandboxDirectories(Path(directory)), command, CancellationToken()
        )
    return result.output.split()
