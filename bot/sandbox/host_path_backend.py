"""The base of the backends that have no mount namespace, so that commands use host paths."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.sandbox.backend import SandboxBackend
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from bot.sandbox.entry_script import GITCONFIG, build_entry_script, build_sandbox_env
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.toolchains import Toolchains


class HostPathBackend(SandboxBackend):
    is_relocatable = False

    def __init__(self, toolchains: Toolchains, limits: ResourceLimits) -> None:
        super().__init__(limits)
        self.toolchains = toolchains

    def get_workdir(self, directories: SandboxDirectories) -> str:
        return str(directories.work.resolve())

    @contextmanager
    def stage_scripts(
        self,
        directories: SandboxDirectories,
        command: SandboxCommand,
        env: Mapping[str, str],
        preamble: Sequence[str] = (),
    ) -> Iterator[Path]:
        """Yield a private directory with the script `entry`, which runs `command`."""
        # The user's TMPDIR can exceed the maximum length of a Unix socket's path.
        with TemporaryDirectory(prefix="proofbot-", dir="/tmp") as temporary_path:
            script_directory = Path(temporary_path).resolve()
            home, tmp = str(directories.home.resolve()), str(directories.tmp.resolve())
            entry_script = build_entry_script(
                command,
                script_path=str(script_directory / "script"),
                workdir=self.get_workdir(directories),
                env={
                    **build_sandbox_env(
                        self.toolchains, home, tmp, str(script_directory / "gitconfig")
                    ),
                    **env,
                },
                limits=self.limits,
                preamble=preamble,
            )
            (script_directory / "entry").write_bytes(entry_script)
            (script_directory / "script").write_bytes(os.fsencode(command.script))
            (script_directory / "gitconfig").write_bytes(GITCONFIG)
            yield script_directory


def build_reaper_argv(parent_fd: int, script_directory: Path, argv: Sequence[str]) -> list[str]:
    """Return the command line that runs `argv` under `bot.sandbox.reaper`."""
    python_path = os.pathsep.join(map(os.path.abspath, sys.path))
    python_argv = ["/usr/bin/env", f"PYTHONPATH={python_path}", sys.executable, "-P"]
    return [*python_argv, "-m", "bot.sandbox.reaper", str(parent_fd), str(script_directory), *argv]
