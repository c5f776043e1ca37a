"""A view of a topic's GitHub events. It reads only the journal and makes no API requests."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

from bot.engine.events import RunStarted
from bot.engine.run import Run, list_runs
from bot.github.markers import CHECK_NAME
from bot.github.models import Comment, CommentCursor
from bot.journal.journal import Event, Journal, JournalEntry
from bot.pull_requests.events import (
    BackupBranchPushed,
    CheckOverridden,
    CheckRunPublished,
    CommentCursorCreated,
    CommentProcessed,
    CommentPublished,
    CommentQueued,
    HeadSynced,
    PublishCompleted,
    PullRequestOpened,
    PullRequestPending,
    PushApproved,
    StartRejected,
    WorkDiscarded,
    WriteCompleted,
)
from bot.pull_requests.rendering.summary import CheckOverride
from bot.verification.events import CiReported, FindingDismissed

# These events change the published state, as do all events that belong to a run.
PUBLISHED_EVENT_TYPES = (
    CommentQueued,
    StartRejected,
    CheckOverridden,
    FindingDismissed,
    CiReported,
)
_INDEXED_EVENT_TYPES: tuple[type[Event], ...] = (
    BackupBranchPushed,
    CheckOverridden,
    CheckRunPublished,
    CommentCursorCreated,
    CommentProcessed,
    CommentPublished,
    CommentQueued,
    HeadSynced,
    PullRequestPending,
    PushApproved,
    RunStarted,
    WorkDiscarded,
    WriteCompleted,
)

# A check run's source_id and commit.
type CheckRunKey = tuple[str, str]


class PullRequestState:
    """Thread-safe. Queries first index any new events, and return copies of collections."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._lock = threading.Lock()
        self._index = _EventIndex()
        self._last_indexed_sequence = 0

    @classmethod
    def from_journal(cls, journal: Journal) -> Self:
        """Return the instance that all readers of `journal` share."""
        return journal.get_view(cls.__name__, lambda: cls(journal))

    # The pull request that the topic opened

    @property
    def proposed_branch(self) -> str | None:
        pending = self._find_event_since_issue_run(PullRequestPending)
        return pending.branch if pending else None

    @property
    def opened_pull_request(self) -> PullRequestOpened | None:
        return self._find_event_since_issue_run(PullRequestOpened)

    # Commits

    def list_synced_heads(self, run: Run) -> list[str]:
        """Return the pull request heads that `run` has continued from, newest first."""
        with self._read_index() as index:
            return index.synced_heads_by_run.get(run.id, [])[::-1]

    def get_pushing_run_ids(self, commit: str) -> set[str]:
        """Return the ids of the runs that pushed `commit` to a pull request."""
        with self._read_index() as index:
            return set(index.pushing_runs_by_commit.get(commit, ()))

    def is_on_github(self, run: Run, commit: str) -> bool:
        with self._read_index() as index:
            return commit == run.start_event.snapshot.commit or commit in index.synced_heads

    def get_last_discard_sequence(self, run: Run) -> int:
        """Return the sequence number of the last WorkDiscarded event for `run`, or 0."""
        with self._read_index() as index:
            return index.discard_sequence_by_run.get(run.id, 0)

    def is_push_approved(self, commit: str) -> bool:
        with self._read_index() as index:
            return commit in index.approved_commits

    def find_last_backup(self, run: Run) -> BackupBranchPushed | None:
        with self._read_index() as index:
            return index.backup_by_run.get(run.id)

    def get_last_pushed_commit(self, branch: str) -> str:
        """Return the commit that was last pushed to the backup branch `branch`, or ""."""
        with self._read_index() as index:
            return index.pushed_commit_by_branch.get(branch, "")

    def get_backup_branch(self, run: Run) -> str:
        """Return the branch for unpushed commits: `run.branch`, unless a pull request uses it."""
        with self._read_index() as index:
            is_in_use = (
                run.branch in index.proposed_branches and run.id in index.synced_heads_by_run
            )
        return f"{run.branch}-unfinished" if is_in_use else run.branch

    # Processed comments

    def get_comment_cursor(self, issue_number: int) -> CommentCursor | None:
        """Return the cursor of `issue_number`, or None if its comments are not read yet."""
        with self._read_index() as index:
            if issue_number not in index.cursor_start_by_issue:
                return None
            return reduce(
                CommentCursor.advance_past_comment,
                index.processed_comments_by_issue.get(issue_number, ()),
                CommentCursor.from_timestamp(index.cursor_start_by_issue[issue_number]),
            )

    @property
    def last_executed_comment(self) -> JournalEntry[CommentProcessed] | None:
        with self._read_index() as index:
            return index.last_executed_comment

    # Completed and pending writes

    @property
    def queued_comments(self) -> dict[str, JournalEntry[CommentQueued]]:
        """All queued comments by marker, including those already posted."""
        with self._read_index() as index:
            return dict(index.queued_comments)

    @property
    def completed_markers(self) -> set[str]:
        with self._read_index() as index:
            return set(index.completed_markers)

    @property
    def check_runs(self) -> dict[CheckRunKey, JournalEntry[CheckRunPublished]]:
        """The last write to each check run."""
        with self._read_index() as index:
            return dict(index.check_runs)

    def has_check_run_at(self, commit: str, timestamp: float) -> bool:
        """Return whether a check run had been published on `commit` by `timestamp`."""
        with self._read_index() as index:
            return index.first_check_time_by_commit.get(commit, math.inf) <= timestamp

    def find_active_check_run(self, commit: str) -> CheckRunPublished | None:
        """Return the newest `proofbot` check run on `commit`, which is the one GitHub uses."""
        events = (
            entry.event
            for entry in self.check_runs.values()
            if (entry.event.check_run.sha, entry.event.check_run.name) == (commit, CHECK_NAME)
        )
        return max(events, key=lambda event: event.check_run.id, default=None)

    @property
    def overrides(self) -> dict[str, JournalEntry[CheckOverridden]]:
        """The last override of each commit."""
        with self._read_index() as index:
            return dict(index.overrides)

    def find_override(self, commit: str) -> CheckOverride | None:
        entry = self.overrides.get(commit)
        return entry.event.override if entry else None

    def find_summary_comment(self, issue_number: int) -> CommentPublished | None:
        with self._read_index() as index:
            return index.summary_comment_by_issue.get(issue_number)

    @property
    def has_unpublished_events(self) -> bool:
        """Whether an event after the last PublishCompleted may require a write to GitHub."""
        journal = self._journal
        entry = journal.find_last_entry(PublishCompleted)
        published_sequence = entry.sequence if entry else 0
        has_run_events = any(
            journal.get_last_run_sequence(run.id) > published_sequence for run in list_runs(journal)
        )
        return has_run_events or any(
            journal.find_last_entry(event_type, after_sequence=published_sequence)
            for event_type in PUBLISHED_EVENT_TYPES
        )

    def _find_event_since_issue_run[E: Event](self, event_type: type[E]) -> E | None:
        """Return the last `event_type` event after the last run that started on the issue.

        Such a run starts only while the topic has no open pull request.
        """
        with self._read_index() as index:
            sequence = index.last_issue_run_sequence
        entry = self._journal.find_last_entry(event_type, after_sequence=sequence)
        return entry.event if entry else None

    @contextmanager
    def _read_index(self) -> Iterator[_EventIndex]:
        """Lock the index, add the events appended since the last call, and yield it."""
        with self._lock:
            for entry in self._journal.list_entries(
                *_INDEXED_EVENT_TYPES, after_sequence=self._last_indexed_sequence
            ):
                self._index.add_entry(entry)
                self._last_indexed_sequence = entry.sequence
            yield self._index


