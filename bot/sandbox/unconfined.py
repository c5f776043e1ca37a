"""The `--no-sandbox` backend, which runs commands with the user's permissions."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import getproxies_environment

from bot.sandbox.backend import Invocation
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from bot.sandbox.entry_script import BASH_PATH
from bot.sandbox.host_path_backend import HostPathBackend, build_reaper_argv


class UnconfinedBackend(HostPathBackend):
    """Provides no isolation, but still a clean environment, limits and process cleanup."""

    @contextmanager
    def prepare_invocation(
        self, directories: SandboxDirectories, command: SandboxCommand, parent_fd: int
    ) -> Iterator[Invocation]:
        policy = command.network_policy
        proxies = getproxies_environment() if policy.allow_public or policy.hosts else {}
        env = {
            f"{scheme}_proxy": proxies[scheme] for scheme in {"http", "https", "no"} & {*proxies}
        }
        with self.stage_scripts(directories, command, env) as script_directory:
            yield Invocation(
                build_reaper_argv(
                    parent_fd, script_directory, [BASH_PATH, str(script_directory / "entry")]
                )
            )
