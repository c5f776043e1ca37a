"""A topic's GitHub channels, which read webhooks and comments and publish results."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import msgspec

from bot.engine.budget.ledger import Ledger
from bot.engine.configuration.plan import find_configure_node
from bot.engine.node_context import PullRequestIntegration
from bot.engine.report_builder import find_evaluated_scope
from bot.engine.run import Run, list_runs
from bot.errors import InputError, WaitSuspension
from bot.github.errors import GitHubError
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Journal
from bot.pull_requests.ci import record_ci_results
from bot.pull_requests.commands.reader import (
    ensure_comment_cursor,
    iter_unread_commands,
    process_new_commands,
)
from bot.pull_requests.event_batch import EventBatch
from bot.pull_requests.integration import GitHubIntegration
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.publishing.desired_state import DesiredState
from bot.pull_requests.publishing.publisher import GitHubPublisher
from bot.pull_requests.push.backup_branch import fetch_base_commits
from bot.pull_requests.state import PullRequestState
from bot.pull_requests.triggers import handle_webhook_event
from bot.pull_requests.upstream import open_github_upstream
from bot.runtime.channels import EventSource, Poller, Publisher
lazy from bot.pull_requests.config_pull_request import ConfigPullRequestIntegration


class WebhookInbox(Protocol):
    """A topic's pending webhook events, as pairs of a handle and a JSON body."""

    def list_messages(self) -> Sequence[tuple[Any, str]]: ...

    def delete_messages(self, handle: Any, /) -> None: ...


class ReportChannel(Publisher, Poller):
    """Publishes a topic's runs without reading commands. This is sufficient for local runs."""

    interval_sec = 15

    def __init__(self, issue_context: IssueContext) -> None:
        self.issue_context = issue_context
        self.upstream = open_github_upstream(issue_context.repository_context)
        self._publishers: dict[Journal, GitHubPublisher] = {}

    def create_integration(self, run: Run) -> PullRequestIntegration:
        fetch_base_commits(self.issue_context.repository_context, run)
        if find_configure_node(run.plan):
            return ConfigPullRequestIntegration(self.issue_context)
        return GitHubIntegration(self.issue_context, run)

    def needs_publishing(self, journal: Journal) -> bool:
        return self._get_publisher(journal).has_pending_writes()

    def publish_state(self, journal: Journal) -> None:
        self._get_publisher(journal).publish_changes()

    def sync_state(self, journal: Journal) -> None:
        # Runs continue during GitHub errors. The final publish reports an error that persists.
        with suppress(GitHubError, WaitSuspension):
            self.publish_state(journal)

    def _get_publisher(self, journal: Journal) -> GitHubPublisher:
        """Return the publisher for `journal`. Each lease session opens a new journal."""
        if journal not in self._publishers:
            self._publishers = {journal: GitHubPublisher(self.issue_context, journal)}
        return self._publishers[journal]


class CommandChannel(ReportChannel, EventSource):
    """Executes comment commands and triggers, and publishes their results as a ReportChannel.

    `start_errors` has the errors of rejected starts.
    """

    def __init__(
        self, issue_context: IssueContext, ledger: Ledger, webhook_inbox: WebhookInbox
    ) -> None:
        super().__init__(issue_context)
        self.start_errors: list[InputError] = []
        self._ledger = ledger
        self._webhook_inbox = webhook_inbox
        self._last_read_at = 0.0
        self._last_read_sequence = 0
        self._has_received_webhooks = False

    def ingest_events(self, journal: Journal) -> None:
        publisher = self._get_publisher(journal)
        self._process_pending_events(journal)
        self._has_received_webhooks = False
        self._last_read_sequence = publisher.flushed_sequence = journal.last_sequence

    def sync_state(self, journal: Journal, *, force_read: bool = False) -> None:
        if force_read or time.monotonic() - self._last_read_at >= self.interval_sec / 2:
            with suppress(GitHubError, WaitSuspension):
                self._process_pending_events(journal)
        super().sync_state(journal)

    def has_pending_events(self, journal: Journal) -> bool:
        # A webhook that was processed while a watch was waiting may be relevant to that watch.
        if self._has_received_webhooks or self._webhook_inbox.list_messages():
            return True
        with suppress(GitHubError, WaitSuspension):
            has_new_entries = journal.last_sequence > self._last_read_sequence
            return has_new_entries and any(iter_unread_commands(self.issue_context, journal))
        return False

    def _process_pending_events(self, journal: Journal) -> None:
        if self._last_read_at:
            self.issue_context.clear_cache()
        self._last_read_at = time.monotonic()
        messages = self._webhook_inbox.list_messages()
        webhook_events = [msgspec.json.decode(body, type=WebhookEvent) for _, body in messages]
        batch = EventBatch(self.issue_context, journal, start_errors=self.start_errors)
        process_new_commands(batch, self._ledger, webhook_events)
        for webhook_event in webhook_events:
            handle_webhook_event(batch, webhook_event)
            if batch.events and self.issue_context.issue_number:
                ensure_comment_cursor(batch, self.issue_context.issue_number, int(time.time()))
            batch.commit_events()
        if any(event.conclusion or event.name == "schedule" for event in webhook_events):
            self._record_late_ci_results(journal)
        for handle, _ in messages:
            self._webhook_inbox.delete_messages(handle)
        self._has_received_webhooks |= bool(webhook_events)

    def _record_late_ci_results(self, journal: Journal) -> None:
        """Refresh the CI results of published runs, since CI can finish after a run has ended."""
        pull = self.issue_context.find_pull_request(journal) if list_runs(journal) else None
        if pull is None or not pull.is_open:
            return
        state = PullRequestState.from_journal(journal)
        for run in DesiredState(journal, "").runs:
            scope = find_evaluated_scope(run)
            if scope and state.is_on_github(run, scope.commit):
                record_ci_results(self.issue_context, run, scope)
