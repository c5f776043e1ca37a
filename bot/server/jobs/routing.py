"""Routes one repository's webhooks to their topics, in arrival order."""

import logging
import time

import msgspec

from bot.bots.github.labels import fetch_bot_keys
from bot.bots.keys import parse_bot_key
from bot.cancellation import CancellationToken
from bot.github.errors import GitHubError, GitHubUnavailable
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Journal
from bot.pull_requests.repository_context import RepositoryContext
from bot.server.job_keys import build_routing_job, build_topic_job, get_webhook_inbox_name
from bot.server.jobs.lease import JobLeaseGuard
from bot.storage.inbox import Inbox
from bot.storage.job_queue import Job, JobQueue
from bot.topics.routing import route_event

# Webhooks that are routed within this interval share one transaction.
BATCH_INTERVAL_SEC = 0.1

log = logging.getLogger(__name__)


class WebhookRouter:
    def __init__(
        self, job_queue: JobQueue, repository_context: RepositoryContext, lease_guard: JobLeaseGuard
    ) -> None:
        self._job_queue = job_queue
        self._lease_guard = lease_guard
        self._repository_context = repository_context
        self._repository = repository_context.repository_key
        self._inbox = Inbox(job_queue.database, build_routing_job(self._repository).name)
        # Maps an inbox message's id to its body and its destination jobs.
        self._pending_routes: dict[int, tuple[str, list[Job]]] = {}
        self._routing_errors: list[GitHubError] = []

    def route_webhooks(self, cancel: CancellationToken) -> None:
        """Move each webhook from the repository's inbox to the inboxes of its topics.

        A GitHub outage stops routing. If GitHub rejects a request for one webhook, that webhook
        stays in the inbox, and the error is raised after the others have been routed.
        """
        committed_at = time.monotonic()
        try:
            for message_id, body in self._inbox.list_messages():
                cancel.raise_if_cancelled()
                self._route_webhook(message_id, body)
                if time.monotonic() - committed_at >= BATCH_INTERVAL_SEC:
                    self._commit_batch()
                    committed_at = time.monotonic()
        finally:
            self._commit_batch()
        if self._routing_errors:
            raise self._routing_errors[0]

    def _route_webhook(self, message_id: int, body: str) -> None:
        try:
            webhook_event = msgspec.json.decode(body, type=WebhookEvent)
            self._pending_routes[message_id] = body, self._resolve_topic_jobs(webhook_event)
        except GitHubError as error:
            if isinstance(error, GitHubUnavailable) or error.status == 401:
                raise
            if error.is_not_found:
                log.warning("Dropped a webhook for a deleted resource: %s", error)
                self._pending_routes[message_id] = body, []
            else:
                self._routing_errors.append(error)

    def _resolve_topic_jobs(self, event: WebhookEvent) -> list[Job]:
        issue_contexts = route_event(self._repository_context, event, self._load_read_only_journal)
        topic_keys = [issue_context.topic_key for issue_context in issue_contexts]
        if event.name == "push" or (event.comment and not event.may_contain_command):
            # These events cannot start a run, so skip unknown topics to save requests.
            topic_keys = [
                key for key in topic_keys if parse_bot_key(key) or self._has_topic_job(key)
            ]
        if event.name == "push" and event.branch == event.default_branch:
            # The push may have added a bot definition, whose timers must be scheduled.
            topic_keys += fetch_bot_keys(self._repository_context)
        return [build_topic_job(self._repository, key) for key in topic_keys]

    def _has_topic_job(self, topic_key: str) -> bool:
        job = build_topic_job(self._repository, topic_key)
        is_pending = any(job in jobs for _, jobs in self._pending_routes.values())
        return is_pending or self._job_queue.has_job(job)

    def _load_read_only_journal(self, topic_key: str) -> Journal:
        job = build_topic_job(self._repository, topic_key)
        return Journal(self._job_queue.database.open_store(job.name))

    def _commit_batch(self) -> None:
        database = self._job_queue.database
        self._lease_guard.raise_if_lost()
        with database.begin_transaction():
            for body, jobs in self._pending_routes.values():
                for job in jobs:
                    Inbox(database, get_webhook_inbox_name(job)).post_message(body)
                    self._job_queue.schedule_job(job)
            self._inbox.delete_messages(*self._pending_routes)
        self._pending_routes = {}
