"""Inspects and pushes a run's commits, with git or, if they must be signed, with the API."""

from bot.config.patterns import compile_path_matcher
from bot.engine.run import Run
from bot.git.commits import CommitBuilder
from bot.git.diff import SUBMODULE_MODE, FileChange, list_changes
from bot.git.log import get_commit_message, list_merged_parents, list_subjects, read_added_lines
from bot.git.mirror import ABSENT_ENTRY, Mirror
from bot.github.remote import PushRejected
from bot.github.signed_commits import (
    ChangedTreeEntry,
    CommitSpec,
    NonFastForwardError,
    needs_signed_commits,
    push_signed_commit,
)
from bot.masking import mask_secrets
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState

WORKFLOWS_DIRECTORY = ".github/workflows/"


def find_upstream_commit(run: Run, mirror: Mirror, commit: str) -> str:
    """Return the newest ancestor of `commit` that `run` has synced with GitHub."""
    synced_heads = PullRequestState.from_journal(run.journal).list_synced_heads(run)
    ancestors = (
        head
        for head in synced_heads
        if mirror.has_objects(head) and mirror.is_ancestor(head, commit)
    )
    return next(ancestors, run.start_event.snapshot.commit)


def list_changed_paths(
    commit_builder: CommitBuilder, upstream_commit: str, commit: str
) -> list[str]:
    """Return the sorted paths that agents changed between `upstream_commit` and `commit`."""
    return sorted(commit_builder.compute_agent_authorship(upstream_commit, commit).paths)


def get_approval_reason(
    run: Run, commit_builder: CommitBuilder, upstream_commit: str, commit: str
) -> str | None:
    """Return why pushing `commit` requires a collaborator's approval, or None if it does not."""
    if run.start_event.origin.is_fork:
        return "is built on a fork's code"
    if _has_added_secret(commit_builder.mirror, upstream_commit, commit):
        return "adds a secret that Proofbot holds"
    is_protected = compile_path_matcher(run.plan.config.protect)
    changed_paths = list_changed_paths(commit_builder, upstream_commit, commit)
    protected_paths = [path for path in changed_paths if is_protected(path)]
    return f"changes {', '.join(protected_paths[:10])}" if protected_paths else None


def _has_added_secret(mirror: Mirror, upstream_commit: str, commit: str) -> bool:
    """Return whether any unpushed commit adds a secret, even if a later one removes it."""
    added_lines = read_added_lines(mirror, upstream_commit, commit)
    return mask_secrets(added_lines) != added_lines


def format_approval_request(commit: str, reason: str) -> str:
    return f"pushing {commit}, which {reason}. On a branch, it can start CI with secrets."


def push_commit(
    repository_context: RepositoryContext,
    commit_builder: CommitBuilder,
    branch: str,
    commit: str,
    upstream_commit: str,
    *,
    expected_head: str,
) -> str:
    """Push `commit` to `branch` and return the new head, which has the same tree.

    `upstream_commit` is the newest ancestor of `commit` on GitHub. `expected_head` is the commit
    that `branch` must currently point to, or "" if it must not exist. The two differ only for
    Proofbot's own branches. Raise PushRejected on failure.
    """
    repository, remote = repository_context.repository, repository_context.remote
    ref = f"refs/heads/{branch}"
    if branch == repository.default_branch:
        raise PushRejected("Proofbot never pushes to the default branch.")
    try:
        remote.push_refs({ref: commit}, {ref: expected_head})
    except PushRejected as error:
        if not (error.has_message_text("signature") and needs_signed_commits(repository, branch)):
            raise
    else:
        return commit
    if expected_head and expected_head != upstream_commit:
        remote.push_refs({ref: ""}, {ref: expected_head})
    commit_spec = _build_squash_commit(commit_builder, commit, upstream_commit)
    try:
        signed_commit = push_signed_commit(repository, branch, commit_spec)
    except NonFastForwardError as error:
        # PushRejected.is_stale matches "non-fast-forward".
        raise PushRejected(f"GitHub rejected the push: non-fast-forward. {error}") from error
    repository_context.fetch_missing_commits(signed_commit)
    return signed_commit


def describe_squash_commit(
    commit_builder: CommitBuilder, commit: str, upstream_commit: str
) -> tuple[str, list[str]]:
    """Return the message and merged parents of a squash of `upstream_commit`..`commit`."""
    subjects = dict.fromkeys(list_subjects(commit_builder.mirror, upstream_commit, commit))
    # Merges of parallel branches have agent-authored parents, which the squash also replaces.
    merged_parents = [
        parent
        for parent in list_merged_parents(commit_builder.mirror, upstream_commit, commit)
        if not commit_builder.compute_agent_authorship(upstream_commit, parent).paths
    ]
    return "\n\n".join(subjects), merged_parents[-1:]


def _build_squash_commit(
    commit_builder: CommitBuilder, commit: str, upstream_commit: str
) -> CommitSpec:
    mirror = commit_builder.mirror
    upstream_tree, tree = mirror.get_tree(upstream_commit), mirror.get_tree(commit)
    subjects, merged_parents = describe_squash_commit(commit_builder, commit, upstream_commit)
    message = get_commit_message(mirror, commit_builder.create_commit(tree, [], subjects))
    entries = [
        _build_tree_entry(mirror, change) for change in list_changes(mirror, upstream_tree, tree)
    ]
    return CommitSpec(message, (upstream_commit, *merged_parents), upstream_tree, tree, entries)


def _build_tree_entry(mirror: Mirror, change: FileChange) -> ChangedTreeEntry:
    mode, object_id = change.new_entry.split()
    if change.new_entry == ABSENT_ENTRY:
        return ChangedTreeEntry(change.path, change.old_entry.split()[0], None)
    if mode == SUBMODULE_MODE:
        return ChangedTreeEntry(change.path, mode, object_id.encode())
    return ChangedTreeEntry(change.path, mode, mirror.read_blobs([object_id])[object_id])
