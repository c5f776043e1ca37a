"""Provides the lease, inbox and run index of topics that are stored in a database."""

from collections.abc import Callable
from contextlib import suppress
from copy import replace

import msgspec
from filelock import FileLock, Timeout

from bot.engine.budget.ledger import Ledger
from bot.engine.control import RunControl, build_control_events
from bot.engine.events import UserMessageSent
from bot.engine.report import Report
from bot.engine.report_builder import build_report
from bot.engine.run import Run, get_run, list_runs
from bot.engine.user_input import InputProvided
from bot.errors import InputError
from bot.journal.journal import Event, Journal
from bot.journal.store import Store
from bot.journal.topic_name import TopicKind, TopicName
from bot.masking import mask_secrets
from bot.runtime.channels import Publisher
from bot.runtime.inbox_consumer import InboxConsumer
from bot.runtime.resources import HostResources
from bot.storage.database import Database
from bot.storage.inbox import Inbox
from bot.storage.run_index import RunIndex, RunRecord

# Longer than another process holds the lock to evaluate `FileLease.is_held`.
LOCK_TIMEOUT_SEC = 0.2


class TopicDatabase:
    def __init__(self, resources: HostResources, database: Database | None = None) -> None:
        self.resources = resources
        self.database = database or Database.from_sqlite_file(
            resources.state_directory / "proofbot.db"
        )
        self.run_index = RunIndex(self.database)

    def create_lease(self, topic: str) -> FileLease:
        lock_path = self.resources.get_state_path("locks", topic)
        return FileLease(FileLock(lock_path, thread_local=False), self.database.open_store(topic))

    def open_ledger(
        self, repository: str, open_store: Callable[[str], Store] | None = None
    ) -> Ledger:
        open_store = open_store or self.database.open_store
        return Ledger(lambda month: open_store(str(TopicName(TopicKind.LEDGER, month, repository))))

    def create_channel(self, topic: str) -> InboxConsumer[RunControl]:
        return _DatabaseChannel(self, topic)

    def load_run(self, run_record: RunRecord) -> Run:
        """Load the run for reading only. Writing requires the lease."""
        return get_run(Journal(self.database.open_store(run_record.topic)), run_record.id)

    def load_report(self, run_record: RunRecord) -> Report:
        if run_record.status == "running":
            return build_report(self.load_run(run_record))
        return msgspec.json.decode(run_record.report, type=Report)

    def send_control(self, run_record: RunRecord, control: RunControl) -> None:
        """Queue `control` for the lease holder. Raise InputError if the run's state forbids it."""
        run = self.load_run(run_record)
        self.resources.register_secrets(run.plan.config)
        control = replace(control, text=mask_secrets(control.text))
        first_event = build_control_events(run, control)[0]
        if isinstance(first_event, InputProvided) and control.action in ("approve", "deny"):
            # Pin the id: when `control` is read, the only open request may be a different one.
            control = replace(control, text=first_event.request_id)
        self.create_channel(run_record.topic).enqueue_message(control)

    def index_run(self, topic: str, run: Run) -> None:
        report, origin = build_report(run), run.start_event.origin
        run_record = RunRecord(
            report.id,
            topic,
            # The App's key, since `origin` has the repository's name at the start of the run.
            TopicName.from_string(topic).repository or origin.repository,
            origin.issue_number,
            report.recipe,
            report.status,
            report.verdict,
            report.started_at,
            report.usage.cost_usd,
            msgspec.json.encode(report).decode(),
        )
        self.run_index.upsert_run(run_record)


class FileLease:
    """A lease on a file lock, which the kernel releases when the process exits."""

    def __init__(self, lock: FileLock, store: Store) -> None:
        self._lock = lock
        self._store = store

    @property
    def is_held(self) -> bool:
        with suppress(Timeout), self._lock.acquire(timeout=0):
            return False
        return True

    def open_store(self) -> Store | None:
        with suppress(Timeout):
            self._lock.acquire(timeout=LOCK_TIMEOUT_SEC)
            return self._store
        return None

    def acquire_or_verify(self, on_loss: Callable[[], None]) -> None:
        """Do nothing: `open_store` acquired the lock, and it cannot be lost."""

    def release(self) -> None:
        self._lock.release()


class _DatabaseChannel(InboxConsumer[RunControl], Publisher):
    def __init__(self, topic_database: TopicDatabase, topic: str) -> None:
        self._topic_database = topic_database
        self._topic_name = topic
        super().__init__(Inbox(topic_database.database, topic), RunControl)

    def build_events(
        self, journal: Journal, message: RunControl, message_id: int
    ) -> list[tuple[str, Event]]:
        try:
            events = build_control_events(get_run(journal, message.run_id), message)
        except InputError:
            # The run advanced while the message waited. A user's text is recorded regardless.
            events = (
                [UserMessageSent(message.text, message.author)] if message.action == "tell" else []
            )
        return [(message.run_id, event) for event in events]

    def needs_publishing(self, journal: Journal) -> bool:
        """Return whether the index is stale, as after a crash between an event and indexing."""
        return bool(self._list_runs_to_reindex(journal))

    def publish_state(self, journal: Journal) -> None:
        for run in list_runs(journal):
            self._topic_database.index_run(self._topic_name, run)

    def sync_state(self, journal: Journal) -> None:
        self.ingest_events(journal)
        for run in self._list_runs_to_reindex(journal):
            self._topic_database.index_run(self._topic_name, run)

    def _list_runs_to_reindex(self, journal: Journal) -> list[Run]:
        indexed_statuses = self._topic_database.run_index.get_run_statuses(self._topic_name)
        return [run for run in list_runs(journal) if indexed_statuses.get(run.id) != run.status]
