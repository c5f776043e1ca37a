"""The `github-pr` watch handler, which reports pull request activity after its cursor."""

from collections.abc import Callable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from msgspec import Struct

from bot.config.settings import CiCheck
from bot.engine.node_context import PollResult
from bot.engine.run import Run
from bot.github.ci import (
    CiJob,
    CommitCiStatus,
    fetch_ci_status,
    fetch_job_log_excerpt,
    rerun_failed_jobs,
)
from bot.github.comments import CommentsApi
from bot.github.errors import GitHubError
from bot.github.markdown import truncate_end
from bot.github.models import Comment, CommentCursor, PullRequest
from bot.github.repository import GitHubRepository
from bot.github.slash_commands import parse_slash_commands
from bot.pull_requests.ci import evaluate_ci_check
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.state import PullRequestState
from bot.verification.reasons import ReasonKind
from bot.verification.verdict import Verdict

MAX_COMMENTS = 50
MAX_JOB_LOGS = 8
MAX_BODY_CHARS = 10_000
MAX_DIFF_HUNK_CHARS = 2000
# The limit on consecutive rounds that are triggered only by bots or failing checks.
MAX_UNATTENDED_ROUNDS = 5
CI_STATE_MESSAGES = frozendict(
    {
        "passed": "CI has passed",
        "failed": "CI has failed",
        "pending": "CI is running",
        "overdue": "CI is running",
        "absent": "There is no CI on this commit",
        "awaiting-approval": "CI awaits a collaborator's approval, as after a GITHUB_TOKEN push",
    }
)
PAYLOAD_KEY_BY_COMMENT_KIND = frozendict(
    issue="newComments", review="newReviews", inline="inlineComments"
)


class WatchCursor(Struct, frozen=True, omit_defaults=True):
    comment_cursor: CommentCursor = msgspec.field(default=CommentCursor(), name="comments")
    head: str = ""
    # The failures and conflicts of `head` that were already reported.
    reported_keys: frozenset[str] = msgspec.field(default=frozenset(), name="told")
    # The ids of workflow runs whose failed first attempt was reported to the responder.
    rerun_candidates: frozenset[int] = msgspec.field(default=frozenset(), name="suspects")
    unattended_rounds: int = msgspec.field(default=0, name="unattended")
    # After WorkDiscarded the cursor is reset, so that unanswered comments are reported again.
    last_discard_sequence: int = msgspec.field(default=0, name="set_aside_at")


