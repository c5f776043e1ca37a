"""The interface that every sandbox backend implements."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen
from typing import IO, Protocol

from bot.cancellation import CancellationToken

EXIT_START_FAILED = 126


@dataclass(frozen=True)
class SandboxDirectories:
    """The directories that persist between commands: the working tree, HOME and /tmp."""

    root: Path

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"


@dataclass(frozen=True)
class NetworkPolicy:
    """The hosts and ports that a command may connect to. The default allows none."""

    allow_public: bool = False
    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    # If set, a connection must be allowed by this policy too.
    operator_limit: NetworkPolicy | None = None


@dataclass(frozen=True)
class SharedNetwork:
    """A private loopback interface that several commands use, with one policy and one proxy."""

    # The command line that runs a program in the network.
    join_argv: Sequence[str]
    env: Mapping[str, str]
    # The proxy appends to this.
    denials: list[str]


@dataclass(frozen=True)
class SandboxCommand:
    """A bash script of any length. `readable_paths` and `writable_paths` keep their host paths."""

    script: str
    cwd: str = "."
    env: Mapping[str, str] = field(default_factory=dict)
    # Directories in the sandbox to prepend to PATH.
    path_prefix: Sequence[str] = ()
    # Whether ~/.local/bin precedes the host's programs. Never for Proofbot's own scripts.
    prefers_home_programs: bool = False
    stdin: bytes = b""
    timeout_sec: float = 600
    network_policy: NetworkPolicy = NetworkPolicy()
    readable_paths: Sequence[Path] = ()
    writable_paths: Sequence[Path] = ()
    # A longer stream is truncated in the middle, with a note of the omitted size.
    max_captured_bytes: int = 30_000
    split_stderr: bool = False
    # Receives all of stdout instead of `CommandResult.output`. Implies `split_stderr`.
    stdout_sink: IO[bytes] | None = None
    # Also receives each chunk of stdout and stderr, while the command runs.
    on_output: Callable[[bytes], None] | None = None
    # Replaces the command's own network, and its `network_policy`.
    shared_network: SharedNetwork | None = None
    # Whether the command runs servers and connects to them, which macOS denies by default.
    opens_shared_ports: bool = False
    # Whether a checkout gives the command the config's tools, variables and services.
    uses_environment: bool = True


@dataclass(frozen=True)
class CommandResult:
    exit_code: int
    output: str
    stderr: str = ""
    duration_sec: float = 0
    timed_out: bool = False
    # The service of the checkout that was down when the command ended, and why.
    service_failure: str = ""


class Sandbox(Protocol):
    def get_workdir(self, directories: SandboxDirectories) -> str:
        """Return the path of `directories.work` inside the sandbox."""

    @property
    def is_relocatable(self) -> bool:
        """Whether paths inside the sandbox are constant, so that an environment can be copied."""

    @property
    def can_share_network(self) -> bool:
        """Whether the backend implements `open_shared_network`."""

    def open_shared_network(self, policy: NetworkPolicy) -> AbstractContextManager[SharedNetwork]:
        """Create a network that only the commands that join it can reach."""

    def run_command(
        self, directories: SandboxDirectories, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        """Run `command`, then kill its remaining processes.

        Raise CancellationError on `cancel`, and DiskFullError if the disk was full while it ran.
        """

    def start_process(
        self, directories: SandboxDirectories, command: SandboxCommand
    ) -> AbstractContextManager[Popen[bytes]]:
        """Start `command` with pipes. Exiting the context kills it and its descendants."""
