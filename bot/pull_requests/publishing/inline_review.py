"""Posts findings as the inline comments of one review, and resolves their threads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bot.formatting import format_count
from bot.git.hunks import parse_hunks
from bot.github import payloads
from bot.github.comments import CommentsApi
from bot.github.errors import GitHubError
from bot.github.markdown import MAX_BODY_BYTES, MarkdownBlock, truncate_blocks
from bot.github.markers import prepend_marker
from bot.github.slash_commands import get_text_before_commands
from bot.pull_requests.rendering.findings import (
    rank_open_findings,
    render_finding_block,
    render_inline_comment,
)
from bot.verification.finding import Finding

# A review's marker lists the ids of its findings. An inline comment's marker has one id.
REVIEW_MARKER_PREFIX = "review:"
FINDING_MARKER_PREFIX = "finding:"
MAX_FINDINGS = 200


def list_commentable_lines(patch: str) -> list[int]:
    """Return the line numbers of the new file that appear in `patch`."""
    return [line.new_number for line in parse_hunks(patch) if line.new_number]


def filter_findings_in_diff(
    findings: Iterable[Finding], patches: Mapping[str, str]
) -> list[Finding]:
    """Return the `findings` on lines in `patches`, which are by new path with 3 context lines."""
    return [
        finding
        for finding in findings
        if finding.line in list_commentable_lines(patches.get(finding.path, ""))
    ]


def post_review(
    comments_api: CommentsApi,
    commit: str,
    findings: Sequence[Finding],
    patches: Mapping[str, str],
    *,
    may_exist: bool = False,
) -> set[str]:
    """Post the open `findings` whose line is in `patches`, and return the ids now posted.

    Line numbers and `patches` must refer to `commit`. With `may_exist`, skip the findings that an
    earlier review contains.
    """
    diff_findings = filter_findings_in_diff(rank_open_findings(findings), patches)[:MAX_FINDINGS]
    finding_ids = {finding.id for finding in diff_findings}
    posted_ids = fetch_posted_finding_ids(comments_api) if diff_findings and may_exist else set()
    new_findings = [finding for finding in diff_findings if finding.id not in posted_ids]
    if not new_findings:
        return finding_ids
    try:
        _submit_review_with_fallback(comments_api, commit, new_findings)
    except GitHubError as error:
        if error.status != 422:
            raise
        # `commit` is no longer in the pull request. The summary comment lists every finding.
        return finding_ids & posted_ids
    return finding_ids


def fetch_posted_finding_ids(comments_api: CommentsApi) -> set[str]:
    """Return the ids of the findings in Proofbot's own reviews."""
    own_reviews = filter(
        comments_api.repository.is_own_comment, comments_api.iter_comments("review")
    )
    return {
        finding_id
        for review in own_reviews
        if review.marker and review.marker.startswith(REVIEW_MARKER_PREFIX)
        for finding_id in review.marker.removeprefix(REVIEW_MARKER_PREFIX).split(",")
    }


def resolve_finding_threads(comments_api: CommentsApi, finding_ids: Sequence[str]) -> None:
    """Resolve the threads of `finding_ids`, unless a user wrote more than a command there."""
    markers = {FINDING_MARKER_PREFIX + finding_id for finding_id in finding_ids}
    is_own_comment = comments_api.repository.is_own_comment
    comments = list(comments_api.iter_comments("inline"))
    thread_ids = {
        comment.id for comment in comments if comment.marker in markers and is_own_comment(comment)
    }
    thread_ids -= {
        comment.thread_id
        for comment in comments
        if not is_own_comment(comment) and get_text_before_commands(comment.body)
    }
    if not thread_ids:
        return
    for thread in comments_api.list_unresolved_threads():
        if thread.root_comment_id in thread_ids:
            comments_api.resolve_thread(thread)


def _submit_review_with_fallback(
    comments_api: CommentsApi, commit: str, findings: Sequence[Finding]
) -> None:
    try:
        _submit_review(comments_api, commit, findings, _build_inline_review(findings))
    except GitHubError as error:
        if error.status != 422:
            raise
        # GitHub's diff can differ from git's, and the error does not identify the rejected line.
        files_url = f"{comments_api.repository.url}/blob/{commit}"
        _submit_review(comments_api, commit, findings, _build_body_only_review(findings, files_url))


def _build_inline_review(findings: Sequence[Finding]) -> dict[str, Any]:
    comments = [
        {
            "path": finding.path,
            "line": finding.line,
            "side": "RIGHT",
            "body": prepend_marker(
                FINDING_MARKER_PREFIX + finding.id, render_inline_comment(finding)
            ),
        }
        for finding in findings
    ]
    body = f"{format_count(len(findings), 'new finding')}. The verdict is in Proofbot's comment."
    return {"body": body, "comments": comments}


def _build_body_only_review(findings: Sequence[Finding], files_url: str) -> dict[str, Any]:
    blocks = [
        MarkdownBlock("GitHub could not attach these findings to lines of the diff."),
        *(render_finding_block(finding, files_url, 1) for finding in findings),
    ]
    body, _ = truncate_blocks(blocks, MAX_BODY_BYTES - len(_build_review_marker(findings)))
    return {"body": body}


def _submit_review(
    comments_api: CommentsApi, commit: str, findings: Sequence[Finding], content: dict[str, Any]
) -> None:
    client, marker = comments_api.repository.client, _build_review_marker(findings)
    path = f"{comments_api.repository.api_path}/pulls/{comments_api.issue_number}/reviews"
    body = prepend_marker(marker, content["body"])
    fields = content | {"commit_id": commit, "event": "COMMENT", "body": body}
    client.write_idempotently(
        lambda: client.create_resource(path, fields, payloads.CommentPayload).convert_to_model(
            "review"
        ),
        lambda: comments_api.find_own_comment(marker, "review"),
        may_exist=False,
    )


def _build_review_marker(findings: Sequence[Finding]) -> str:
    return REVIEW_MARKER_PREFIX + ",".join(finding.id for finding in findings)
