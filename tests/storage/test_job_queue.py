import copy
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.storage.database import Database
from bot.storage.job_queue import Job, JobQueue

QUEUE_NAME = "default"
JOB = Job("one", QUEUE_NAME, "acme/shop")


@pytest.fixture
def job_queue(tmp_path):
    return JobQueue(Database.from_sqlite_file(tmp_path / "db"))


def lease_jobs(job_queue, max_active=9, max_per_repository=9):
    return job_queue.lease_due_jobs(QUEUE_NAME, max_active, max_per_repository)


def test_schedule_job_keeps_earliest_due_time(job_queue):
    job_queue.schedule_job(JOB, time.time() + 999)
    assert lease_jobs(job_queue) == []
    job_queue.schedule_job(JOB)
    job_queue.schedule_job(JOB, time.time() + 999)
    assert [lease.job for lease in lease_jobs(job_queue)] == [JOB]


def test_job_scheduled_while_leased_runs_again_after_release(job_queue):
    job_queue.schedule_job(JOB)
    [lease] = lease_jobs(job_queue)
    job_queue.schedule_job(JOB)
    assert lease_jobs(job_queue) == []
    job_queue.release_lease(lease, time.time() + 999)
    [second_lease] = lease_jobs(job_queue)
    job_queue.release_lease(second_lease, None)
    assert not job_queue.has_job(JOB)


def test_stale_lease_cannot_release_its_successor(job_queue):
    job_queue.schedule_job(JOB)
    [stale_lease] = lease_jobs(job_queue)
    job_queue.record_failure(stale_lease)
    [current_lease] = lease_jobs(job_queue)
    job_queue.release_lease(stale_lease, None)
    job_queue.record_failure(stale_lease)
    assert not job_queue.is_lease_active(stale_lease)
    assert job_queue.is_lease_active(current_lease)


def test_lease_due_jobs_limits_and_deprioritizes_busy_repository(job_queue):
    for index in range(20):
        job_queue.schedule_job(Job(f"busy/{index}", QUEUE_NAME, "busy"), due_at=index)
    first_leases = lease_jobs(job_queue, max_active=4, max_per_repository=3)
    assert [lease.job.name for lease in first_leases] == ["busy/0", "busy/1", "busy/2"]
    job_queue.schedule_job(JOB)
    job_queue.release_lease(first_leases[0], None)
    assert [
        lease.job.name for lease in lease_jobs(job_queue, max_active=4, max_per_repository=3)
    ] == ["one", "busy/3"]


def test_schedule_job_does_not_shorten_backoff_or_rate_limit(job_queue):
    rate_limited_job = Job("limited", QUEUE_NAME)
    job_queue.schedule_job(rate_limited_job)
    job_queue.record_failure(*lease_jobs(job_queue), not_before=time.time() + 999)
    job_queue.schedule_job(JOB)
    job_queue.record_failure(*lease_jobs(job_queue))
    job_queue.record_failure(copy.replace(lease_jobs(job_queue)[0], failure_count=9))
    job_queue.schedule_job(JOB)
    job_queue.schedule_job(rate_limited_job)
    assert lease_jobs(job_queue) == []


def test_concurrent_callers_lease_each_job_once(postgres_url):
    job_queue = JobQueue(Database.from_postgresql_url(postgres_url))
    names = sorted(str(index) for index in range(50))
    for name in names:
        job_queue.schedule_job(Job(name, QUEUE_NAME))
    with ThreadPoolExecutor(8) as executor:
        lease_batches = executor.map(lambda _: lease_jobs(job_queue, 99, 99), range(8))
    assert sorted(lease.job.name for leases in lease_batches for lease in leases) == names
    job_queue.database.engine.dispose()
