"""The persistent job queue: each job's due time, failure count and lease.

The column `lane` holds the queue name, and `turn` holds the lease id.
"""

import secrets
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from bot.storage.database import Database, build_upsert
from bot.storage.tables import jobs

BASE_RETRY_DELAY_SEC = 2
MAX_RETRY_DELAY_SEC = 3600
# After a failure, even a new webhook cannot make the job run sooner than this.
FAILURE_COOLDOWN_SEC = 10

_NO_FAILURE_VALUES = frozendict(failures=0, failing_since=None, not_before=0)
_SELECT_BY_NAME = sa.select(jobs.c.name).where(jobs.c.name == sa.bindparam("key"))
_SELECT_BY_LEASE_ID = sa.select(jobs.c.name).where(jobs.c.turn == sa.bindparam("key"))


class Job(msgspec.Struct, frozen=True, array_like=True):
    """A unit of work. All repositories share the workers of a queue."""

    name: str
    queue_name: str = msgspec.field(name="lane")
    repository: str = ""


class JobLease(msgspec.Struct, frozen=True, array_like=True):
    """The exclusive right to run `job`. `failure_count` counts its consecutive earlier failures.

    Procrastinate's job arguments store a lease as a JSON array, and SQL reads `id` at index 0,
    so the order of the fields here and in `Job` must not change.
    """

    id: str
    job: Job = msgspec.field(name="item")
    failure_count: int = msgspec.field(name="failures")
    failing_since: float | None


class QueueStats(NamedTuple):
    """The number of leased, due and failing jobs in one queue."""

    queue_name: str
    working_count: int
    due_count: int
    failing_count: int


class JobQueue:
    def __init__(self, database: Database) -> None:
        self.database = database
        insert = build_upsert(database, jobs)
        self._schedule_statement = insert.on_conflict_do_update(
            index_elements=["name"], set_={"due_at": _build_earliest_due_at(insert.excluded.due_at)}
        )

    def schedule_job(self, job: Job, due_at: float | None = None) -> None:
        """Make `job` due no later than `due_at` (default: now). A leased job will run again."""
        row = {
            "name": job.name,
            "lane": job.queue_name,
            "repository": job.repository,
            "due_at": time.time() if due_at is None else due_at,
            **_NO_FAILURE_VALUES,
        }
        with self.database.begin_transaction() as connection:
            connection.execute(self._schedule_statement, row)

    def lease_due_jobs(
        self, queue_name: str, max_active: int, max_per_repository: int
    ) -> list[JobLease]:
        """Lease due jobs until `queue_name` has `max_active` leases, and return the new leases.

        No repository gets more than `max_per_repository` active leases.
        """
        now = time.time()
        # Unlike IS NULL, coalesce() leaves the index on `due_at` as the only usable one.
        is_unleased = sa.func.coalesce(jobs.c.turn, "") == ""
        is_due = is_unleased & (jobs.c.due_at <= now) & (jobs.c.not_before <= now)
        is_due &= jobs.c.lane == queue_name
        position = sa.func.row_number().over(partition_by=jobs.c.repository, order_by=jobs.c.due_at)
        due_jobs = sa.select(jobs, position.label("position")).where(is_due).subquery()
        query = sa.select(due_jobs).where(due_jobs.c.position <= max_per_repository)
        with self.database.begin_transaction() as connection:
            active_counts = Counter(
                lease.job.repository
                for lease in self.list_active_leases()
                if lease.job.queue_name == queue_name
            )
            free_slot_count = max_active - active_counts.total()
            if free_slot_count <= 0:
                return []
            # The repository with the fewest leases goes first, however many jobs the others have.
            ranked_rows = sorted(
                (active_counts[row.repository] + row.position, row.due_at, row.name, row)
                for row in connection.execute(query).all()
            )
            eligible_rows = [row for rank, *_, row in ranked_rows if rank <= max_per_repository]
            leases = []
            for row in eligible_rows[:free_slot_count]:
                lease = _build_lease(secrets.token_hex(8), row)
                update = jobs.update().where(jobs.c.name == row.name, is_due)
                if connection.execute(update.values(turn=lease.id, due_at=None)).rowcount:
                    leases.append(lease)
            return leases

    def has_job(self, job: Job) -> bool:
        return self._has_matching_row(_SELECT_BY_NAME, job.name)

    def is_lease_active(self, lease: JobLease) -> bool:
        return self._has_matching_row(_SELECT_BY_LEASE_ID, lease.id)

    def release_lease(
        self, lease: JobLease, next_due_at: float | None, **failure_values: float
    ) -> None:
        """End `lease`, and make its job due by `next_due_at`. Delete a job that has no due time.

        `failure_values` sets the failure columns, which are otherwise reset. A job that has been
        leased again since is not changed.
        """
        update = (
            jobs.update()
            .where(jobs.c.turn == lease.id)
            .values(turn=None, **_NO_FAILURE_VALUES | failure_values)
        )
        if next_due_at is not None:
            update = update.values(due_at=_build_earliest_due_at(next_due_at))
        is_finished = jobs.c.due_at.is_(None) & jobs.c.turn.is_(None)
        with self.database.begin_transaction() as connection:
            connection.execute(update)
            connection.execute(jobs.delete().where(jobs.c.name == lease.job.name, is_finished))

    def record_failure(self, lease: JobLease, not_before: float = 0) -> None:
        """End `lease` and schedule a retry: immediately at first, then with exponential backoff.

        The retry never starts before the Unix time `not_before`.
        """
        backoff_factor = 2 ** min(lease.failure_count, 20) - 1
        delay_sec = min(BASE_RETRY_DELAY_SEC * backoff_factor, MAX_RETRY_DELAY_SEC)
        now = time.time()
        self.release_lease(
            lease,
            now + delay_sec,
            failures=lease.failure_count + 1,
            failing_since=lease.failing_since or now,
            not_before=max(now + min(delay_sec, FAILURE_COOLDOWN_SEC), not_before),
        )

    def list_active_leases(self) -> list[JobLease]:
        with self.database.begin_transaction() as connection:
            # Unlike IS NOT NULL, this comparison makes SQLite use the index.
            rows = connection.execute(sa.select(jobs).where(jobs.c.turn > ""))
            return [_build_lease(row.turn, row) for row in rows]

    def list_queue_stats(self) -> Sequence[QueueStats]:
        conditions = (
            jobs.c.turn.is_not(None),
            jobs.c.due_at <= time.time(),
            jobs.c.failures > 0,
        )
        counts = map(sa.func.count().filter, conditions)
        query = sa.select(jobs.c.lane, *counts).group_by(jobs.c.lane)
        with self.database.begin_transaction() as connection:
            return [QueueStats(*row) for row in connection.execute(query)]

    def _has_matching_row(self, query: sa.Executable, key: str) -> bool:
        with self.database.begin_transaction() as connection:
            return connection.scalar(query, {"key": key}) is not None


def _build_earliest_due_at(due_at: float | sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Return an expression for the earlier of `due_at` and the row's due time, if it has one."""
    return sa.case((jobs.c.due_at < due_at, jobs.c.due_at), else_=due_at)


def _build_lease(lease_id: str, row: sa.Row[*tuple[Any, ...]]) -> JobLease:
    job = Job(row.name, row.lane, row.repository)
    return JobLease(lease_id, job, row.failures, row.failing_since)