@dataclass(frozen=True)
class PullRequestWatch:
    issue_context: IssueContext
    run: Run
    verify_workspace: Callable[[], Verdict]
    pull: PullRequest
    config: dict[str, Any]

    def poll_activity(
        self,
        stored_cursor: Any,
        *,
        head: str,
        has_unpushed_commits: bool,
        conflicting_base: str = "",
    ) -> PollResult:
        """Return the comments, failures and conflicts that are new since `stored_cursor`.

        `conflicting_base` is the base branch's commit if it cannot be merged with `head`.
        """
        if not self.pull.is_open:
            payload = self._build_payload(head, CommitCiStatus(head))
            payload["state"] = "merged" if self.pull.is_merged else "closed"
            return PollResult("terminal-state", stored_cursor, payload)

        cursor = self._load_cursor(stored_cursor, head)
        rerun_count = 0 if has_unpushed_commits else self._rerun_workflows(cursor.rerun_candidates)
        own_workflow = self.issue_context.repository_context.options.own_workflow
        ci_status = fetch_ci_status(self._repository, head, own_workflow)
        ci_state = (
            "pending" if rerun_count else evaluate_ci_check(CiCheck("ci", "*"), ci_status, 0).state
        )
        comments, comment_cursor = self._read_new_comments(cursor.comment_cursor)
        failed_jobs = _list_new_failed_jobs(ci_status, cursor)
        check_failures = self._collect_check_failures(cursor) if has_unpushed_commits else {}
        new_keys = {*check_failures, *map(_get_job_key, failed_jobs)}
        if conflicting_base:
            new_keys |= {f"conflict/{conflicting_base}"} - cursor.reported_keys
        payload = self._build_payload(head, ci_status) | {"ci": CI_STATE_MESSAGES[ci_state]}
        next_cursor = replace(cursor, comment_cursor=comment_cursor, rerun_candidates=frozenset())

        if not comments and not new_keys:
            if ci_state == "passed" and not has_unpushed_commits and self._can_stop_on_green():
                return _build_result("terminal-state", next_cursor, payload | {"state": "green"})
            reason = f"Reviews, CI or a merge. {CI_STATE_MESSAGES[ci_state]}."
            return _build_result("idle", next_cursor, reason)

        has_user_comment = any(
            not comment.is_bot and comment.marker is None for comment in comments
        )
        if cursor.unattended_rounds >= MAX_UNATTENDED_ROUNDS and not has_user_comment:
            reason = f"A collaborator's comment, after {MAX_UNATTENDED_ROUNDS} rounds without one."
            next_cursor = replace(next_cursor, comment_cursor=cursor.comment_cursor)
            return _build_result("idle", next_cursor, reason)

        for comment in comments:
            payload[PAYLOAD_KEY_BY_COMMENT_KIND[comment.kind]].append(_describe_comment(comment))
        payload["newFailedChecks"] = [
            *check_failures.values(),
            *self._describe_failed_jobs(failed_jobs),
        ]
        payload["conflictsWithBase"] = bool(conflicting_base)
        next_cursor = replace(
            next_cursor,
            reported_keys=cursor.reported_keys | new_keys,
            rerun_candidates=frozenset(
                job.workflow_run_id
                for job in failed_jobs
                if job.workflow_run_id and job.attempt == 1
            ),
            unattended_rounds=0 if has_user_comment else cursor.unattended_rounds + 1,
        )
        return _build_result("new-activity", next_cursor, payload)

    @property
    def _repository(self) -> GitHubRepository:
        return self.issue_context.repository

    @property
    def _comments_api(self) -> CommentsApi:
        return self.issue_context.get_comments_api(self.pull.number)

    @property
    def _state(self) -> PullRequestState:
        return PullRequestState.from_journal(self.run.journal)

    def _load_cursor(self, stored_cursor: Any, head: str) -> WatchCursor:
        """Decode `stored_cursor`, and reset the fields that a discard or a new `head` outdates."""
        cursor = msgspec.convert(stored_cursor or {}, WatchCursor)
        discard_sequence = self._state.get_last_discard_sequence(self.run)
        if cursor.last_discard_sequence != discard_sequence:
            cursor = WatchCursor(last_discard_sequence=discard_sequence)
        if cursor.head != head:
            cursor = replace(
                cursor, head=head, reported_keys=frozenset(), rerun_candidates=frozenset()
            )
        return cursor

    def _read_new_comments(self, cursor: CommentCursor) -> tuple[list[Comment], CommentCursor]:
        """Return up to MAX_COMMENTS unanswered comments after `cursor`, and the new cursor."""
        answered_keys = {
            entry.event.reply_to.key
            for entry in self._state.queued_comments.values()
            if entry.event.reply_to
        }
        comments: list[Comment] = []
        for comment in self._comments_api.list_unprocessed_comments(self.pull, cursor):
            if len(comments) == MAX_COMMENTS:
                break
            cursor = cursor.advance_past_comment(comment)
            if comment.key not in answered_keys and self._should_report_comment(comment):
                comments.append(comment)
        if any(comment.thread_id for comment in comments):
            threads = self._comments_api.list_unresolved_threads()
            open_thread_ids = {None, *(thread.root_comment_id for thread in threads)}
            comments = [comment for comment in comments if comment.thread_id in open_thread_ids]
        return comments, cursor

    def _should_report_comment(self, comment: Comment) -> bool:
        if comment.author.lower() in map(str.lower, self.config.get("ignoreAuthors", ())):
            return False
        if comment.marker is not None:
            includes_own_activity = bool(self.config.get("includeOwnActivity"))
            return includes_own_activity and self._repository.is_own_comment(comment)
        has_content = comment.body.strip() or comment.state == "changes_requested"
        if not has_content or comment.state == "dismissed" or parse_slash_commands(comment.body):
            return False
        return self._repository.has_write_access(comment.author, self.run.plan.config.trusted_bots)

    def _rerun_workflows(self, workflow_run_ids: frozenset[int]) -> int:
        """Rerun the failed jobs of `workflow_run_ids`. Return their count, or 0 if not allowed.

        The responder saw these failures and changed nothing, so they are presumed to be flaky.
        """
        if self.run.start_event.origin.dry_run:
            return 0
        try:
            for workflow_run_id in workflow_run_ids:
                rerun_failed_jobs(self._repository, workflow_run_id, 1)
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return 0
        return len(workflow_run_ids)

    def _collect_check_failures(self, cursor: WatchCursor) -> dict[str, dict[str, Any]]:
        """Return the unreported check failures that block the push, by deduplication key."""
        failures = {
            f"own/{record.tree}/{record.name}": {
                "name": record.name,
                "where": "Proofbot's own check. Your commits are not pushed until it passes.",
                "command": record.command,
                "log": record.output,
            }
            for reason in self.verify_workspace().reasons
            if reason.kind is ReasonKind.FAILURE and (record := reason.record)
        }
        return {
            key: failure for key, failure in failures.items() if key not in cursor.reported_keys
        }

    def _describe_failed_jobs(self, jobs: Sequence[CiJob]) -> Iterator[dict[str, Any]]:
        for index, job in enumerate(jobs):
            should_fetch_log = job.workflow_run_id and index < MAX_JOB_LOGS
            log = fetch_job_log_excerpt(self._repository, job.id) if should_fetch_log else ""
            yield {
                "name": job.name,
                "url": job.url,
                "attempt": job.attempt,
                "log": log or job.summary,
            }

    def _can_stop_on_green(self) -> bool:
        return (
            self.config.get("until") == "green" and not self._comments_api.list_unresolved_threads()
        )

    def _build_payload(self, head: str, ci_status: CommitCiStatus) -> dict[str, Any]:
        job_states = [job.state for job in ci_status.jobs]
        return {
            "url": self.pull.url,
            "headSha": head,
            **{key: [] for key in (*PAYLOAD_KEY_BY_COMMENT_KIND.values(), "newFailedChecks")},
            "passingCheckCount": job_states.count("passed"),
            "pendingCheckCount": job_states.count("pending"),
        }


