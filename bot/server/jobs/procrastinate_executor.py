"""Distributes leased jobs to workers through Procrastinate, for PostgreSQL deployments.

JobQueue provides mutual exclusion, timers and retries, so Procrastinate jobs have no lock,
schedule or retry policy. The leases of a dead worker are recorded as failures.
"""

import asyncio
import logging
import math
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import procrastinate
import psycopg
import sqlalchemy as sa
from procrastinate.exceptions import ConnectorException, ProcrastinateException
from procrastinate.schema import SchemaManager

from bot.cancellation import CancellationError, spawn_thread
from bot.journal.store import DatabaseError
from bot.server.jobs.worker import JobWorker
from bot.storage.database import MIGRATION_LOCK_ID, Database
from bot.storage.job_queue import JobLease

TASK_NAME = "turn"
CONNECT_TIMEOUT_SEC = 5

# JobManager cannot replace these statements: it cannot count live workers, and it runs its
# queries outside our transaction.
_SELECT_LIVE_WORKERS = """SELECT id FROM procrastinate_workers
    WHERE last_heartbeat > now() - make_interval(secs => :timeout_sec)"""
_ACTIVE_JOB_CONDITION = f"status = 'todo' OR coalesce(worker_id IN ({_SELECT_LIVE_WORKERS}), false)"
_DELETE_STALLED_JOBS = sa.text(
    f"DELETE FROM procrastinate_jobs WHERE NOT ({_ACTIVE_JOB_CONDITION})"
)
_SELECT_DISPATCHED_LEASE_IDS = sa.text("SELECT args -> 'turn' ->> 0 FROM procrastinate_jobs")

log = logging.getLogger(__name__)


