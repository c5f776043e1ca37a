"""Agent tools that request a write to GitHub. The runtime performs the write."""

from collections.abc import Callable
from copy import replace
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from bot.agents.tools.base import Tool, ToolError, ToolResult, build_typed_tool
from bot.agents.transcript import ToolCompleted
from bot.engine.events import InputsSet
from bot.engine.node_context import NodeFailed
from bot.engine.run import Run
from bot.git.commits import escape_github_directives
from bot.github.errors import GitHubError
from bot.github.markdown import escape_markdown, sanitize_text, truncate_end
from bot.github.models import CommentCursor, PullRequest
from bot.pull_requests.events import (
    CommentCursorCreated,
    CommentQueued,
    PullRequestOpened,
    PullRequestPending,
)
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.push.branch_sync import BranchSync
from bot.pull_requests.state import PullRequestState
from bot.verification.reasons import ReasonKind
from bot.verification.verdict import Verdict
from bot.verification.verifier import Verifier
from bot.workspace.workspace import Workspace

MAX_BODY_CHARS = 30_000


class OpenPullRequestArguments(Struct):
    """Push the branch and open its pull request, or find the open one. Returns its URL."""

    title: Annotated[str, Meta(min_length=1)]
    body: Annotated[str, Meta(description="GitHub Markdown. Mentions and images are disabled.")]


class ReplyArguments(Struct, rename="camel"):
    """Reply to a comment or a review in its thread. It is posted once your commits are pushed."""

    comment_id: int
    body: Annotated[str, Meta(min_length=1)]
    resolve: Annotated[bool, Meta(description="Also resolve the thread.")] = False


@dataclass(frozen=True, kw_only=True)
class PullRequestOpener:
    """The handler of the `open_pull_request` tool."""

    issue_context: IssueContext
    run: Run
    workspace: Workspace
    verifier: Verifier
    verify_workspace: Callable[[], Verdict]
    branch_sync: BranchSync

    def open_pull_request(self, arguments: OpenPullRequestArguments) -> ToolResult:
        self.branch_sync.commit_changes(arguments.title)
        if self.run.start_event.origin.dry_run:
            return ToolResult("This is a dry run, so nothing was opened. Finish as if it had been.")
        self.issue_context.clear_cache()
        pull = self.issue_context.find_active_pull_request(self.run.journal)
        snapshot = self.workspace.snapshot
        if pull and pull.is_open:
            self.branch_sync.sync_pull_request(pull, follow_head=False)
        elif self.verifier.compute_scope(snapshot).base_tree == snapshot.tree:
            raise ToolError("The branch has no changes, so no pull request can be opened.")
        else:
            pull = self._create_pull_request(arguments)
        self.run.log.append_events(InputsSet({"pr_url": pull.url, "pr_number": str(pull.number)}))
        return ToolResult(f"{pull.url} is open{' as a draft' if pull.is_draft else ''}.")

    def _create_pull_request(self, arguments: OpenPullRequestArguments) -> PullRequest:
        run, origin = self.run, self.run.start_event.origin
        run.journal.append_events(PullRequestPending(run.branch))
        title = _sanitize_title(arguments.title)
        body = escape_markdown(truncate_end(arguments.body, MAX_BODY_CHARS))
        if origin.kind == "issue":
            # The agent's closing keywords are escaped, so GitHub acts only on this one.
            body += f"\n\nCloses #{origin.issue_number}"
        try:
            self.branch_sync.push_run_branch()
            verdict = self.verify_workspace()
            scope = self.verifier.compute_scope(self.workspace.snapshot)
            is_draft = not scope.checks or any(
                reason.record or reason.kind is ReasonKind.NO_CHECK for reason in verdict.reasons
            )
            pull = self.issue_context.repository.create_pull_request(
                run.branch, origin.base_branch, title, body, "pull", draft=is_draft
            )
        except GitHubError as error:
            if not error.is_permanent:
                raise
            raise NodeFailed(f"The pull request could not be opened. {error}") from error
        run.journal.append_events(
            PullRequestOpened(pull.number, is_draft), CommentCursorCreated(pull.number, 0)
        )
        self.issue_context.clear_cache()
        return pull


def build_open_pull_request_tool(opener: PullRequestOpener) -> Tool:
    return build_typed_tool(
        "open_pull_request", OpenPullRequestArguments, "write", opener.open_pull_request
    )


def build_reply_tool(issue_context: IssueContext, pull_number: int) -> Tool:
    """Return the `reply` tool. Its results contain the events for `queue_pending_replies`."""

    def prepare_reply(arguments: ReplyArguments) -> ToolResult:
        comments = issue_context.get_comments_api(pull_number).list_unprocessed_comments(
            issue_context.get_issue(pull_number), CommentCursor()
        )
        parent = {comment.id: comment for comment in comments}.get(arguments.comment_id)
        if parent is None:
            raise ToolError(f"The pull request has no comment or review {arguments.comment_id}.")
        body = escape_markdown(truncate_end(arguments.body, MAX_BODY_CHARS))
        if parent.thread_id is None:
            separator = "\n\n" if "\n" in body else " "
            body = f"[In reply]({parent.url}):{separator}{body}"
        reply_to = replace(parent, body="", diff_hunk="")
        event = CommentQueued(f"reply:{parent.key}", pull_number, body, reply_to, arguments.resolve)
        return ToolResult(
            "The reply will be posted once your commits are pushed.",
            data=msgspec.to_builtins(event),
        )

    return build_typed_tool("reply", ReplyArguments, "write", prepare_reply)


def queue_pending_replies(run: Run, *, can_resolve_threads: bool = True) -> None:
    """Queue the replies that agents prepared. Call this once the commits of `run` are pushed."""
    state = PullRequestState.from_journal(run.journal)
    queued_comments = state.queued_comments
    entries = run.journal.list_entries(
        ToolCompleted, run_id=run.id, after_sequence=state.get_last_discard_sequence(run)
    )
    replies = (
        msgspec.convert(entry.event.data, CommentQueued)
        for entry in entries
        if entry.event.tool_name == "reply" and entry.event.data
    )
    new_replies = {
        reply.marker: replace(reply, resolve_thread=reply.resolve_thread and can_resolve_threads)
        for reply in replies
        if reply.marker not in queued_comments
    }
    if new_replies:
        run.journal.append_events(*new_replies.values())


def _sanitize_title(title: str) -> str:
    """Escape directives in `title`, since a squash merge uses it as the commit subject."""
    return escape_github_directives(sanitize_text(title))
