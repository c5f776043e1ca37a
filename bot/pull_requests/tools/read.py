"""Read-only agent tools for this repository on GitHub, which replace the `gh` command."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta, Struct

from bot.agents.tools.base import Tool, ToolError, ToolResult, build_typed_tool
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.github import payloads
from bot.github.ci import CiJob, fetch_ci_status, fetch_job_log_excerpt
from bot.github.comments import CommentsApi
from bot.github.errors import GitHubError
from bot.github.markdown import truncate_end
from bot.github.models import Comment, CommentCursor, Issue, PullRequest
from bot.github.repository import GitHubRepository

PositiveInt = Annotated[int, Meta(ge=1)]

MAX_LISTED_ISSUES = 30
MAX_COMMENTS = 40
MAX_JOBS = 100
MAX_BODY_CHARS = 10_000
MAX_COMMENT_CHARS = 1500
REDACTED_TITLE = "(redacted: the author has no write access)"


class ListIssuesArguments(Struct):
    """List this repository's newest issues and pull requests on GitHub."""

    state: Literal["open", "closed", "all"] = "open"
    label: str = ""


class ReadIssueArguments(Struct):
    """Read an issue or a pull request of this repository, with its maintainers' latest comments."""

    number: PositiveInt


class ReadCiArguments(Struct):
    """List the CI jobs on the head of a pull request, with their ids and results. Without
    `number`, list the jobs on the default branch."""

    number: PositiveInt | None = None


class ReadCiLogArguments(Struct):
    """Read the errors and the end of a CI job's log. `github_ci` lists the job ids."""

    job: PositiveInt


def build_github_read_tools(
    repository: GitHubRepository,
    allowed_issue_numbers: Collection[int] = (),
    trusted_bots: Collection[str] = (),
    own_workflow: str = "",
) -> list[Tool]:
    """Return the read tools.

    An external contributor's title and body are shown only for `allowed_issue_numbers`, the
    issues on which a collaborator started the run.
    """
    reader = _GitHubReadTools(repository, allowed_issue_numbers, trusted_bots, own_workflow)
    return [
        _build_read_tool("github_list", ListIssuesArguments, reader.list_issues),
        _build_read_tool("github_read", ReadIssueArguments, reader.read_issue),
        _build_read_tool("github_ci", ReadCiArguments, reader.list_ci_jobs),
        _build_read_tool("github_ci_log", ReadCiLogArguments, reader.read_ci_log),
    ]


def _build_read_tool[A: Struct](
    name: str, arguments_type: type[A], read_text: Callable[[A], str]
) -> Tool:
    def call_tool(arguments: A) -> ToolResult:
        try:
            return ToolResult(read_text(arguments))
        except GitHubError as error:
            raise ToolError(str(error)) from error

    return build_typed_tool(name, arguments_type, "read", call_tool)


@dataclass(frozen=True)
class _GitHubReadTools:
    repository: GitHubRepository
    allowed_issue_numbers: Collection[int]
    trusted_bots: Collection[str]
    own_workflow: str

    def list_issues(self, arguments: ListIssuesArguments) -> str:
        query = {"state": arguments.state} | (
            {"labels": arguments.label} if arguments.label else {}
        )
        issues = self.repository.client.iter_resources(
            f"{self.repository.api_path}/issues", payloads.IssuePayload, **query
        )
        lines = [
            self._format_heading(issue.convert_to_model())
            for issue in islice(issues, MAX_LISTED_ISSUES)
        ]
        return wrap_untrusted_text("issues", "\n".join(lines)) if lines else "No issues match."

    def read_issue(self, arguments: ReadIssueArguments) -> str:
        issue = self.repository.get_issue(arguments.number)
        if issue.is_pull_request:
            issue = self.repository.get_pull_request(arguments.number)
        parts = [self._format_heading(issue)]
        if self._can_show_issue(issue):
            parts += [_format_branches(issue)] if isinstance(issue, PullRequest) else []
            parts.append(truncate_end(issue.body, MAX_BODY_CHARS))
        comments = CommentsApi(self.repository, issue.number).list_unprocessed_comments(
            issue, CommentCursor()
        )
        # Truncate before filtering, because each author's permission lookup costs a request.
        latest_comments = [comment for comment in comments if comment.body][-MAX_COMMENTS:]
        parts += map(_format_comment, filter(self._is_trusted_comment, latest_comments))
        return wrap_untrusted_text("issue", "\n\n".join(parts))

    def list_ci_jobs(self, arguments: ReadCiArguments) -> str:
        pull = self.repository.get_pull_request(arguments.number) if arguments.number else None
        if pull and not self._can_show_issue(pull):
            raise ToolError(
                f"#{pull.number} is from an external contributor and is not part of this run."
            )
        head = (
            pull.head_sha
            if pull
            else self.repository.get_branch_head(self.repository.default_branch)
        )
        ci_status = fetch_ci_status(self.repository, head, self.own_workflow)
        jobs = sorted(ci_status.jobs, key=lambda job: job.state != "failed")[:MAX_JOBS]
        if not jobs:
            return f"No CI has reported on {head[:7]}."
        return wrap_untrusted_text("ci", "\n".join(map(_format_job, jobs)))

    def read_ci_log(self, arguments: ReadCiLogArguments) -> str:
        log = fetch_job_log_excerpt(self.repository, arguments.job)
        if not log:
            return f"Job {arguments.job} has no log, or has not finished."
        return wrap_untrusted_text("ci-log", log)

    def _format_heading(self, issue: Issue) -> str:
        kind = "pull request" if issue.is_pull_request else "issue"
        labels = f" [{', '.join(issue.labels)}]" if issue.labels else ""
        title = truncate_end(issue.title, 256) if self._can_show_issue(issue) else REDACTED_TITLE
        return f"#{issue.number} {'open' if issue.is_open else 'closed'} {kind}{labels}: {title}"

    def _can_show_issue(self, issue: Issue) -> bool:
        return issue.number in self.allowed_issue_numbers or self._is_trusted_user(issue.author)

    def _is_trusted_comment(self, comment: Comment) -> bool:
        return self.repository.is_own_comment(comment) or self._is_trusted_user(comment.author)

    def _is_trusted_user(self, login: str) -> bool:
        return self.repository.has_write_access(login, self.trusted_bots)


def _format_job(job: CiJob) -> str:
    log_reference = f"job {job.id}" if job.workflow_run_id else "no log"
    return f"{job.state}: {truncate_end(job.name, 200)} ({log_reference})"


def _format_branches(pull: PullRequest) -> str:
    flags = {
        "draft": pull.is_draft,
        "merged": pull.is_merged,
        "conflicts": pull.mergeable is False,
    }
    branches = f"{pull.head_ref} ({pull.head_sha}) into {pull.base_ref}"
    return "; ".join([branches, *(name for name, is_set in flags.items() if is_set)])


def _format_comment(comment: Comment) -> str:
    location = f" on {comment.path}:{comment.line}" if comment.path else ""
    body = truncate_end(comment.body, MAX_COMMENT_CHARS)
    return f"Comment {comment.id} by {comment.author}{location}:\n{body}"
