"""Deletes expired topics, jobs and records from the database."""

import logging
import time

from bot.engine.budget.ledger import LEDGER_RETENTION_SEC
from bot.journal.dates import DAY_SEC
from bot.journal.journal import Journal
from bot.pull_requests.issue_context import IssueContext
from bot.server.context import ServerContext
from bot.server.job_keys import get_webhook_inbox_name
from bot.storage.job_queue import Job, JobLease
from bot.topics.retention import is_topic_expired

# Covers the period in which a user can redeliver a webhook from GitHub.
MIN_TIMESTAMP_RETENTION_SEC = 7 * DAY_SEC

log = logging.getLogger(__name__)


def delete_expired_topic(
    server_context: ServerContext, job: Job, issue_context: IssueContext, journal: Journal
) -> float | None:
    """Delete the topic of `job`, which must have no pending timer, if it has expired.

    Return the time of the next expiry check, or None if no state remains.
    """
    retention_sec, now = server_context.settings.retention_sec, time.time()
    if not journal.last_sequence:
        return None
    if not is_topic_expired(issue_context, journal, retention_sec):
        expires_at = journal.updated_at + retention_sec
        return expires_at if expires_at > now else now + retention_sec
    server_context.database.delete_topic(job.name)
    return None


def delete_failing_job(server_context: ServerContext, lease: JobLease) -> bool:
    """Delete the job's data and return True if it has failed for the whole retention period.

    This happens, for example, after the App is uninstalled.
    """
    failing_since = lease.failing_since
    if failing_since is None or time.time() - failing_since < server_context.settings.retention_sec:
        return False
    with server_context.database.begin_transaction():
        if server_context.job_queue.is_lease_active(lease):
            server_context.database.delete_topic(lease.job.name)
            server_context.database.delete_topic(get_webhook_inbox_name(lease.job))
    log.error(
        "Deleted the job after %d consecutive failures.",
        lease.failure_count,
        extra={"item": lease.job.name},
    )
    return True


def delete_expired_records(server_context: ServerContext) -> None:
    """Delete expired timestamps and ledger events, which belong to no topic."""
    now = time.time()
    server_context.timestamp_store.delete_timestamps_before(
        now - max(server_context.settings.retention_sec, MIN_TIMESTAMP_RETENTION_SEC)
    )
    server_context.database.delete_ledger_events(before=now - LEDGER_RETENTION_SEC)
