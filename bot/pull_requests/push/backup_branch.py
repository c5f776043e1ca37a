"""Pushes a stopped run's commits to a backup branch if they are not on the pull request."""

from bot.engine.events import WorkspaceUpdated
from bot.engine.report_builder import build_report
from bot.engine.run import Run
from bot.git.commits import CommitBuilder
from bot.github.errors import GitHubError
from bot.pull_requests.events import BackupBranchPushed
from bot.pull_requests.push.commits import find_upstream_commit, get_approval_reason, push_commit
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState
from bot.workspace.pack_archive import PackArchive


def fetch_base_commits(repository_context: RepositoryContext, run: Run) -> None:
    """Fetch the upstream commits that `run` builds on, which its stored packs omit."""
    updates = run.journal.list_entries(WorkspaceUpdated, run_id=run.id)
    snapshot = run.start_event.snapshot
    bases = {snapshot.base_commit, *(entry.event.snapshot.base_commit for entry in updates)}
    if not repository_context.mirror.has_objects(snapshot.commit, *bases):
        repository_context.fetch_refs(snapshot.commit, *bases)
        repository_context.fetch_merge_base(snapshot.commit, snapshot.base_commit)


def needs_backup(run: Run) -> bool:
    state, commit = PullRequestState.from_journal(run.journal), run.snapshot.commit
    is_local_run = bool(run.start_event.origin.checkout_path)
    if run.status == "running" or is_local_run or state.is_on_github(run, commit):
        return False
    if run.status == "waiting" and not build_report(run).is_watching:
        return False  # The run resumes after the outage, and its state contains the commits.
    backup = state.find_last_backup(run)
    if backup is None or backup.commit != commit:
        return True
    return backup.needs_push_approval and state.is_push_approved(commit)


def push_backup_branch(repository_context: RepositoryContext, run: Run) -> BackupBranchPushed:
    """Push the commit of `run`, and return an event with the branch or the reason for skipping."""
    state, mirror = PullRequestState.from_journal(run.journal), repository_context.mirror
    commit, branch = run.snapshot.commit, state.get_backup_branch(run)
    commit_builder = CommitBuilder(mirror, run.id)
    fetch_base_commits(repository_context, run)
    PackArchive(mirror, run.log).restore_packs()
    upstream_commit = find_upstream_commit(run, mirror, commit)
    approval_reason = get_approval_reason(run, commit_builder, upstream_commit, commit)
    if approval_reason and not state.is_push_approved(commit):
        skip_reason = (
            "The commit stays in the run's state until a collaborator approves it, because it "
            f"{approval_reason}."
        )
        return BackupBranchPushed(run.id, commit, skip_reason=skip_reason, needs_push_approval=True)
    run.journal.store.flush_writes()
    try:
        pushed_commit = push_commit(
            repository_context,
            commit_builder,
            branch,
            commit,
            upstream_commit,
            expected_head=state.get_last_pushed_commit(branch),
        )
    except GitHubError as error:
        if not error.is_permanent:
            raise
        skip_reason = f"The commits could not be pushed to {branch}. {error}"
        return BackupBranchPushed(run.id, commit, skip_reason=skip_reason)
    return BackupBranchPushed(run.id, commit, branch, pushed_commit)
