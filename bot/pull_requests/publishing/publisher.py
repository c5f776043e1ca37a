"""Makes GitHub match the journal, with writes that are recorded and safe to repeat."""

from collections.abc import Callable, Iterator
from functools import partial

import msgspec

from bot.digests import compute_short_digest
from bot.engine.events import RunStarted
from bot.engine.report import Report
from bot.engine.report_builder import find_evaluated_scope
from bot.engine.run import Run, list_runs
from bot.errors import ProofbotError, WaitSuspension
from bot.git.diff import compute_patches
from bot.github.check_runs import publish_check_run
from bot.github.errors import GitHubError
from bot.github.models import PullRequest
from bot.github.read_position import ReadPosition
from bot.journal.journal import Journal
from bot.journal.store import WriteConflict
from bot.pull_requests.events import (
    CheckRunPublished,
    CommentProcessed,
    CommentPublished,
    CommentQueued,
    LabelUpdated,
    PublishCompleted,
    WriteCompleted,
    WriteRejected,
)
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.publishing.desired_state import DesiredCheckRun, DesiredState
from bot.pull_requests.publishing.inline_review import post_review, resolve_finding_threads
from bot.pull_requests.push.backup_branch import (
    fetch_base_commits,
    needs_backup,
    push_backup_branch,
)
from bot.pull_requests.rendering.run_status import get_publishable_verdict
from bot.pull_requests.rendering.summary import SUMMARY_MARKER, render_summary_comment
from bot.pull_requests.state import PullRequestState
from bot.pull_requests.triggers import has_pull_request_watch
from bot.verification.finding import Finding

WATCHING_LABEL = "proofbot:watching"

# A write's name, which is the same in every process, and the function that performs it.
type PendingWrite = tuple[str, Callable[[], None]]


