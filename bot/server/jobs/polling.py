"""Polls a repository for commands and pushes for which GitHub attempted no webhook delivery."""

import copy
import logging
import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from bot.github import payloads
from bot.github.repository import GitHubRepository
from bot.github.webhooks import WebhookEvent
from bot.pull_requests.repository_context import RepositoryContext
from bot.server.context import ServerContext
from bot.server.webhook_store import build_deduplication_key, build_last_event_key

COMMENT_URL_PATTERN = re.compile(r"/(issues|pull)/(\d+)#")
# GitHub's list endpoints are eventually consistent.
OVERLAP_SEC = 60

log = logging.getLogger(__name__)


def poll_repository(server_context: ServerContext, repository_context: RepositoryContext) -> float:
    """Store the repository's events that had no webhook, and return the next poll time.

    This costs two paginated list requests.
    """
    timings, timestamp_store = server_context.timings, server_context.timestamp_store
    repository, key = repository_context.repository, repository_context.repository_key
    now = time.time()
    last_poll_key = f"surveyed/{key}"
    last_poll_at = timestamp_store.get_timestamp(last_poll_key)
    last_event_at = timestamp_store.get_timestamp(build_last_event_key(key)) or 0
    since = (last_poll_at or now - timings.min_poll_interval_sec) - OVERLAP_SEC
    push_events = list(_iter_push_events(repository, key))
    command_events = list(_iter_command_events(repository, key, since))
    # The first poll only records the heads, so that pull requests older than the App's
    # installation are not reviewed.
    for webhook_event in push_events + command_events if last_poll_at else command_events:
        _store_missed_event(server_context, webhook_event)
    with server_context.database.begin_transaction():
        # Refreshing these keys prevents the head of an open pull request from expiring.
        for webhook_event in push_events:
            timestamp_store.set_timestamp(build_deduplication_key(webhook_event), now)
        timestamp_store.set_timestamp(last_poll_key, now)
    return now + timings.compute_poll_interval(idle_sec=now - last_event_at)


def _store_missed_event(server_context: ServerContext, webhook_event: WebhookEvent) -> None:
    deduplication_key = build_deduplication_key(webhook_event)
    if server_context.timestamp_store.get_timestamp(deduplication_key) is not None:
        return
    if server_context.webhook_store.store_event(copy.replace(webhook_event, id=deduplication_key)):
        server_context.metrics.webhook_counter.labels("recovered").inc()
        log.info("Polling found an event that had no webhook: %s.", deduplication_key)


def _iter_push_events(repository: GitHubRepository, key: str) -> Iterator[WebhookEvent]:
    for pull_request in repository.list_open_pull_requests():
        yield WebhookEvent(
            name="pull_request",
            action="synchronize",
            repository=key,
            sender=pull_request.author,
            issue_numbers=(pull_request.number,),
            is_pull_request=True,
            head_sha=pull_request.head_sha,
            branch=pull_request.head_ref,
        )


def _iter_command_events(
    repository: GitHubRepository, key: str, since: float
) -> Iterator[WebhookEvent]:
    since_text = f"{datetime.fromtimestamp(since, UTC):%Y-%m-%dT%H:%M:%SZ}"
    comment_payloads = repository.client.iter_resources(
        f"{repository.api_path}/issues/comments", payloads.CommentPayload, since=since_text
    )
    for comment in (payload.convert_to_model("issue") for payload in comment_payloads):
        url_match = COMMENT_URL_PATTERN.search(comment.url)
        if url_match and not (comment.is_edited or comment.is_bot):
            webhook_event = WebhookEvent(
                name="issue_comment",
                action="created",
                repository=key,
                sender=comment.author,
                issue_numbers=(int(url_match[2]),),
                is_pull_request=url_match[1] == "pull",
                comment=comment,
            )
            if webhook_event.may_contain_command:
                yield webhook_event
