"""Executes jobs in threads of the server process, for single-host SQLite deployments."""

import threading
import time
from concurrent.futures import Future, wait
from functools import partial

from filelock import FileLock, Timeout

from bot.cancellation import spawn_thread
from bot.errors import InputError
from bot.server.jobs.worker import JobWorker

# The kernel releases the lock of a killed process after a short delay.
LOCK_TIMEOUT_SEC = 1


class ThreadJobExecutor:
    def __init__(self, worker: JobWorker) -> None:
        self._worker = worker
        self._job_available = threading.Event()
        self._job_futures: list[Future[None]] = []
        state_directory = worker.server_context.resources.state_directory
        self._instance_lock = FileLock(state_directory / "serve.lock", thread_local=False)
        try:
            self._instance_lock.acquire(LOCK_TIMEOUT_SEC)
        except Timeout:
            raise InputError(
                f"Another `proofbot serve` is using {state_directory}. "
                "Multiple servers require PostgreSQL."
            ) from None

    def notify_job_available(self) -> None:
        """Make `run_jobs` poll the job queue immediately."""
        self._job_available.set()

    def run_jobs(self) -> None:
        """Execute jobs until the worker is cancelled and its runs are suspended."""
        worker, job_queue = self._worker, self._worker.server_context.job_queue
        poll_interval_sec = worker.server_context.timings.queue_poll_interval_sec
        # This process holds the instance lock, so existing leases belong to a dead process.
        for lease in job_queue.list_active_leases():
            job_queue.record_failure(lease)
        while not worker.cancel.is_cancelled:
            self._job_available.clear()
            worker.retry_database_write(self._start_due_jobs)
            # During a burst, this delay lets each job handle a batch of webhooks.
            time.sleep(poll_interval_sec / 4)
            self._job_available.wait(poll_interval_sec)
        wait(self._job_futures)
        self._instance_lock.release()

    def _start_due_jobs(self) -> None:
        self._job_futures = [future for future in self._job_futures if not future.done()]
        for lease in self._worker.lease_due_jobs():
            future = spawn_thread(partial(self._worker.process_job, lease))
            future.add_done_callback(lambda _: self.notify_job_available())
            self._job_futures.append(future)
