"""Shows changes that were not pushed as a patch in a comment."""

from contextlib import suppress

from bot.engine.run import Run
from bot.git.diff import compute_patches
from bot.git.mirror import Mirror
from bot.github.errors import GitHubError
from bot.github.markdown import escape_inline_markdown, format_code_block, truncate_end
from bot.pull_requests.events import CommentQueued
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.state import PullRequestState
from bot.storage.encrypted_refs import STATE_REF_PREFIX

MAX_PATCH_CHARS = 50_000


def queue_patch_comment(
    issue_context: IssueContext,
    run: Run,
    mirror: Mirror,
    old_commit: str,
    new_commit: str,
    explanation: str,
) -> None:
    """Queue a comment with the diff from `old_commit` to `new_commit`, once per pair of trees."""
    old_tree, new_tree = mirror.get_tree(old_commit), mirror.get_tree(new_commit)
    marker = f"patch:{run.id}:{old_tree[:12]}:{new_tree[:12]}"
    issue_numbers = issue_context.list_issue_numbers(run.journal)
    if not issue_numbers or marker in PullRequestState.from_journal(run.journal).queued_comments:
        return
    patch = "".join(compute_patches(mirror, old_commit, new_commit, 3).values())
    paragraphs = [
        escape_inline_markdown(explanation),
        format_code_block(truncate_end(patch, MAX_PATCH_CHARS), "diff"),
    ]
    if len(patch) > MAX_PATCH_CHARS:
        link = _publish_diff_link(issue_context, old_commit, new_commit)
        paragraphs.append(f"**The patch is truncated.** {link}")
    run.journal.append_events(CommentQueued(marker, issue_numbers[-1], "\n\n".join(paragraphs)))


def _publish_diff_link(issue_context: IssueContext, old_commit: str, new_commit: str) -> str:
    """Push `new_commit` and return a Markdown link to its diff, or "" if the push fails."""
    # A ref outside refs/heads/ lets GitHub show the commit without starting CI.
    ref = f"{STATE_REF_PREFIX}/{issue_context.topic_key}/work-{new_commit}"
    with suppress(GitHubError):
        issue_context.repository_context.remote.push_refs({ref: new_commit})
        url = f"{issue_context.repository.url}/compare/{old_commit}...{new_commit}"
        return f"[View the full diff]({url})."
    return ""
