"""The `Run` objects that a journal's users share."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.engine.events import NodeEnded, NodeOutcome, RunEnded, RunRetried
from bot.engine.run import list_runs
from tests.support.samples import make_command


@pytest.fixture
def journal(local_runner):
    local_runner.start_run(make_command("a", "true"))
    return local_runner.run_state.journal


def test_list_runs_returns_same_run_for_same_journal(journal):
    assert list_runs(journal)[0] is list_runs(journal)[0]


def test_list_runs_returns_separate_run_for_reloaded_journal(journal, local_runner):
    assert list_runs(journal)[0] is not list_runs(local_runner.run_state.journal)[0]


def test_shared_run_reflects_later_events(journal):
    (run,) = list_runs(journal)
    assert run.status == "running"
    run.log.append_events(RunEnded(NodeOutcome("failed"), run.snapshot))
    assert run.status == "failed"
    run.log.append_events(RunRetried())
    assert run.status == "running"


def test_shared_run_keeps_latest_outcome_under_concurrent_reads(journal):
    (run,) = list_runs(journal)

    def append_then_read(index):
        outcome = NodeOutcome(output=str(index), artifacts={str(index): "path"})
        journal.append_events(NodeEnded("a", outcome, run.snapshot), run_id=run.id, path="a")
        return str(index) in run.artifacts

    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(append_then_read, range(64)))
    assert run.find_node_outcome("a") == journal.find_last_entry(NodeEnded).event.outcome
