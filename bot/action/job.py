"""Processes the topics that one Actions job's event affects, alongside concurrent jobs."""

import copy
import time
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from bot.action.ref_lease import LEDGER_KEY_PREFIX, RefLease, RefTopicStore, is_event_ref
from bot.bots.github.labels import fetch_bot_keys
from bot.bots.keys import parse_bot_key
from bot.cancellation import CancellationToken
from bot.engine.budget.ledger import LEDGER_RETENTION_SEC
from bot.engine.run import list_runs
from bot.errors import ProofbotError, WaitSuspension
from bot.github.errors import GitHubError
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Journal
from bot.journal.store import WriteConflict
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState
from bot.runtime.processor import process_topic
from bot.storage.encrypted_refs import STATE_REF_PREFIX
from bot.storage.ref_store import RefStore
from bot.topics.github import GitHubTopicFactory
from bot.topics.retention import is_topic_expired
from bot.topics.routing import create_issue_context, route_event

# How long the state of a closed issue or pull request is retained.
STATE_RETENTION_SEC = 14 * 24 * 3600
# Each poll between a bot and a worker costs a git fetch.
BOT_POLL_INTERVAL_SEC = 15
# The key for events that could not be routed to a topic because the GitHub API failed.
UNROUTED_KEY = "unrouted"
# Only makes a bot or its worker process its topic. No handler uses the name, which is stored.
BOT_NOTIFICATION_EVENT = WebhookEvent(name="crew")


class AlreadyReported(ProofbotError):
    """An error that was already posted on the issue or pull request."""