def _list_new_failed_jobs(ci_status: CommitCiStatus, cursor: WatchCursor) -> list[CiJob]:
    """Return the unreported failures of finished workflow runs, so each run is reported once."""
    pending_run_ids = {run.id for run in ci_status.workflow_runs if run.state == "pending"}
    return [
        job
        for job in ci_status.failed_jobs
        if job.workflow_run_id not in pending_run_ids
        and _get_job_key(job) not in cursor.reported_keys
    ]


def _get_job_key(job: CiJob) -> str:
    return f"job/{job.id}/{job.attempt}"


def _describe_comment(comment: Comment) -> dict[str, Any]:
    fields = {
        "id": comment.id,
        "author": comment.author,
        "body": truncate_end(comment.body, MAX_BODY_CHARS),
        "state": comment.state,
        "path": comment.path,
        "line": comment.line,
        "diffHunk": comment.diff_hunk[-MAX_DIFF_HUNK_CHARS:],
        "thread": comment.thread_id,
    }
    return {key: value for key, value in fields.items() if value}


def _build_result(
    outcome: Literal["idle", "new-activity", "terminal-state"], cursor: WatchCursor, payload: Any
) -> PollResult:
    # With a deterministic order, an unchanged cursor compares equal and is not stored again.
    stored_cursor = msgspec.json.decode(msgspec.json.encode(cursor, order="deterministic"))
    return PollResult(outcome, stored_cursor, payload)
