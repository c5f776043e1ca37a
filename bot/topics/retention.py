"""Decides when a topic's stored state may be deleted."""

import time

from bot.journal.journal import Journal
from bot.pull_requests.issue_context import IssueContext


def is_topic_expired(issue_context: IssueContext, journal: Journal, retention_sec: float) -> bool:
    """Return whether the topic is closed, and `journal` has been idle for `retention_sec`."""
    return time.time() - journal.updated_at > retention_sec and issue_context.is_finished(journal)
