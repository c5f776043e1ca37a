"""Computes the summary comment and check runs that GitHub should show, from the journal alone."""

import math
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass

from bot.engine.report import Report
from bot.engine.report_builder import build_report
from bot.engine.run import Run, list_runs
from bot.github.check_runs import CheckRunOutcome
from bot.github.markdown import escape_markdown, truncate_end
from bot.github.markers import CHECK_NAME
from bot.journal.journal import Journal
from bot.pull_requests.events import CheckRunPublished, StartRejected
from bot.pull_requests.rendering.check_run import build_check_run_outcome, build_override_outcome
from bot.pull_requests.rendering.run_status import get_publishable_verdict
from bot.pull_requests.rendering.summary import SummaryView
from bot.pull_requests.state import PullRequestState
from bot.runtime.processor import can_write_code
from bot.verification.verifier import VerificationCompleted

MAX_OTHER_RUNS = 3
# Takes the place of a run id for the check run of a rejected start. The value is stored.
START_REJECTED_SOURCE = "refusal"


@dataclass(frozen=True)
class DesiredCheckRun:
    source_id: str
    commit: str
    outcome: CheckRunOutcome


class DesiredState:
    """`runs` are the runs to publish. `review_run` is the review that was evaluated last."""

    def __init__(self, journal: Journal, repository_url: str) -> None:
        self._journal = journal
        self._repository_url = repository_url
        self._state = PullRequestState.from_journal(journal)
        self._published_check_runs = self._state.check_runs
        all_runs = list_runs(journal)
        self.review_run = max(
            (run for run in all_runs if run.plan.includes_review),
            key=_get_last_evaluation_sequence,
            default=None,
        )
        self._other_runs = self._select_other_runs(all_runs)
        self.runs = self._select_published_runs(all_runs)
        self.reports = {run.id: self._build_published_report(run) for run in self.runs}

    def build_summary_view(self, head: str) -> SummaryView:
        return SummaryView(
            repository_url=self._repository_url,
            head_sha=head,
            review_report=self.reports[self.review_run.id] if self.review_run else None,
            other_reports=[self.reports[run.id] for run in self._other_runs],
            override=self._state.find_override(head),
        )

    def iter_check_runs(self) -> Iterator[DesiredCheckRun]:
        """Yield check runs in write order: GitHub uses the newest per name and commit."""
        check_runs = [check_run for run in self.runs if (check_run := self._build_check_run(run))]
        yield from self._iter_rejection_check_runs()
        yield from self._iter_superseded_check_runs(check_runs)
        yield from check_runs
        yield from self._iter_unpublished_overrides()

    def _select_other_runs(self, all_runs: list[Run]) -> list[Run]:
        """Return the active runs, and the last few non-review runs after `review_run`."""
        review_sequence = self.review_run.start_entry.sequence if self.review_run else 0
        recent_runs = [
            run
            for run in all_runs
            if not run.plan.includes_review and run.start_entry.sequence > review_sequence
        ][-MAX_OTHER_RUNS:]
        return [
            run
            for run in all_runs
            if run is not self.review_run and (run in recent_runs or not run.end_entry)
        ]

    def _select_published_runs(self, all_runs: list[Run]) -> list[Run]:
        """Return the runs in the summary comment, and older runs whose check run may change.

        An older run is included if its check run has not been written since the run ended, or if
        its check run is the newest one on the commit that `review_run` started from.
        """
        write_sequence_by_source_id = {
            entry.event.source_id: entry.sequence
            for entry in self._journal.list_entries(CheckRunPublished)
        }
        start_commit = self.review_run.start_event.snapshot.commit if self.review_run else ""
        active_source_id = self._find_active_source_id(start_commit)
        return [
            run
            for run in all_runs
            if run in (self.review_run, *self._other_runs)
            or write_sequence_by_source_id.get(run.id, 0) < _get_end_sequence(run)
            or run.id == active_source_id
        ]

    def _build_published_report(self, run: Run) -> Report:
        """Return the report of `run`, with `branch` set only if its commit is only on a backup."""
        report, backup = build_report(run), self._state.find_last_backup(run)
        if (
            backup is None
            or backup.commit != report.commit
            or self._state.is_on_github(run, report.commit)
        ):
            return replace(report, branch=None)
        notes = (*report.notes, backup.skip_reason) if backup.skip_reason else report.notes
        return replace(report, branch=backup.branch or None, notes=notes)

    def _iter_rejection_check_runs(self) -> Iterator[DesiredCheckRun]:
        reason_by_commit = {
            entry.event.commit: entry.event.reason
            for entry in self._journal.list_entries(StartRejected)
        }
        for commit, reason in reason_by_commit.items():
            if self._get_check_run_source_ids(commit, CHECK_NAME) <= {START_REJECTED_SOURCE}:
                summary = escape_markdown(truncate_end(reason, 10_000))
                outcome = CheckRunOutcome(CHECK_NAME, "action_required", "Could not start", summary)
                yield DesiredCheckRun(START_REJECTED_SOURCE, commit, outcome)

    def _iter_unpublished_overrides(self) -> Iterator[DesiredCheckRun]:
        """Yield a separate check run per override, so it is newer than those it overrides."""
        for commit, entry in self._state.overrides.items():
            last_write = self._published_check_runs.get(("override", commit))
            if last_write is None or last_write.sequence < entry.sequence:
                outcome = build_override_outcome(entry.event.override)
                yield DesiredCheckRun("override", commit, outcome)

    def _build_check_run(self, run: Run) -> DesiredCheckRun | None:
        """Return the check run of `run`, or None if it should not write one now."""
        report, backup = self.reports[run.id], self._state.find_last_backup(run)
        commit = report.commit
        is_in_progress = self._is_in_progress(run.id, commit)
        if not self._state.is_on_github(run, commit):
            if not (backup and backup.branch and backup.commit == commit):
                return None
            commit = backup.pushed_commit
        override = self._state.find_override(commit)
        outcome = build_check_run_outcome(
            _mark_stalled_as_paused(report), self._repository_url, override
        )
        if run.start_event.origin.is_merge_group:
            outcome = replace(outcome, name=CHECK_NAME)
        if report.includes_review and not is_in_progress:
            has_verdict = get_publishable_verdict(report) or _is_waiting_for_ci(report)
            is_stopped = report.status in ("paused", "failed", "aborted")
            is_only_source_id = self._get_check_run_source_ids(commit, outcome.name) <= {run.id}
            # A run that edits code does not replace the commit's review until it has a verdict.
            if can_write_code(run) and not (has_verdict or (is_stopped and is_only_source_id)):
                return None
            is_superseded = self._find_active_source_id(commit) not in (None, run.id)
            if run is not self.review_run and is_superseded:
                return None
        return DesiredCheckRun(run.id, commit, outcome)

    def _iter_superseded_check_runs(
        self, current_check_runs: list[DesiredCheckRun]
    ) -> Iterator[DesiredCheckRun]:
        """Yield a cancellation for each in-progress check run not in `current_check_runs`."""
        current_keys = {(check_run.source_id, check_run.commit) for check_run in current_check_runs}
        for (source_id, commit), entry in self._published_check_runs.items():
            if self._is_in_progress(source_id, commit) and (source_id, commit) not in current_keys:
                name, summary = entry.event.check_run.name, "The run has moved to another commit."
                outcome = CheckRunOutcome(name, "cancelled", "Superseded", summary)
                yield DesiredCheckRun(source_id, commit, outcome)

    def _is_in_progress(self, source_id: str, commit: str) -> bool:
        last_write = self._published_check_runs.get((source_id, commit))
        return last_write is not None and last_write.event.conclusion is None

    def _find_active_source_id(self, commit: str) -> str | None:
        event = self._state.find_active_check_run(commit)
        return event.source_id if event else None

    def _get_check_run_source_ids(self, commit: str, name: str) -> set[str]:
        return {
            entry.event.source_id
            for entry in self._published_check_runs.values()
            if (entry.event.check_run.sha, entry.event.check_run.name) == (commit, name)
        }


def _get_last_evaluation_sequence(run: Run) -> int:
    return (run.journal.find_last_entry(VerificationCompleted, run.id) or run.start_entry).sequence


def _get_end_sequence(run: Run) -> float:
    return run.end_entry.sequence if run.end_entry else math.inf


def _is_waiting_for_ci(report: Report) -> bool:
    return report.status == "waiting" and any(
        result.state == "pending" for result in report.ci_results
    )


def _mark_stalled_as_paused(report: Report) -> Report:
    """Show a wait for the model or another job as paused, because it can last a long time."""
    is_stalled = report.status == "waiting" and report.verdict is None and not report.is_watching
    return replace(report, status="paused") if is_stalled else report
