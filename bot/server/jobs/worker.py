"""Executes leased jobs, and reschedules each one according to its outcome."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.errors import ProofbotError, WaitSuspension
from bot.journal.store import DatabaseError
from bot.sandbox.selection import SandboxUnavailableError
from bot.server.cache_directories import CacheDirectories
from bot.server.context import ServerContext
from bot.server.job_keys import MAINTENANCE_JOB, SHORT_JOB_QUEUE, TOPIC_QUEUE, build_polling_job
from bot.server.jobs.lease import JobLeaseGuard
from bot.server.jobs.missed_webhooks import recover_missed_webhooks
from bot.server.jobs.polling import poll_repository
from bot.server.jobs.retention import delete_expired_records, delete_failing_job
from bot.server.jobs.routing import WebhookRouter
from bot.server.jobs.tenant import build_repository_context
from bot.server.jobs.topic import run_topic_job
from bot.storage.job_queue import JobLease

SHORT_JOB_CONCURRENCY = 4

log = logging.getLogger(__name__)


class JobWorker:
    def __init__(self, server_context: ServerContext, cancel: CancellationToken) -> None:
        self.server_context = server_context
        self.cancel = cancel
        self.concurrency_by_queue = {
            SHORT_JOB_QUEUE: SHORT_JOB_CONCURRENCY,
            TOPIC_QUEUE: server_context.settings.concurrency,
        }
        self.cache_directories = CacheDirectories(
            server_context.resources, server_context.timings.cache_ttl_sec
        )
        self._job_queue = server_context.job_queue
        self._timings = server_context.timings
        self._job_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._job_queue.schedule_job(MAINTENANCE_JOB)
        spawn_thread(self._run_cache_eviction_loop)

    def diagnose_sandbox(self) -> str:
        """Return why the sandbox is unavailable, or "" if it works.

        Raise InputError if the sandbox exposes the private key or the cache directories.
        """
        try:
            self.cache_directories.require_hidden_from_sandbox(
                self.server_context.settings.private_key_file
            )
        except SandboxUnavailableError as error:
            return error.diagnosis
        return ""

    def lease_due_jobs(self, worker_count: int = 1) -> list[JobLease]:
        """Lease due jobs up to the capacity of `worker_count` workers.

        A quarter of each queue's capacity, rounded down, is unavailable to any one repository.
        """
        leases = []
        for queue_name, concurrency in self.concurrency_by_queue.items():
            capacity = concurrency * worker_count
            leases += self._job_queue.lease_due_jobs(queue_name, capacity, capacity - capacity // 4)
        return leases

    def process_job(self, lease: JobLease) -> None:
        """Execute the job of `lease`, then release the lease or record a failure."""
        started_at = time.monotonic()
        log_fields = {"item": lease.job.name}
        try:
            next_due_at = self._dispatch_job(lease)
            outcome, end_lease = "done", partial(self._job_queue.release_lease, lease, next_due_at)
        except CancellationError:
            outcome = "parked"
            end_lease = partial(self._job_queue.release_lease, lease, time.time())
        except WaitSuspension as suspension:
            log.warning("%s", suspension, extra=log_fields)
            outcome = "limited"
            end_lease = partial(self._job_queue.record_failure, lease, suspension.resume_at)
        except Exception as error:  # An error in one job must not stop the others.
            is_unexpected = not isinstance(error, ProofbotError | OSError)
            log.error("%s", error, exc_info=is_unexpected, extra=log_fields)
            outcome, end_lease = "failed", partial(self._handle_job_failure, lease)
        self.retry_database_write(end_lease)
        duration_sec = round(time.monotonic() - started_at, 3)
        queue_name = lease.job.queue_name
        self.server_context.metrics.job_duration.labels(queue_name, outcome).observe(duration_sec)
        if queue_name == TOPIC_QUEUE:
            log.info("Job ended.", extra=log_fields | {"outcome": outcome, "seconds": duration_sec})

    def retry_database_write(self, write: Callable[[], None]) -> None:
        """Retry `write` on DatabaseError until it succeeds or the worker is cancelled.

        After cancellation, any unreleased lease is recovered like that of a dead worker.
        """
        with suppress(CancellationError):
            while True:
                try:
                    return write()
                except DatabaseError as error:
                    log.error("%s", error)
                self.cancel.sleep_unless_cancelled(self._timings.heartbeat_interval_sec)

    def _dispatch_job(self, lease: JobLease) -> float | None:
        """Call the handler for the job's type, and return the job's next due time, if any."""
        server_context, job = self.server_context, lease.job
        self.cancel.raise_if_cancelled()
        if job == MAINTENANCE_JOB:
            delete_expired_records(server_context)
            recover_missed_webhooks(server_context, self.cancel)
            return time.time() + self._timings.maintenance_interval_sec
        is_poll = job == build_polling_job(job.repository)
        # The App receives no webhook for a rename, so one may be the cause of a failure.
        repository = server_context.open_repository(
            job.repository, refresh_name=is_poll or lease.failure_count > 0
        )
        lease_guard = JobLeaseGuard(self._job_queue, lease)
        # A thread that lost its lease on this job may still be deleting the job's directories.
        job_lock = self._job_locks.setdefault(job.name, threading.Lock())
        with job_lock, self.cache_directories.acquire_directory(job.repository) as directory:
            repository_context = build_repository_context(
                server_context, repository, lease_guard, directory
            )
            if job.queue_name == TOPIC_QUEUE:
                return run_topic_job(server_context, repository_context, lease_guard, self.cancel)
            if is_poll:
                return poll_repository(server_context, repository_context)
            router = WebhookRouter(self._job_queue, repository_context, lease_guard)
            router.route_webhooks(self.cancel)
        return None

    def _handle_job_failure(self, lease: JobLease) -> None:
        if lease.job != MAINTENANCE_JOB and delete_failing_job(self.server_context, lease):
            self._job_queue.release_lease(lease, None)
        else:
            self._job_queue.record_failure(lease)

    def _run_cache_eviction_loop(self) -> None:
        with suppress(CancellationError):
            while True:
                try:
                    self.cache_directories.evict_directories()
                except OSError as error:
                    log.error("Cache eviction failed in %s: %s", self.cache_directories.root, error)
                self.cancel.sleep_unless_cancelled(self._timings.maintenance_interval_sec)