class GitHubPublisher:
    def __init__(self, issue_context: IssueContext, journal: Journal) -> None:
        self._issue_context = issue_context
        self._journal = journal
        self._state = PullRequestState.from_journal(journal)
        # Later events were appended by this process.
        self._initial_sequence = journal.last_sequence
        self._has_failed = False
        self._last_reaction_sequence = journal.last_sequence
        # The store has the events up to this one, or will have them once the lease is held.
        self.flushed_sequence = journal.last_sequence

    def has_pending_writes(self) -> bool:
        return next(self._iter_pending_writes(), None) is not None

    def publish_changes(self) -> None:
        """Perform all pending writes, then raise the first error that should be reported.

        A failed write stays pending and does not block the others.
        """
        errors: dict[str, ProofbotError] = {}
        self._add_reactions()
        for write_name, perform_write in self._iter_pending_writes():
            try:
                perform_write()
            except WaitSuspension, WriteConflict:
                self._has_failed = True
                raise
            except ProofbotError as error:
                self._has_failed = True
                errors[write_name] = error
        if errors:
            self._record_rejections(errors)
            self._raise_first_new_error(errors)
            return
        is_idle = all(run.status != "running" for run in list_runs(self._journal))
        if is_idle and self._state.has_unpublished_events:
            self._journal.append_events(PublishCompleted())

    def _record_rejections(self, errors: dict[str, ProofbotError]) -> None:
        recorded_events = {entry.event for entry in self._journal.list_entries(WriteRejected)}
        for write_name, error in errors.items():
            if not _is_transient(error) and WriteRejected(write_name) not in recorded_events:
                self._journal.append_events(WriteRejected(write_name))

    def _raise_first_new_error(self, errors: dict[str, ProofbotError]) -> None:
        """Raise the first of `errors` that is transient or that no earlier session reported."""
        reported_names = {
            entry.event.write_name
            for entry in self._journal.list_entries(WriteRejected)
            if entry.sequence <= self._initial_sequence
        }
        for write_name, error in errors.items():
            if _is_transient(error) or write_name not in reported_names:
                raise error

    def _iter_pending_writes(self) -> Iterator[PendingWrite]:
        """Yield the pending writes lazily, because each can change the content of later ones."""
        issue_context, journal, state = self._issue_context, self._journal, self._state
        for run in filter(needs_backup, list_runs(journal)):
            yield f"keep:{run.id}", partial(self._back_up_run, run)
        completed_markers = state.completed_markers
        for marker, entry in state.queued_comments.items():
            if marker not in completed_markers:
                yield marker, partial(self._post_queued_comment, entry.event, entry.sequence)
        desired_state = DesiredState(journal, issue_context.repository.url)
        if issue_context.list_issue_numbers(journal) and (desired_state.runs or state.overrides):
            pull = issue_context.find_pull_request(journal)
            yield from self._iter_summary_writes(desired_state, pull)
            if pull:
                yield from self._iter_review_writes(desired_state, pull, completed_markers)
                yield from self._iter_label_writes(desired_state, pull)
        yield from self._iter_check_run_writes(desired_state)

    def _iter_summary_writes(
        self, desired_state: DesiredState, pull: PullRequest | None
    ) -> Iterator[PendingWrite]:
        *earlier_numbers, latest_number = self._issue_context.list_issue_numbers(self._journal)
        view = desired_state.build_summary_view(pull.head_sha if pull else "")
        bodies = {latest_number: render_summary_comment(view)}
        bodies |= dict.fromkeys(earlier_numbers, f"The work continues in #{latest_number}.")
        last_run_id = desired_state.runs[-1].id if desired_state.runs else ""
        for issue_number, body in bodies.items():
            last_write = self._state.find_summary_comment(issue_number)
            if last_write is None or last_write.digest != _compute_digest(body):
                write = partial(self._publish_summary_comment, issue_number, body, last_write)
                yield f"comment:{issue_number}:{last_run_id}", write

    def _iter_review_writes(
        self, desired_state: DesiredState, pull: PullRequest, completed_markers: set[str]
    ) -> Iterator[PendingWrite]:
        """Yield the writes that post findings, resolve them and mark a draft as ready."""
        opened_pull, ready_marker = self._state.opened_pull_request, f"ready:{pull.number}"
        is_own_draft = opened_pull and opened_pull.draft and ready_marker not in completed_markers
        for run in desired_state.runs:
            report = desired_state.reports[run.id]
            if not self._state.is_on_github(run, report.commit):
                continue
            is_review_run, is_head = run is desired_state.review_run, report.commit == pull.head_sha
            new_findings = _list_unposted_findings(report, completed_markers)
            if new_findings and is_review_run and find_evaluated_scope(run):
                yield f"review:{run.id}", partial(self._post_findings, run, pull, new_findings)
            closed_ids = _list_resolvable_finding_ids(report, completed_markers)
            if closed_ids and is_review_run and is_head:
                yield f"closed:{run.id}", partial(self._resolve_findings, pull, closed_ids)
            if is_own_draft and is_head and get_publishable_verdict(report) == "APPROVED":
                yield ready_marker, partial(self._mark_ready_for_review, pull, ready_marker)

    def _iter_label_writes(
        self, desired_state: DesiredState, pull: PullRequest
    ) -> Iterator[PendingWrite]:
        is_watched = any(
            has_pull_request_watch(run) and not run.end_entry and run.inputs["pr_url"]
            for run in desired_state.runs
        )
        entry = self._journal.find_last_entry(LabelUpdated)
        has_label = entry is not None and entry.event == LabelUpdated(pull.number, present=True)
        if is_watched != has_label:
            event = LabelUpdated(pull.number, present=is_watched)
            yield f"label:{pull.number}", partial(self._update_watching_label, event)

    def _iter_check_run_writes(self, desired_state: DesiredState) -> Iterator[PendingWrite]:
        last_writes = {key: entry.event for key, entry in self._state.check_runs.items()}
        for check_run in desired_state.iter_check_runs():
            last_write = last_writes.get((check_run.source_id, check_run.commit))
            if last_write is None or last_write.digest != _compute_check_run_digest(check_run):
                write = partial(self._publish_check_run, check_run, last_write)
                yield f"check:{check_run.source_id}", write

    def _add_reactions(self) -> None:
        entries = self._journal.list_entries(
            CommentProcessed, after_sequence=self._last_reaction_sequence
        )
        for entry in entries:
            self._last_reaction_sequence = entry.sequence
            if entry.event.executed:
                comments_api = self._issue_context.get_comments_api(entry.event.issue_number)
                comments_api.add_reaction(entry.event.comment)

    def _back_up_run(self, run: Run) -> None:
        self._journal.append_events(push_backup_branch(self._issue_context.repository_context, run))

    def _post_queued_comment(self, comment: CommentQueued, sequence: int) -> None:
        comments_api = self._issue_context.get_comments_api(comment.issue_number)
        self._flush_journal_through(sequence)
        body = self._add_read_position(comment.body)
        # `may_exist` is always set, because a rollback can remove the record of a posted comment.
        if comment.reply_to is None:
            comments_api.post_comment(comment.marker, body, may_exist=True)
        else:
            comments_api.post_reply(comment.reply_to, comment.marker, body, may_exist=True)
            for thread in comments_api.list_unresolved_threads() if comment.resolve_thread else ():
                if thread.root_comment_id == comment.reply_to.thread_id:
                    comments_api.resolve_thread(thread)
        self._journal.append_events(WriteCompleted(comment.marker))

    def _publish_summary_comment(
        self, issue_number: int, body: str, last_write: CommentPublished | None
    ) -> None:
        comment_id = last_write.comment_id if last_write else None
        comment = self._issue_context.get_comments_api(issue_number).upsert_comment(
            SUMMARY_MARKER, self._add_read_position(body), comment_id, may_exist=comment_id is None
        )
        self._journal.append_events(
            CommentPublished(issue_number, comment.id, _compute_digest(body))
        )

    def _publish_check_run(
        self, check_run: DesiredCheckRun, last_write: CheckRunPublished | None
    ) -> None:
        options = self._issue_context.repository_context.options
        source_id, outcome = check_run.source_id, check_run.outcome
        start_entry = self._journal.find_last_entry(RunStarted, source_id)
        if start_entry:
            last_sequence = self._journal.get_last_run_sequence(source_id)
            self._flush_journal_through(
                last_sequence if outcome.conclusion else start_entry.sequence
            )
        is_new_run = start_entry is not None and start_entry.sequence > self._initial_sequence
        published_check_run = publish_check_run(
            self._issue_context.repository,
            check_run.commit,
            outcome,
            source_id,
            last_write.check_run if last_write else None,
            may_exist=self._has_failed or not is_new_run,
            show_buttons=options.supports_buttons,
            details_url=options.get_run_url(source_id),
        )
        digest = _compute_check_run_digest(check_run)
        self._journal.append_events(
            CheckRunPublished(
                source_id, published_check_run, outcome.conclusion, outcome.title, digest
            )
        )

    def _post_findings(self, run: Run, pull: PullRequest, findings: list[Finding]) -> None:
        repository_context, scope = (
            self._issue_context.repository_context,
            find_evaluated_scope(run),
        )
        assert scope is not None
        fetch_base_commits(repository_context, run)
        repository_context.fetch_missing_commits(scope.commit)
        patches = compute_patches(repository_context.mirror, scope.base, scope.commit, 3)
        patch_by_path = {change.path: patch for change, patch in patches.items()}
        comments_api = self._issue_context.get_comments_api(pull.number)
        post_review(comments_api, scope.commit, findings, patch_by_path, may_exist=True)
        # A finding outside the diff is also marked as completed: the summary comment shows it.
        self._journal.append_events(
            *(WriteCompleted(f"finding:{finding.id}") for finding in findings)
        )

    def _resolve_findings(self, pull: PullRequest, finding_ids: list[str]) -> None:
        resolve_finding_threads(self._issue_context.get_comments_api(pull.number), finding_ids)
        self._journal.append_events(
            *(WriteCompleted(f"closed:{finding_id}") for finding_id in finding_ids)
        )

    def _mark_ready_for_review(self, pull: PullRequest, marker: str) -> None:
        self._issue_context.repository.mark_ready_for_review(pull)
        self._journal.append_events(WriteCompleted(marker))

    def _update_watching_label(self, event: LabelUpdated) -> None:
        comments_api = self._issue_context.get_comments_api(event.issue_number)
        comments_api.set_label(WATCHING_LABEL, present=event.present)
        self._journal.append_events(event)

    def _add_read_position(self, body: str) -> str:
        """Return `body` with the last executed command's position, for rollback detection."""
        entry = self._state.last_executed_comment
        if entry is None:
            return body
        self._flush_journal_through(entry.sequence)
        return ReadPosition.from_comment(entry.event.comment).append_to_body(body)

    def _flush_journal_through(self, sequence: int) -> None:
        """Persist the events up to `sequence`, so GitHub never shows one that a crash loses."""
        if sequence > self.flushed_sequence:
            last_sequence = self._journal.last_sequence
            self._journal.store.flush_writes()
            self.flushed_sequence = last_sequence


def _is_transient(error: ProofbotError) -> bool:
    return isinstance(error, GitHubError) and not error.is_permanent


def _list_unposted_findings(report: Report, completed_markers: set[str]) -> list[Finding]:
    return [
        finding
        for finding in report.findings
        if finding.is_open
        and finding.tree == report.tree
        and f"finding:{finding.id}" not in completed_markers
    ]


def _list_resolvable_finding_ids(report: Report, completed_markers: set[str]) -> list[str]:
    """Return the ids of closed findings that were posted and whose thread is not yet handled."""
    return [
        finding.id
        for finding in report.findings
        if not finding.is_open
        and f"finding:{finding.id}" in completed_markers
        and f"closed:{finding.id}" not in completed_markers
    ]


def _compute_digest(value: object) -> str:
    return compute_short_digest(msgspec.json.encode(value))


def _compute_check_run_digest(check_run: DesiredCheckRun) -> str:
    """Hash only the title of an unfinished check run: the summary comment shows its progress."""
    outcome = check_run.outcome
    return _compute_digest(outcome if outcome.conclusion else outcome.title)