class ProcrastinateJobExecutor:
    def __init__(self, worker: JobWorker) -> None:
        self._worker = worker
        self._database = worker.server_context.database
        self._timings = worker.server_context.timings
        migrate_procrastinate_schema(self._database)
        # This app is never opened: jobs are deferred on the connection of our own transaction.
        self._producer = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())
        self._job_futures: list[Future[None]] = []
        self._worker_count = 1
        self._is_stopping = False

    def run_jobs(self) -> None:
        """Execute jobs until the worker is cancelled and its runs are suspended."""
        asyncio.run(self._run_jobs_async())

    async def _run_jobs_async(self) -> None:
        consumers = [
            asyncio.create_task(self._consume_queue(queue_name))
            for queue_name in self._worker.concurrency_by_queue
        ]
        dispatcher = asyncio.wrap_future(spawn_thread(self._run_dispatch_loop))
        done, _ = await asyncio.wait([dispatcher, *consumers], return_when="FIRST_COMPLETED")
        self._is_stopping = True
        self._worker.cancel.request_cancellation()
        for consumer in consumers:
            consumer.cancel()
        await asyncio.wait(consumers)
        done.pop().result()

    async def _consume_queue(self, queue_name: str) -> None:
        """Run a Procrastinate worker for `queue_name`, and restart it after a database outage."""
        while not self._is_stopping:
            app = procrastinate.App(connector=self._create_connector())
            app.task(name=TASK_NAME)(self._process_job)
            try:
                async with app.open_async():
                    await app.run_worker_async(
                        queues=[queue_name],
                        concurrency=self._worker.concurrency_by_queue[queue_name],
                        update_heartbeat_interval=self._timings.heartbeat_interval_sec,
                        stalled_worker_timeout=self._timings.worker_timeout_sec,
                        fetch_job_polling_interval=self._timings.heartbeat_interval_sec,
                        delete_jobs="always",
                        install_signal_handlers=False,
                    )
            except (ProcrastinateException, psycopg.Error) as error:
                log.error("Cannot connect to the job queue: %s", error.__cause__ or error)
            await asyncio.sleep(0 if self._is_stopping else self._timings.heartbeat_interval_sec)

    async def _process_job(self, turn: list[Any]) -> None:
        """Execute the job of `turn`, an encoded JobLease. Stored jobs use this argument name."""
        lease = msgspec.convert(turn, JobLease)
        # The event loop's default executor has too few threads for long-running jobs.
        job_future = spawn_thread(partial(self._worker.process_job, lease))
        self._job_futures = [future for future in self._job_futures if not future.done()] + [
            job_future
        ]
        await asyncio.wrap_future(job_future)

    def _run_dispatch_loop(self) -> None:
        worker, recovered_at = self._worker, -math.inf
        with suppress(CancellationError):
            while True:
                if time.monotonic() - recovered_at >= self._timings.heartbeat_interval_sec:
                    worker.retry_database_write(self._recover_stalled_jobs)
                    recovered_at = time.monotonic()
                worker.retry_database_write(self._enqueue_due_jobs)
                worker.cancel.sleep_unless_cancelled(self._timings.queue_poll_interval_sec)
        # Returning stops the consumers and their heartbeats, so the runs must be suspended first.
        wait(self._job_futures)

    def _enqueue_due_jobs(self) -> None:
        """Lease the due jobs and defer their Procrastinate jobs in one transaction."""
        with self._database.begin_transaction() as connection:
            driver_connection = connection.connection.driver_connection
            for lease in self._worker.lease_due_jobs(self._worker_count):
                deferrer = self._producer.configure_task(
                    TASK_NAME, queue=lease.job.queue_name, connection=driver_connection
                )
                try:
                    deferrer.defer(turn=msgspec.to_builtins(lease))
                except ConnectorException as error:
                    raise DatabaseError(
                        f"Could not enqueue job {lease.job.name}: {error.__cause__}"
                    ) from error

    def _recover_stalled_jobs(self) -> None:
        """Record a failure for each lease of a dead worker, and update the worker count."""
        job_queue = self._worker.server_context.job_queue
        parameters = {"timeout_sec": self._timings.worker_timeout_sec}
        with self._database.begin_transaction() as connection:
            connection.execute(_DELETE_STALLED_JOBS, parameters)
            # Read the leases first, or one created between the reads would appear to have no job.
            leases = job_queue.list_active_leases()
            dispatched_lease_ids = set(connection.scalars(_SELECT_DISPATCHED_LEASE_IDS))
            for lease in leases:
                if lease.id not in dispatched_lease_ids and job_queue.is_lease_active(lease):
                    log.warning("Recovering a stalled job.", extra={"item": lease.job.name})
                    job_queue.record_failure(lease)
            consumers = connection.execute(sa.text(_SELECT_LIVE_WORKERS), parameters).all()
        # Each of our workers registers one Procrastinate worker per queue.
        queue_count = len(self._worker.concurrency_by_queue)
        self._worker_count = max(math.ceil(len(consumers) / queue_count), 1)

    def _create_connector(self) -> procrastinate.PsycopgConnector:
        url = self._database.engine.url
        connect_args = url.translate_connect_args(username="user", database="dbname")
        return procrastinate.PsycopgConnector(
            kwargs=connect_args | dict(url.query),
            min_size=1,
            max_size=3,
            timeout=CONNECT_TIMEOUT_SEC,
        )


_applied_migrations = sa.Table(
    "queue_migrations", sa.MetaData(), sa.Column("name", sa.Text, primary_key=True)
)


def migrate_procrastinate_schema(database: Database) -> None:
    """Create Procrastinate's schema in `database`, or apply the missing migrations."""
    files = sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    with database.begin_transaction() as connection:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))
        _applied_migrations.create(connection, checkfirst=True)
        applied_names = set(connection.scalars(sa.select(_applied_migrations)))
        missing_files = [file for file in files if file.name not in applied_names]
        scripts = (
            [file.read_text("utf-8") for file in missing_files]
            if applied_names
            else [SchemaManager.get_schema()]
        )
        for script in scripts:
            connection.exec_driver_sql(script, execution_options={"no_parameters": True})
        for file in missing_files:
            connection.execute(_applied_migrations.insert(), {"name": file.name})