@dataclass
class ActionJob:
    """One Actions job. An error in one topic does not stop the processing of the others."""

    repository_context: RepositoryContext
    topic_store: RefTopicStore
    cancel: CancellationToken
    journals: list[Journal] = field(default_factory=list)
    errors: list[ProofbotError | WaitSuspension] = field(default_factory=list)
    # Only a `schedule` event runs bots' timers.
    is_scheduled: bool = False
    # The Unix time of the newest journal entry that the scan of a `schedule` event has seen.
    last_activity_time: float = 0

    def handle_event(self, webhook_event: WebhookEvent) -> None:
        self.is_scheduled = webhook_event.name == "schedule"
        if webhook_event.name == "schedule":
            self._scan_topics(webhook_event)
        else:
            try:
                issue_contexts = route_event(
                    self.repository_context, webhook_event, self.topic_store.load_read_only
                )
            except (GitHubError, WaitSuspension) as error:
                self._defer_event(UNROUTED_KEY, msgspec.json.encode(webhook_event).decode(), error)
                raise
            self._deliver_to_topics(issue_contexts, webhook_event)

    def _deliver_to_topics(
        self, issue_contexts: list[IssueContext], webhook_event: WebhookEvent
    ) -> None:
        for issue_context in issue_contexts:
            self._deliver_event(issue_context, webhook_event)
            self.topic_factory.notify_owning_bot(issue_context.topic_key, self.cancel)

    def _defer_event(self, key: str, event_json: str, error: Exception) -> None:
        """Store the event for a later job if `error` is transient.

        Git may be available while the API is not.
        """
        if isinstance(error, WaitSuspension) or (
            isinstance(error, GitHubError) and not error.is_permanent
        ):
            with suppress(GitHubError):
                self.topic_store.enqueue_event(key, event_json)

    @property
    def topic_factory(self) -> GitHubTopicFactory:
        topic_store = self.topic_store
        clock = time.time if self.is_scheduled else None
        return GitHubTopicFactory(
            self.repository_context,
            topic_store.ledger,
            topic_store.open_store,
            self._notify_topic,
            clock,
            BOT_POLL_INTERVAL_SEC,
        )

    def _notify_topic(self, key: str, cancel: CancellationToken) -> None:
        """Process the topic `key`, which is a bot or a worker, in this job."""
        copy.replace(self, cancel=cancel)._deliver_event(
            create_issue_context(self.repository_context, key), BOT_NOTIFICATION_EVENT
        )

    def _deliver_event(self, issue_context: IssueContext, webhook_event: WebhookEvent) -> None:
        """Process the topic with `webhook_event`.

        If another job holds the lease, enqueue the event and wait until that job consumes it.
        """
        event_json: str | None = msgspec.json.encode(webhook_event).decode()
        event_ref = ""
        while True:
            lease = RefLease(self.topic_store, issue_context.topic_key, event_json)
            if self._try_process_topic(issue_context, lease):
                return
            is_consumed = event_ref and event_ref not in dict(lease.list_messages())
            if is_consumed or (
                webhook_event.name == "schedule" and lease.store.manifest.leased_until
            ):
                return
            if event_json:
                event_ref = self.topic_store.enqueue_event(issue_context.topic_key, event_json)
                event_json = None
            else:
                self.cancel.sleep_unless_cancelled(self.topic_store.timing.poll_interval_sec)
            issue_context.clear_cache()

    def _try_process_topic(self, issue_context: IssueContext, lease: RefLease) -> bool:
        """Process the topic, and return False if another job holds its lease."""
        topic, command_channel = self.topic_factory.create_topic(
            issue_context, lease=lease, webhook_inbox=lease
        )
        try:
            journal = process_topic(topic, self.cancel)
        except WriteConflict:
            return False
        except (ProofbotError, WaitSuspension) as error:
            self.errors.append(error)
            if lease.own_event:
                self._defer_event(issue_context.topic_key, lease.own_event, error)
            return True
        self.errors += [AlreadyReported(str(failure)) for failure in command_channel.start_errors]
        self.journals += [journal] if journal else []
        return journal is not None

    def _scan_topics(self, webhook_event: WebhookEvent) -> None:
        """Process the topics that are waiting or abandoned, and delete the expired ones."""
        fetched_refs = self.topic_store.refs.fetch_refs()
        refs_by_key: dict[str, dict[str, str]] = {}
        for ref, commit in fetched_refs.items():
            key = ref.removeprefix(f"{STATE_REF_PREFIX}/").partition("/")[0]
            refs_by_key.setdefault(key, {})[ref] = commit
        for key, refs in refs_by_key.items():
            try:
                if key == UNROUTED_KEY:
                    self._route_deferred_events()
                else:
                    self._maintain_topic(key, refs, webhook_event)
            except ProofbotError as error:
                self.errors.append(error)
        # Process bots last, so that they see their workers' latest reports.
        for key in sorted(
            {*fetch_bot_keys(self.repository_context), *filter(parse_bot_key, refs_by_key)}
        ):
            self._deliver_event(create_issue_context(self.repository_context, key), webhook_event)

    def _route_deferred_events(self) -> None:
        for ref, body in RefLease(self.topic_store, UNROUTED_KEY, None).list_messages():
            webhook_event = msgspec.json.decode(body, type=WebhookEvent)
            try:
                issue_contexts = route_event(
                    self.repository_context, webhook_event, self.topic_store.load_read_only
                )
            except GitHubError as error:
                if not error.is_permanent:
                    raise
                issue_contexts = []  # the issue was deleted
            for issue_context in issue_contexts:
                self.topic_store.enqueue_event(issue_context.topic_key, body)
            self.topic_store.refs.remote.push_refs({ref: ""})
            self._deliver_to_topics(issue_contexts, WebhookEvent(name="schedule"))

    def _maintain_topic(self, key: str, refs: dict[str, str], webhook_event: WebhookEvent) -> None:
        store = RefStore(self.topic_store.refs, key, refs)
        journal = Journal(store)
        self.last_activity_time = max(self.last_activity_time, journal.updated_at)
        issue_context = create_issue_context(self.repository_context, key)
        has_queued_events = any(map(is_event_ref, refs))
        retention_sec = (
            LEDGER_RETENTION_SEC if key.startswith(LEDGER_KEY_PREFIX) else STATE_RETENTION_SEC
        )
        is_in_use = has_queued_events or store.manifest.leased_until > 0
        is_expired = not is_in_use and is_topic_expired(issue_context, journal, retention_sec)
        if is_expired and not self.topic_factory.is_active_bot_topic(key):
            self.topic_store.refs.remote.push_refs(dict.fromkeys(refs, ""), refs)
            return
        if store.needs_key_rotation and not is_in_use:
            with suppress(WriteConflict):  # the other writer has re-encrypted it
                store.push_state(None)
        has_active_runs = any(not run.end_entry for run in list_runs(journal))
        if (
            is_in_use
            or has_active_runs
            or PullRequestState.from_journal(journal).has_unpublished_events
        ):
            self._deliver_event(issue_context, webhook_event)
