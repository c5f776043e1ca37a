"""Controls when the services of one checkout start and stop."""

import math
import os
import shlex
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from bot.cancellation import CancellationToken, spawn_thread
from bot.sandbox.command import EXIT_START_FAILED, CommandResult, SandboxCommand, SharedNetwork
from bot.workspace.failure import SetupFailure
from bot.workspace.locking import acquire_file_lock
from bot.workspace.services.launcher import STARTUP_TIMEOUT_SEC, ServiceLauncher
lazy from bot.sandbox.entry_script import format_export

# Runs a command in the checkout, with its environment activated.
type CommandRunner = Callable[[SandboxCommand, CancellationToken], CommandResult]

_READY_SIGNAL = "proofbot-services-are-ready"


class ServiceGroup(Protocol):
    def start_services(self, cancel: CancellationToken) -> SetupFailure | None:
        """Start the services unless they are running. Return the failure of one, if any."""

    def run_with_services(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        """Run `command`, starting the services if needed. Its output notes their failure."""

    def stop_services(self) -> None: ...


@dataclass
class PersistentServiceGroup:
    """Keeps the services running, in a network that only the checkout's commands join."""

    launcher: ServiceLauncher
    run_command: CommandRunner
    open_network: Callable[[], AbstractContextManager[SharedNetwork]]
    _exit_stack: ExitStack = field(default_factory=ExitStack, init=False)
    _network: SharedNetwork | None = field(default=None, init=False)
    _result_future: Future[CommandResult] | None = field(default=None, init=False)
    _has_timed_out: bool = field(default=False, init=False)

    def start_services(self, cancel: CancellationToken) -> SetupFailure | None:
        if self._result_future and not self._result_future.done():
            return None
        self.stop_services()
        try:
            self._start_supervisor(cancel)
            failure = self._find_failure()
        except BaseException:
            self.stop_services()
            raise
        self._has_timed_out = _is_startup_timeout(failure)
        return failure

    def run_with_services(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        if not self._has_timed_out:
            self.start_services(cancel)
        # The command runs even after a failure, since an agent needs commands to repair it.
        result = self.run_command(replace(command, shared_network=self._network), cancel)
        return _add_failure_note(result, command, self._find_failure())

    def stop_services(self) -> None:
        self._exit_stack.close()
        self._network = self._result_future = None
        self._has_timed_out = False

    def _start_supervisor(self, cancel: CancellationToken) -> None:
        """Start the command that runs the services, and wait until they are ready or it exits."""
        self._network = self._exit_stack.enter_context(self.open_network())
        is_ready_or_failed = threading.Event()

        def detect_readiness(chunk: bytes) -> None:
            if _READY_SIGNAL.encode() in chunk:
                is_ready_or_failed.set()

        command = SandboxCommand(
            f"start_services; printf {_READY_SIGNAL}; monitor_services",
            timeout_sec=math.inf,
            split_stderr=True,
            shared_network=self._network,
            on_output=detect_readiness,
        )
        command, stop_token = self.launcher.prepare_command(command), CancellationToken()
        self._result_future = future = spawn_thread(lambda: self.run_command(command, stop_token))
        future.add_done_callback(lambda _: is_ready_or_failed.set())
        self._exit_stack.callback(wait, [future])
        self._exit_stack.callback(stop_token.request_cancellation)
        with cancel.register_callback(is_ready_or_failed.set):
            is_ready_or_failed.wait()
        cancel.raise_if_cancelled()

    def _find_failure(self) -> SetupFailure | None:
        if not (self._result_future and self._result_future.done()):
            return None
        result = self._result_future.result()
        output = result.output.removeprefix(_READY_SIGNAL)
        return self.launcher.build_failure(replace(result, output=output))


@dataclass
class PerCommandServiceGroup:
    """Starts the services within each command, for a backend that uses the host's ports."""

    launcher: ServiceLauncher
    run_command: CommandRunner
    _has_started: bool = field(default=False, init=False)
    _failure: SetupFailure | None = field(default=None, init=False)

    def start_services(self, cancel: CancellationToken) -> SetupFailure | None:
        command = SandboxCommand("", timeout_sec=math.inf, split_stderr=True)
        result = self._run_exclusively(command, cancel)
        self._has_started = not result.exit_code
        self._failure = None if self._has_started else self.launcher.build_failure(result)
        return self._failure

    def run_with_services(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        if not (self._has_started or _is_startup_timeout(self._failure)):
            self.start_services(cancel)
        if self._failure:
            # The port may belong to another server, which the command must not be directed to.
            return _add_failure_note(CommandResult(EXIT_START_FAILED, ""), command, self._failure)
        return self._run_exclusively(command, cancel)

    def stop_services(self) -> None:
        """The services have ended with their command."""

    def _run_exclusively(self, command: SandboxCommand, cancel: CancellationToken) -> CommandResult:
        # Only the command gets its variables, which may be secrets.
        exports = "".join(f"{format_export(*item)}\n" for item in command.env.items())
        own_script = shlex.quote(exports + command.script)
        script = f"start_services; (eval {own_script}) && require_running_services"
        with acquire_file_lock(Path(f"/tmp/proofbot-services-{os.getuid()}.lock"), cancel):
            return self.run_command(
                self.launcher.prepare_command(replace(command, script=script, env={})), cancel
            )


def _is_startup_timeout(failure: SetupFailure | None) -> bool:
    """A start that timed out is not retried, because it would delay every command."""
    return failure is not None and failure.result.duration_sec >= STARTUP_TIMEOUT_SEC


def _add_failure_note(
    result: CommandResult, command: SandboxCommand, failure: SetupFailure | None
) -> CommandResult:
    if failure is None:
        return result
    note = f"\n[proofbot: {failure.summary}.]\n{failure.result.output}"
    result = replace(result, service_failure=failure.summary)
    if command.split_stderr:
        return replace(result, stderr=result.stderr + note)
    return replace(result, output=result.output + note)