@dataclass
class _EventIndex:
    """The result of folding the events of _INDEXED_EVENT_TYPES in journal order."""

    last_issue_run_sequence: int = 0
    proposed_branches: set[str] = field(default_factory=set)
    synced_heads: set[str] = field(default_factory=set)
    synced_heads_by_run: dict[str, list[str]] = field(default_factory=dict)
    pushing_runs_by_commit: dict[str, set[str]] = field(default_factory=dict)
    discard_sequence_by_run: dict[str, int] = field(default_factory=dict)
    approved_commits: set[str] = field(default_factory=set)
    backup_by_run: dict[str, BackupBranchPushed] = field(default_factory=dict)
    pushed_commit_by_branch: dict[str, str] = field(default_factory=dict)

    cursor_start_by_issue: dict[int, float] = field(default_factory=dict)
    processed_comments_by_issue: dict[int, list[Comment]] = field(default_factory=dict)
    last_executed_comment: JournalEntry[CommentProcessed] | None = None

    queued_comments: dict[str, JournalEntry[CommentQueued]] = field(default_factory=dict)
    completed_markers: set[str] = field(default_factory=set)
    summary_comment_by_issue: dict[int, CommentPublished] = field(default_factory=dict)
    check_runs: dict[CheckRunKey, JournalEntry[CheckRunPublished]] = field(default_factory=dict)
    first_check_time_by_commit: dict[str, float] = field(default_factory=dict)
    overrides: dict[str, JournalEntry[CheckOverridden]] = field(default_factory=dict)

    def add_entry(self, entry: JournalEntry[Any]) -> None:
        self._index_branch_event(entry)
        self._index_comment_event(entry)
        self._index_write_event(entry)

    def _index_branch_event(self, entry: JournalEntry[Any]) -> None:
        match entry.event:
            case RunStarted(origin=origin) if origin.kind == "issue":
                self.last_issue_run_sequence = entry.sequence
            case PullRequestPending(branch=branch):
                self.proposed_branches.add(branch)
            case HeadSynced(run_id=run_id, commit=commit, pushed=pushed):
                self.synced_heads.add(commit)
                self.synced_heads_by_run.setdefault(run_id, []).append(commit)
                if pushed:
                    self.pushing_runs_by_commit.setdefault(commit, set()).add(run_id)
            case WorkDiscarded(run_id=run_id):
                self.discard_sequence_by_run[run_id] = entry.sequence
            case PushApproved(commit=commit):
                self.approved_commits.add(commit)
            case BackupBranchPushed() as backup:
                self.backup_by_run[backup.run_id] = backup
                self.pushed_commit_by_branch[backup.branch] = backup.pushed_commit

    def _index_comment_event(self, entry: JournalEntry[Any]) -> None:
        match entry.event:
            case CommentCursorCreated(issue_number=issue_number, since=since):
                start = self.cursor_start_by_issue.get(issue_number, math.inf)
                self.cursor_start_by_issue[issue_number] = min(start, since)
            case CommentProcessed(issue_number=issue_number, comment=comment, executed=executed):
                self.processed_comments_by_issue.setdefault(issue_number, []).append(comment)
                if executed:
                    self.last_executed_comment = entry

    def _index_write_event(self, entry: JournalEntry[Any]) -> None:
        match entry.event:
            case CommentQueued(marker=marker):
                self.queued_comments[marker] = entry
            case WriteCompleted(marker=marker):
                self.completed_markers.add(marker)
            case CommentPublished() as comment:
                self.summary_comment_by_issue[comment.issue_number] = comment
            case CheckRunPublished(source_id=source_id, check_run=check_run):
                self.check_runs[source_id, check_run.sha] = entry
                first_time = self.first_check_time_by_commit.get(check_run.sha, math.inf)
                self.first_check_time_by_commit[check_run.sha] = min(first_time, entry.timestamp)
            case CheckOverridden(override=override):
                self.overrides[override.commit] = entry
