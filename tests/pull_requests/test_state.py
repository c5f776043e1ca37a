"""The incremental view of a topic's GitHub events."""

import pytest

from bot.journal.journal import Journal
from bot.pull_requests.events import CommentQueued, HeadSynced, WriteCompleted
from bot.pull_requests.state import PullRequestState
from bot.storage.database import Database


@pytest.fixture
def journal(tmp_path):
    return Journal(Database.from_sqlite_file(tmp_path / "state.db").open_store("topic"))


def test_from_journal_returns_one_state_per_journal(journal):
    state = PullRequestState.from_journal(journal)
    assert PullRequestState.from_journal(journal) is state
    assert PullRequestState.from_journal(Journal(journal.store)) is not state


def test_state_includes_events_appended_after_first_query(journal):
    state = PullRequestState.from_journal(journal)
    journal.append_events(HeadSynced("r1", "a", pushed=True))
    assert state.get_pushing_run_ids("a") == {"r1"}
    journal.append_events(HeadSynced("r2", "a", pushed=True), HeadSynced("r3", "a"))
    assert state.get_pushing_run_ids("a") == {"r1", "r2"}


def test_state_includes_events_loaded_from_another_writer(journal):
    state = PullRequestState.from_journal(journal)
    assert state.completed_markers == set()
    Journal(journal.store).append_events(WriteCompleted("first"))
    journal.load_new_records()
    assert state.completed_markers == {"first"}


def test_state_collections_are_unaffected_by_later_events(journal):
    state = PullRequestState.from_journal(journal)
    queued_comments = state.queued_comments
    journal.append_events(CommentQueued("first", 1, "Hello"))
    assert list(state.queued_comments) == ["first"]
    assert queued_comments == {}
