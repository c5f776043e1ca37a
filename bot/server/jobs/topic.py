"""Processes one topic under a job lease."""

import copy
import logging
import time

from bot.bots.github.issue_channel import IssueChannel
from bot.bots.inbox import BotCommandInbox
from bot.bots.keys import parse_bot_key
from bot.cancellation import CancellationToken
from bot.journal.journal import Journal
from bot.pull_requests.channel import CommandChannel
from bot.pull_requests.repository_context import RepositoryContext
from bot.runtime.artifacts import ArtifactRecorder
from bot.runtime.channels import Channel, Poller
from bot.runtime.processor import process_topic
from bot.server.context import ServerContext
from bot.server.job_keys import build_topic_job, get_topic_key, get_webhook_inbox_name
from bot.server.jobs.lease import JobLeaseGuard
from bot.server.jobs.retention import delete_expired_topic
from bot.storage.inbox import Inbox
from bot.topics.github import GitHubTopicFactory
from bot.topics.routing import create_issue_context

BOT_POLL_INTERVAL_SEC = 5

log = logging.getLogger(__name__)


def run_topic_job(
    server_context: ServerContext,
    repository_context: RepositoryContext,
    lease_guard: JobLeaseGuard,
    cancel: CancellationToken,
) -> float | None:
    """Process the topic that `lease_guard` protects, and return its next due time, if any."""
    job = lease_guard.job_lease.job
    topic_database = server_context.topic_database
    issue_context = create_issue_context(repository_context, get_topic_key(job))
    webhook_inbox = Inbox(topic_database.database, get_webhook_inbox_name(job))
    host_channels: list[Channel] = [
        lease_guard,
        ArtifactRecorder(repository_context.resources),
        topic_database.create_channel(job.name),
    ]
    if bot_name := parse_bot_key(issue_context.topic_key):
        host_channels.append(BotCommandInbox(topic_database.database, job.name, bot_name))
    topic_factory = _create_topic_factory(server_context, repository_context, lease_guard)
    topic, command_channel = topic_factory.create_topic(
        issue_context, lease_guard, webhook_inbox, host_channels
    )
    channels = [*topic.channels, _InboxPoller(webhook_inbox, command_channel)]
    due_times: list[float] = []
    journal = process_topic(
        copy.replace(topic, channels=channels, schedule_processing=due_times.append), cancel
    )
    assert journal is not None, "JobLeaseGuard.open_store never returns None"
    # If lease loss interrupted the processing, work may remain.
    lease_guard.raise_if_lost()
    for error in command_channel.start_errors:
        log.info("Rejected a run request: %s", error, extra={"item": job.name})
    topic_factory.notify_owning_bot(issue_context.topic_key, cancel)
    if due_times:
        return due_times[-1]
    # A bot's topic holds its memory, so it never expires.
    return None if bot_name else delete_expired_topic(server_context, job, issue_context, journal)


def _create_topic_factory(
    server_context: ServerContext, repository_context: RepositoryContext, lease_guard: JobLeaseGuard
) -> GitHubTopicFactory:
    repository = lease_guard.job_lease.job.repository
    job_queue = server_context.job_queue
    return GitHubTopicFactory(
        repository_context,
        server_context.topic_database.open_ledger(repository, lease_guard.open_guarded_store),
        lambda key: lease_guard.open_guarded_store(build_topic_job(repository, key).name),
        lambda key, _: job_queue.schedule_job(build_topic_job(repository, key)),
        time.time,
        BOT_POLL_INTERVAL_SEC,
    )


class _InboxPoller(Poller):
    """Syncs the command channel as soon as a webhook arrives while runs are executing."""

    interval_sec = 0.5

    def __init__(
        self, webhook_inbox: Inbox, command_channel: CommandChannel | IssueChannel
    ) -> None:
        self._webhook_inbox = webhook_inbox
        self._command_channel = command_channel
        self._seen_message_ids: set[int] = set()

    def sync_state(self, journal: Journal) -> None:
        message_ids = {message_id for message_id, _ in self._webhook_inbox.list_messages()}
        new_message_ids = message_ids - self._seen_message_ids
        self._seen_message_ids = message_ids
        if new_message_ids:
            self._command_channel.sync_state(journal, force_read=True)
