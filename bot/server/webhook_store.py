"""Stores webhooks with group commit: concurrent webhooks share one transaction and one fsync."""

import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import msgspec

from bot.github.webhooks import WebhookEvent
from bot.pull_requests.triggers import REVIEW_TRIGGER_ACTIONS
from bot.server.job_keys import build_polling_job, build_routing_job
from bot.storage.inbox import Inbox
from bot.storage.job_queue import JobQueue
from bot.storage.timestamps import TimestampStore


def build_deduplication_key(event: WebhookEvent) -> str:
    """Return the key that identifies a command or push across webhooks and polling.

    Return "" for any other `event`.
    """
    if event.comment and event.may_contain_command:
        return f"command/{event.repository}/{event.comment.key}"
    if event.name == "pull_request" and event.action in REVIEW_TRIGGER_ACTIONS:
        return f"head/{event.repository}/{event.issue_numbers[0]}/{event.head_sha}"
    return ""


def build_last_event_key(repository: str) -> str:
    """Return the timestamp key for the latest event of `repository`."""
    return f"news/{repository}"


@dataclass(eq=False)
class _PendingWebhook:
    event: WebhookEvent
    # None until the webhook is committed.
    is_new: bool | None = None


class WebhookStore:
    def __init__(
        self, job_queue: JobQueue, timestamp_store: TimestampStore, poll_delay_sec: float
    ) -> None:
        self._job_queue = job_queue
        self._timestamp_store = timestamp_store
        self._poll_delay_sec = poll_delay_sec
        self._pending_webhooks: deque[_PendingWebhook] = deque()
        self._write_executor = ThreadPoolExecutor(1)

    def store_event(self, event: WebhookEvent) -> bool:
        """Block until `event` is committed. Return False if it is a duplicate."""
        webhook = _PendingWebhook(event)
        self._pending_webhooks.append(webhook)
        self._write_executor.submit(self._commit_batch, webhook).result()
        return bool(webhook.is_new)

    def _commit_batch(self, required_webhook: _PendingWebhook) -> None:
        """Commit all pending webhooks, unless an earlier batch included `required_webhook`."""
        if required_webhook.is_new is not None:
            return
        pending = [self._pending_webhooks.popleft() for _ in range(len(self._pending_webhooks))]
        batch = dict.fromkeys([required_webhook, *pending])
        now = time.time()
        with self._job_queue.database.begin_transaction():
            new_webhooks = [
                webhook
                for webhook in batch
                if self._timestamp_store.add_timestamp(f"webhook/{webhook.event.id}")
            ]
            for webhook in new_webhooks:
                self._post_event(webhook.event)
            # A consistent lock order prevents deadlocks between servers.
            for repository in sorted({webhook.event.repository for webhook in new_webhooks}):
                self._schedule_repository_jobs(repository, now)
        for webhook in batch:
            webhook.is_new = webhook in new_webhooks

    def _post_event(self, event: WebhookEvent) -> None:
        inbox = Inbox(self._job_queue.database, build_routing_job(event.repository).name)
        inbox.post_message(msgspec.json.encode(event).decode())
        if deduplication_key := build_deduplication_key(event):
            self._timestamp_store.add_timestamp(deduplication_key)

    def _schedule_repository_jobs(self, repository: str, now: float) -> None:
        self._job_queue.schedule_job(build_routing_job(repository))
        self._job_queue.schedule_job(build_polling_job(repository), now + self._poll_delay_sec)
        self._timestamp_store.set_timestamp(build_last_event_key(repository), now)
