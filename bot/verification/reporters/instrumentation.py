"""Wraps a check's command, so that each test runner that it starts writes a report.

scripts/library.sh defines the protocol between the reporters and this package.
"""

from copy import replace
from functools import cache
from pathlib import Path
from shlex import quote

from bot.sandbox.command import SandboxCommand
from bot.workspace.sandbox_scripts import build_script

SCRIPTS_DIRECTORY = Path(__file__).with_name("scripts")


def instrument_command(command: SandboxCommand, workdir: str, reports_name: str) -> SandboxCommand:
    """Return `command` with reporters that write to the directory `reports_name` in its HOME."""
    files = _read_reporter_files()
    installer = build_script(
        SCRIPTS_DIRECTORY / "install.sh",
        root=workdir,
        reports_name=reports_name,
        file_names=list(files),
        file_contents=list(files.values()),
    )
    # On one line, errors keep the check's own line numbers.
    quoted_script = quote(command.script).replace("\n", "'$'\\n''")
    # The subshell lets finish.sh run after an `exit` or an `exec`.
    script = (
        'eval "$(/bin/bash 2> /dev/null)"; '
        f"(eval {quoted_script}); "
        'set -- $?; /bin/bash "$HOME/.proofbot-reporters/finish.sh"; exit $1'
    )
    return replace(command, script=script, stdin=installer.encode())


@cache
def _read_reporter_files() -> frozendict[str, str]:
    paths = sorted(SCRIPTS_DIRECTORY.rglob("*.*"))
    return frozendict(
        (str(path.relative_to(SCRIPTS_DIRECTORY)), path.read_text())
        for path in paths
        if path.suffix != ".pyc" and path.name != "install.sh"
    )
