"""Builds the commands that start a checkout's services, and interprets their failure."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import Path

from bot.sandbox.command import CommandResult, SandboxCommand
from bot.workspace.failure import SetupFailure
from bot.workspace.sandbox_scripts import SCRIPTS_DIRECTORY, build_script

STARTUP_TIMEOUT_SEC = 120
# How long a daemon has to open its port, after the command that started it has exited.
DAEMON_TIMEOUT_SEC = 10


@dataclass(frozen=True)
class Server:
    """A service whose programs are installed. `ServerDefinition` describes the scripts."""

    name: str
    port: int
    server_script: str
    ready_script: str = ""


@dataclass(frozen=True)
class ServiceLauncher:
    """`workdir` is the checkout's path in the sandbox. `data_directory` is outside the checkout."""

    servers: Sequence[Server]
    workdir: str
    data_directory: Path

    def prepare_command(self, command: SandboxCommand) -> SandboxCommand:
        """Return `command` with the functions of start_services.sh, and their directory."""
        functions = build_script(
            SCRIPTS_DIRECTORY / "start_services.sh",
            data_root=str(self.data_directory),
            workdir=self.workdir,
            startup_timeout_sec=str(STARTUP_TIMEOUT_SEC),
            daemon_timeout_sec=str(DAEMON_TIMEOUT_SEC),
            names=[server.name for server in self.servers],
            ports=[str(server.port) for server in self.servers],
            server_scripts=[server.server_script for server in self.servers],
            ready_scripts=[server.ready_script for server in self.servers],
        )
        self.data_directory.mkdir(exist_ok=True)
        return replace(
            command,
            script=functions + command.script,
            writable_paths=(*command.writable_paths, self.data_directory),
            opens_shared_ports=True,
        )

    def build_failure(self, result: CommandResult) -> SetupFailure:
        """Return the failure in the `result` of a command with `split_stderr`.

        Only `fail_service` writes to stdout. The sandbox reports a resource limit on stderr.
        """
        names = [server.name for server in self.servers]
        summary, _, output = result.output.partition("\n")
        if not summary:
            summary, output = f"The services (`{'`, `'.join(names)}`) stopped", result.stderr
        return SetupFailure(f"start {' '.join(names)}", replace(result, output=output), summary)
