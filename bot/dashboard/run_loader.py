"""Loads a run for display, after checking that the viewer has access."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from flask import abort

from bot.dashboard.auth import get_viewer
from bot.engine.report import Report
from bot.engine.report_builder import build_report
from bot.engine.run import Run, get_run
from bot.journal.journal import Journal
from bot.runtime.artifacts import Artifact, ArtifactsStored, get_stored_artifacts
from bot.runtime.topic_database import TopicDatabase
from bot.storage.inbox import Inbox
from bot.storage.run_index import RunRecord

MAX_CACHED_JOURNALS = 8


@dataclass(frozen=True)
class RunView:
    """The state of a run at the time of one request."""

    run_record: RunRecord
    run: Run
    last_sequence: int
    has_pending_control: bool
    # The status is "running", but no local process holds the lease.
    is_orphaned: bool

    @property
    def version(self) -> str:
        """A value that changes whenever the run's pages change."""
        return f"{self.last_sequence}.{self.has_pending_control:d}.{self.is_orphaned:d}"

    @property
    def is_controllable(self) -> bool:
        """Whether this host owns the run. `proofbot ui` and the App can share a database."""
        return self.run_record.is_local == get_viewer().is_local

    @cached_property
    def report(self) -> Report:
        return build_report(self.run)

    @cached_property
    def stored_artifacts(self) -> ArtifactsStored | None:
        return get_stored_artifacts(self.run.journal).get(self.run.id)

    @property
    def artifacts(self) -> tuple[Artifact, ...]:
        return self.stored_artifacts.artifacts if self.stored_artifacts else ()


class RunLoader:
    """Caches recently used journals, so that polling reads only new records."""

    def __init__(self, topic_database: TopicDatabase) -> None:
        self._topic_database = topic_database
        self._get_cached_journal = lru_cache(MAX_CACHED_JOURNALS)(self._open_journal)

    def load_run_view(self, run_id: str) -> RunView:
        """Return the run `run_id`. Abort with 404 if it is missing or the viewer lacks access."""
        record = self._topic_database.run_index.get_run(run_id)
        if record is None or not get_viewer().can_view(record.repository):
            abort(404, "The run does not exist, or you do not have access to it.")
        has_pending_control = bool(
            Inbox(self._topic_database.database, record.topic).list_messages()
        )
        is_idle = record.is_local and not self._topic_database.create_lease(record.topic).is_held
        journal = self._get_cached_journal(record.topic, record.id)
        journal.load_new_records()
        run = get_run(journal, record.id)
        is_orphaned = is_idle and run.status == "running"
        return RunView(record, run, journal.last_sequence, has_pending_control, is_orphaned)

    def _open_journal(self, topic: str, _run_id: str) -> Journal:
        """Open the journal of `topic`.

        `_run_id` is part of the cache key, because a deleted topic's name can be reused.
        """
        return Journal(self._topic_database.database.open_store(topic))
