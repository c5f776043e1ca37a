"""Collects the events that one comment or webhook produces, to append them atomically."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass, field

from bot.engine.control import RunControl, build_control_events
from bot.engine.events import CancelRequested, RunStarted
from bot.engine.run import Run, list_runs
from bot.errors import InputError
from bot.github.errors import GitHubError
from bot.github.models import Comment
from bot.journal.journal import Event, Journal
from bot.masking import mask_secrets
from bot.pull_requests.events import CommentQueued, TriggerRecorded
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.run_request import (
    StartRequest,
    build_start_event,
    compute_run_id,
    get_review_target,
)
from bot.runtime.processor import can_write_code

# A thread that starts more runs than this is assumed to be in a feedback loop.
MAX_RUNS_PER_HOUR = 20


@dataclass
class EventBatch:
    issue_context: IssueContext
    journal: Journal
    # Pairs of a run id ("" for the topic) and an event.
    events: list[tuple[str, Event]] = field(default_factory=list)
    # Errors that prevented a run from starting. Invalid commands are not included.
    start_errors: list[InputError] = field(default_factory=list)

    def add_events(self, *events: Event, run_id: str = "") -> None:
        self.events += [(run_id, event) for event in events]

    def commit_events(self) -> None:
        if self.events:
            self.journal.append_batch(self.events)
            self.events = []

    def queue_comment(
        self, marker: str, issue_number: int, body: str, reply_to: Comment | None = None
    ) -> None:
        reply_to = reply_to and replace(reply_to, body=mask_secrets(reply_to.body))
        self.add_events(CommentQueued(marker, issue_number, body, reply_to))

    def apply_control(self, run: Run, control: RunControl) -> None:
        self.add_events(*build_control_events(run, control), run_id=run.id)

    def enqueue_run(self, request: StartRequest, trigger: str) -> None:
        """Add the events that start a run for `request` and cancel the reviews it supersedes.

        `process_topic` executes the run once the events are committed.
        Do nothing if the run already exists. Raise InputError if it cannot start.
        """
        run_id = compute_run_id(self.issue_context, request.deduplication_key)
        existing_runs = list_runs(self.journal)
        if any(run.id == run_id for run in existing_runs):
            return
        one_hour_ago = time.time() - 3600
        recent_run_count = sum(run.start_entry.timestamp > one_hour_ago for run in existing_runs)
        if recent_run_count >= MAX_RUNS_PER_HOUR:
            raise InputError(
                f"This thread has started {MAX_RUNS_PER_HOUR} runs within an hour, which looks "
                "like a loop. Try again later."
            )
        start_event = build_start_event(self.issue_context, self.journal, request)
        for run in existing_runs:
            if _should_supersede_run(start_event, run):
                reason = f"Superseded by a review of {start_event.snapshot.commit[:7]}."
                self.add_events(CancelRequested(reason), run_id=run.id)
        self.add_events(TriggerRecorded(run_id, trigger))
        self.add_events(start_event, run_id=run_id)


@contextmanager
def convert_permanent_errors() -> Iterator[None]:
    """Convert a permanent GitHubError to InputError, so that it does not block later events."""
    try:
        yield
    except GitHubError as error:
        if not error.is_permanent:
            raise
        raise InputError(str(error)) from error


def _should_supersede_run(start_event: RunStarted, run: Run) -> bool:
    is_active_review = run.plan.includes_review and not can_write_code(run) and not run.end_entry
    is_outdated = get_review_target(run.start_event) != get_review_target(start_event)
    is_suspended_duplicate = (
        run.suspension is not None and run.plan.recipe.name == start_event.plan.recipe.name
    )
    return (
        start_event.plan.includes_review
        and is_active_review
        and (is_outdated or is_suspended_duplicate)
    )
