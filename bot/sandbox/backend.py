"""Runs and supervises sandboxed commands. Each backend only builds the invocation."""

import os
import selectors
import signal
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen
from tempfile import TemporaryFile
from typing import IO

from bot.cancellation import CancellationToken
from bot.errors import ProofbotError
from bot.sandbox.command import (
    EXIT_START_FAILED,
    CommandResult,
    NetworkPolicy,
    SandboxCommand,
    SandboxDirectories,
    SharedNetwork,
)
from bot.sandbox.limits import ResourceLimits, ResourceMonitor, format_limit_message
from bot.sandbox.output import TruncatingBuffer
from bot.sandbox.process import SandboxProcess

EXIT_TIMED_OUT = 124
_EXIT_KILLED = 128 + signal.SIGKILL
_EXIT_FILE_TOO_LARGE = 128 + signal.SIGXFSZ


@dataclass(frozen=True)
class Invocation:
    """A program that exits only after all its descendants have exited."""

    argv: Sequence[str]
    pass_fds: Sequence[int] = ()
    # The proxy appends to this while the command runs.
    network_denials: Sequence[str] = ()


class SandboxBackend(ABC):
    can_share_network = False

    def __init__(self, limits: ResourceLimits) -> None:
        self.limits = limits

    @abstractmethod
    def prepare_invocation(
        self, directories: SandboxDirectories, command: SandboxCommand, parent_fd: int
    ) -> AbstractContextManager[Invocation]:
        """Yield the program that runs `command`.

        The program writes to `parent_fd` once it has started, and reads EOF from it if Proofbot
        exits.
        """

    def open_shared_network(self, policy: NetworkPolicy) -> AbstractContextManager[SharedNetwork]:
        raise ProofbotError("This sandbox backend has no private networks.")

    def run_command(
        self, directories: SandboxDirectories, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        cancel.raise_if_cancelled()
        started_at = time.monotonic()
        output_buffer = TruncatingBuffer(command.max_captured_bytes)
        stderr_buffer = TruncatingBuffer(command.max_captured_bytes)
        split_stderr = command.split_stderr or command.stdout_sink is not None
        stderr = PIPE if split_stderr else STDOUT
        with (
            _open_input_file(command.stdin) as stdin,
            self._spawn_process(directories, command, stdin, stderr) as (
                process,
                invocation,
                has_started,
            ),
            cancel.register_callback(process.request_stop),
        ):
            writers = {
                process.popen.stdout: (command.stdout_sink or output_buffer).write,
                process.popen.stderr: stderr_buffer.write,
            }
            deadline = started_at + command.timeout_sec
            timed_out = self._stream_output(process, writers, command.on_output, deadline)
            status = process.popen.wait()
            cancel.raise_if_cancelled()
            exit_code, exit_note = self._interpret_exit_status(
                status, process.exceeded_limit, timed_out, has_started()
            )
        for note in filter(None, (*invocation.network_denials, exit_note)):
            (stderr_buffer if split_stderr else output_buffer).add_note(note)
        duration_sec = time.monotonic() - started_at
        result = CommandResult(
            exit_code, output_buffer.get_text(), stderr_buffer.get_text(), duration_sec, timed_out
        )
        # Exit code 0 is no exception: an installer may skip the files that it cannot write.
        process.monitor.disk_space.raise_if_exhausted(result.output + result.stderr)
        return result

    @contextmanager
    def start_process(
        self, directories: SandboxDirectories, command: SandboxCommand
    ) -> Iterator[Popen[bytes]]:
        stderr = PIPE if command.split_stderr else DEVNULL
        with self._spawn_process(directories, command, PIPE, stderr) as (process, *_):
            yield process.popen

    @contextmanager
    def _spawn_process(
        self,
        directories: SandboxDirectories,
        command: SandboxCommand,
        stdin: IO[bytes] | int,
        stderr: int,
    ) -> Iterator[tuple[SandboxProcess, Invocation, Callable[[], bool]]]:
        monitor = ResourceMonitor(
            self.limits, [*_prepare_directories(directories), *command.writable_paths]
        )
        parent_socket, child_socket = socket.socketpair()
        with (
            parent_socket,
            child_socket,
            self.prepare_invocation(directories, command, child_socket.fileno()) as invocation,
        ):

            def start_program() -> Popen[bytes]:
                return Popen(
                    invocation.argv,
                    env={},
                    cwd="/",
                    stdin=stdin,
                    stdout=PIPE,
                    stderr=stderr,
                    pass_fds=(child_socket.fileno(), *invocation.pass_fds),
                    start_new_session=True,
                )

            with closing(SandboxProcess(start_program, monitor)) as process:
                yield process, invocation, partial(_has_started, parent_socket)

    def _stream_output(
        self,
        process: SandboxProcess,
        writers: Mapping[IO[bytes] | None, Callable[[bytes], object]],
        on_output: Callable[[bytes], None] | None,
        deadline: float,
    ) -> bool:
        """Copy each pipe to its writer until EOF. Return whether the command passed `deadline`."""
        total_bytes = 0
        timed_out = False
        with selectors.DefaultSelector() as selector:
            for pipe in filter(None, writers):
                selector.register(pipe, selectors.EVENT_READ, writers[pipe])
            while selector.get_map():
                has_exited = process.popen.poll() is not None
                is_past_deadline = time.monotonic() > deadline
                ready_events = selector.select(0.05)
                for key, _ in ready_events:
                    chunk = os.read(key.fd, 1 << 16)
                    key.data(chunk)
                    total_bytes += len(chunk)
                    if not chunk:
                        selector.unregister(key.fd)
                    elif on_output:
                        on_output(chunk)
                if has_exited and (is_past_deadline or not ready_events):
                    break  # On macOS, a daemon that cannot be killed may keep a pipe open.
                if is_past_deadline:
                    timed_out = True
                    process.request_stop("The command timed out.")
                elif total_bytes > self.limits.output_bytes:
                    process.request_stop(format_limit_message("output", self.limits.output_bytes))
        return timed_out

    def _interpret_exit_status(
        self, status: int, exceeded_limit: str | None, timed_out: bool, has_started: bool
    ) -> tuple[int, str | None]:
        if exceeded_limit:
            return EXIT_TIMED_OUT if timed_out else _EXIT_KILLED, exceeded_limit
        if not has_started:
            return EXIT_START_FAILED, "The sandbox could not start the command."
        if status == _EXIT_FILE_TOO_LARGE:
            return status, format_limit_message("file size", self.limits.file_bytes)
        if status == _EXIT_KILLED:
            return status, "The command was killed, possibly because the host ran out of memory."
        return status if status >= 0 else 128 - status, None


def _prepare_directories(directories: SandboxDirectories) -> list[Path]:
    directories.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    paths = [directories.work, directories.home, directories.tmp]
    for directory in paths:
        if directory.is_symlink():
            raise ProofbotError(f"The directory {directory} was replaced by a symbolic link.")
        directory.mkdir(exist_ok=True)
        if directory.stat().st_mode & 0o700 != 0o700:
            directory.chmod(0o700)  # An earlier command removed the owner's permissions.
    return paths


def _has_started(parent_socket: socket.socket) -> bool:
    with suppress(BlockingIOError):
        return bool(parent_socket.recv(1, socket.MSG_DONTWAIT))
    return False


@contextmanager
def _open_input_file(data: bytes) -> Iterator[IO[bytes]]:
    """Yield an unlinked temporary file that contains `data`."""
    with TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file
