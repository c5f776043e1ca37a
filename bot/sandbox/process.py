"""Supervises a process until it and its descendants have exited."""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from subprocess import Popen
from threading import Event

from bot.cancellation import spawn_thread
from bot.errors import ProofbotError
from bot.sandbox.limits import ResourceMonitor
from bot.sandbox.process_tree import kill_descendants

_POLL_INTERVAL_SEC = 0.1


class SandboxProcess:
    """Uses a dedicated thread, because bubblewrap exits with the *thread* that started it."""

    def __init__(self, start_program: Callable[[], Popen[bytes]], monitor: ResourceMonitor) -> None:
        self.monitor = monitor
        self.exceeded_limit: str | None = None
        self._stop_requested = Event()
        self._process_future: Future[Popen[bytes]] = Future()
        self._supervisor_future = spawn_thread(
            lambda: self._supervise_process(start_program, monitor)
        )

    @property
    def popen(self) -> Popen[bytes]:
        return self._process_future.result()

    def request_stop(self, exceeded_limit: str | None = None) -> None:
        """Request termination without waiting. The first `exceeded_limit` message is recorded."""
        self.exceeded_limit = self.exceeded_limit or exceeded_limit
        self._stop_requested.set()

    def close(self) -> None:
        self.request_stop()
        self._supervisor_future.result()
        for pipe in filter(None, (self.popen.stdin, self.popen.stdout, self.popen.stderr)):
            with suppress(BrokenPipeError):
                pipe.close()

    def _supervise_process(
        self, start_program: Callable[[], Popen[bytes]], monitor: ResourceMonitor
    ) -> None:
        try:
            process = start_program()
        except (OSError, ValueError) as error:
            self._process_future.set_exception(
                ProofbotError(f"The sandbox could not start: {error}")
            )
            return
        self._process_future.set_result(process)
        try:
            self._monitor_resources(process, monitor)
        finally:
            _kill_process_tree(process)

    def _monitor_resources(self, process: Popen[bytes], monitor: ResourceMonitor) -> None:
        poll_cpu_sec = 0.0
        # On a host with many processes, poll less often to limit CPU usage.
        while (
            not self._stop_requested.wait(max(_POLL_INTERVAL_SEC, 20 * poll_cpu_sec))
            and process.poll() is None
        ):
            started_at = time.thread_time()
            if exceeded_limit := monitor.find_exceeded_limit(process.pid):
                self.request_stop(exceeded_limit)
            poll_cpu_sec = min(time.thread_time() - started_at, 0.05)


def _kill_process_tree(process: Popen[bytes]) -> None:
    if process.poll() is None:
        kill_descendants(process.pid)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
