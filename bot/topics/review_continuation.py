"""Continues an incomplete local review, since each local run has its own topic."""

from collections.abc import Iterator

from bot.engine.events import NoteAdded
from bot.engine.report_builder import find_evaluated_scope
from bot.engine.run import Run
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunRecord
from bot.verification.change_scope import ChangeScope
from bot.verification.events import ReviewCompleted

MAX_SEARCHED_RUNS = 30


def continue_incomplete_review(topic_database: TopicDatabase, run_record: RunRecord) -> None:
    """Copy the reviews of the previous identical run to this new one, if they left files unread.

    The copies keep their decisions and findings, so coverage never counts without its objections.
    """
    run = topic_database.load_run(run_record)
    if not run.plan.includes_review:
        return
    for earlier_run, scope in _iter_identical_runs(topic_database, run_record, run):
        reviews = [entry.event for entry in earlier_run.journal.list_entries(ReviewCompleted)]
        covered_digests = {digest for review in reviews for digest in review.covered_changes}
        is_partial = covered_digests and scope.paths_to_review.keys() - covered_digests
        if is_partial and all(review.tree == scope.tree for review in reviews):
            note = NoteAdded(
                f"This review continues run {earlier_run.id}, which did not cover every file. "
                "That run's decisions and findings still apply."
            )
            run.journal.append_batch([*(("", review) for review in reviews), (run.id, note)])
        return


def _iter_identical_runs(
    topic_database: TopicDatabase, run_record: RunRecord, run: Run
) -> Iterator[tuple[Run, ChangeScope]]:
    """Yield the evaluated runs of the same plan and request on the same change, newest first."""
    tree = run.start_event.snapshot.tree
    records = topic_database.run_index.list_recent_runs(MAX_SEARCHED_RUNS, run_record.repository)
    for record in records:
        is_candidate = record.is_local and record.verdict and record.recipe == run_record.recipe
        if not is_candidate or topic_database.load_report(record).tree != tree:
            continue
        earlier_run = topic_database.load_run(record)
        scope = find_evaluated_scope(earlier_run)
        if scope and _get_review_inputs(earlier_run) == _get_review_inputs(run):
            yield earlier_run, scope


def _get_review_inputs(run: Run) -> tuple[object, ...]:
    start_event = run.start_event
    return (
        start_event.snapshot.tree,
        start_event.origin,
        start_event.model_script,
        run.plan.recipe,
        run.plan.agents,
    )
