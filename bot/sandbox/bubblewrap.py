"""The Linux backend, which starts one bubblewrap process for each command."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from bot.sandbox.backend import Invocation, SandboxBackend
from bot.sandbox.command import NetworkPolicy, SandboxCommand, SandboxDirectories, SharedNetwork
from bot.sandbox.entry_script import (
    BASH_PATH,
    GITCONFIG,
    SANDBOX_USER,
    build_entry_script,
    build_sandbox_env,
)
from bot.sandbox.limits import ResourceLimits
from bot.sandbox.mounts import SANDBOX_HOME, SANDBOX_TMP, SANDBOX_WORKDIR, MountLayout
from bot.sandbox.toolchains import CERTIFICATE_VARIABLES, Toolchains
lazy from bot.sandbox.network_namespace import open_network_namespace
lazy from bot.sandbox.port_forwarding import open_port_forwarding

_ENTRY_SCRIPT_PATH = "/run/proofbot/entry"
_COMMAND_SCRIPT_PATH = "/run/proofbot/script"

_ISOLATION_ARGUMENTS = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    # With the entry script as process 1, bubblewrap exits only after every process in it.
    *("--die-with-parent", "--new-session", "--as-pid-1"),
    # As root, tar and npm would try to change file owners, and PostgreSQL would not start.
    *("--uid", "1000", "--gid", "1000", "--hostname", SANDBOX_USER),
    # Read-only, because the host's root user can write sysctls without any capability.
    *("--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"),
    *("--dev", "/dev", "--symlink", "../tmp", "/var/tmp"),
)
_ETC_FILES = frozendict(
    {
        "/etc/passwd": (
            f"root:x:0:0::/root:{BASH_PATH}\n"
            f"{SANDBOX_USER}:x:1000:1000::{SANDBOX_HOME}:{BASH_PATH}\n"
        ).encode(),
        "/etc/group": f"root:x:0:\n{SANDBOX_USER}:x:1000:\n".encode(),
        "/etc/hosts": f"127.0.0.1 localhost {SANDBOX_USER}\n::1 localhost\n".encode(),
        "/etc/gitconfig": GITCONFIG,
    }
)


class BubblewrapBackend(SandboxBackend):
    is_relocatable = True
    can_share_network = True

    def __init__(self, executable: str, toolchains: Toolchains, limits: ResourceLimits) -> None:
        super().__init__(limits)
        self._env = build_sandbox_env(
            toolchains, str(SANDBOX_HOME), str(SANDBOX_TMP), "/etc/gitconfig"
        )
        self._executable = executable
        self._mount_layout = MountLayout(toolchains)
        self._base_argv = [executable, *_ISOLATION_ARGUMENTS]
        self._base_argv += ["--size", str(limits.memory_bytes // 4), "--tmpfs", "/dev/shm"]
        # asdf and mise look for their default versions in the working tree's parents.
        versions_file = Path(os.environ.get("HOME", "/"), ".tool-versions")
        if os.access(versions_file, os.R_OK):
            self._base_argv += ["--ro-bind", str(versions_file), "/.tool-versions"]

    def get_workdir(self, directories: SandboxDirectories) -> str:
        return str(SANDBOX_WORKDIR)

    def open_shared_network(self, policy: NetworkPolicy) -> AbstractContextManager[SharedNetwork]:
        return open_network_namespace(self._executable, policy)

    @contextmanager
    def prepare_invocation(
        self, directories: SandboxDirectories, command: SandboxCommand, parent_fd: int
    ) -> Iterator[Invocation]:
        preamble = [
            # --die-with-parent has no effect if the parent exits while bubblewrap is starting.
            f"trap 'exit 137' USR1; {{ read -u {parent_fd}; kill -USR1 $$; }} &>/dev/null &",
            f"echo >&{parent_fd}; exec {parent_fd}>&-",
            # Limits forks between two polls of the ResourceMonitor. Threads count too.
            f"ulimit -u {8 * self.limits.process_count} 2>/dev/null",
        ]
        with ExitStack() as stack:
            network_denials: Sequence[str] = ()
            env, fds = self._env, []
            policy, argv = command.network_policy, [*self._base_argv]
            has_network = policy.allow_public or policy.hosts or policy.ports
            if not has_network:
                # REQUESTS_CA_BUNDLE, for one, would override the authority that a test passes.
                env = {name: env[name] for name in env if name not in CERTIFICATE_VARIABLES}
            if network := command.shared_network:
                argv = [*network.join_argv, *argv, "--share-net"]
                env, network_denials = {**env, **network.env}, network.denials
                network.denials.clear()
            elif has_network:
                forwarding = stack.enter_context(open_port_forwarding(policy))
                preamble.insert(0, forwarding.setup_script)
                env = {**env, **forwarding.env}
                fds.append(forwarding.socket_fd)
                network_denials = forwarding.network_denials
            entry_script = build_entry_script(
                command,
                script_path=_COMMAND_SCRIPT_PATH,
                workdir=str(SANDBOX_WORKDIR),
                env=env,
                limits=self.limits,
                preamble=preamble,
            )
            argv += self._mount_layout.prepare_mount_arguments(directories, command)
            files = {
                **self._mount_layout.copied_files,
                **_ETC_FILES,
                _ENTRY_SCRIPT_PATH: entry_script,
                _COMMAND_SCRIPT_PATH: os.fsencode(command.script),
            }
            for sandbox_path, content in files.items():
                fds.append(_create_anonymous_file(content, stack))
                argv += ["--file", str(fds[-1]), sandbox_path]
            argv += ["--remount-ro", "/dev", "--remount-ro", "/", BASH_PATH, _ENTRY_SCRIPT_PATH]
            yield Invocation(argv, fds, network_denials)


def _create_anonymous_file(content: bytes, stack: ExitStack) -> int:
    """Return the descriptor of an unlinked file with mode 0600 that contains `content`."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - `stack` closes it
    file.write(content)
    file.seek(0)
    return file.fileno()
