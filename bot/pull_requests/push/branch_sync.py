"""Pushes a run's commits to its pull request, by fast-forward only and only if no check fails."""

from collections.abc import Callable, Collection
from copy import replace
from dataclasses import dataclass, field
from enum import Enum, auto

from bot.engine.events import NoteAdded
from bot.engine.run import Run
from bot.engine.user_input import request_input
from bot.git.commits import CommitBuilder
from bot.git.diff import list_changes
from bot.git.mirror import MergeConflict, Mirror
from bot.git.snapshot import Snapshot
from bot.github.auth import ACTIONS_LOGIN
from bot.github.models import PullRequest
from bot.github.remote import PushRejected
from bot.pull_requests.events import HeadSynced, PushApproved, WorkDiscarded
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.push.commits import (
    WORKFLOWS_DIRECTORY,
    describe_squash_commit,
    find_upstream_commit,
    format_approval_request,
    get_approval_reason,
    list_changed_paths,
    push_commit,
)
from bot.pull_requests.push.patch_comment import queue_patch_comment
from bot.pull_requests.state import PullRequestState
from bot.verification.verdict import Verdict
from bot.workspace.workspace import Workspace

MAX_PUSH_ATTEMPTS = 5


class PushResult(Enum):
    """The outcome of a push. Each value is a clause for error messages."""

    SYNCED = "the branch contains the run's commits"
    CHECKS_FAILED = "a check failed"
    CONFLICT = "the commits conflict with a newer push"
    DENIED = "a collaborator denied the push"
    DRY_RUN = "this is a dry run"
    FORK = "the branch is in a fork"
    CLOSED = "the pull request is closed"
    REJECTED = "GitHub rejected the push"


class ApprovalDecision(Enum):
    NOT_REQUIRED = auto()
    GRANTED = auto()
    DENIED = auto()


@dataclass(kw_only=True)
class BranchSync:
    """Every step is recorded in the journal or visible on GitHub, so a sync can be repeated."""

    issue_context: IssueContext
    run: Run
    workspace: Workspace
    mirror: Mirror
    commit_builder: CommitBuilder
    verify_workspace: Callable[[], Verdict]
    # Moves `workspace` to a snapshot and records that in the journal.
    update_workspace: Callable[[Snapshot], None]
    # Whether changes to workflow files were dropped because the token cannot push them.
    has_omitted_workflows: bool = field(default=False, init=False)

    @property
    def local_commit(self) -> str:
        return self.workspace.snapshot.commit

    @property
    def upstream_commit(self) -> str:
        return find_upstream_commit(self.run, self.mirror, self.local_commit)

    @property
    def has_unpushed_commits(self) -> bool:
        return self.local_commit != self.upstream_commit

    def commit_changes(self, message: str) -> None:
        self.update_workspace(self.commit_builder.commit_changes(self.workspace.snapshot, message))

    def sync_pull_request(self, pull: PullRequest, *, follow_head: bool) -> PushResult:
        """Push the run's commits to `pull`, rebasing them if its head has moved.

        With `follow_head`, also move the workspace to a newer head, and discard commits that
        conflict with it. Raise PauseSuspension while the push awaits approval.
        """
        for _ in range(MAX_PUSH_ATTEMPTS):
            try:
                return self._rebase_and_push(pull, follow_head=follow_head)
            except PushRejected as error:
                if not error.is_stale:
                    self._add_note(f"The commits were not pushed to the pull request. {error}")
                    return PushResult.REJECTED
            self.issue_context.clear_cache()
            if not self.issue_context.get_issue(pull.number).is_open:
                self._add_note("The pull request was closed before the commits were pushed.")
                return PushResult.CLOSED
        self._add_note(
            "The commits were not pushed to the pull request: its branch moved during each of "
            f"{MAX_PUSH_ATTEMPTS} attempts."
        )
        return PushResult.REJECTED

    def push_run_branch(self) -> None:
        """Push the run's own branch for a new pull request. Raise PushRejected on failure."""
        state = PullRequestState.from_journal(self.run.journal)
        result = self._push_branch(self.run.branch, state.get_last_pushed_commit(self.run.branch))
        if result is not PushResult.SYNCED:
            raise PushRejected(f"{self.run.branch} was not pushed, because {result.value}.")

    def _rebase_and_push(self, pull: PullRequest, *, follow_head: bool) -> PushResult:
        if not self.has_unpushed_commits and not follow_head:
            return PushResult.SYNCED
        commits = self.issue_context.resolve_commits(self.run.journal)
        head, base = commits.head, commits.base
        if self.mirror.is_ancestor(self.local_commit, head) or not self.has_unpushed_commits:
            self._fast_forward_workspace(head, base, follow_head=follow_head)
            return PushResult.SYNCED
        if head != self.upstream_commit:
            try:
                commit = self._create_rebased_commit(head)
            except MergeConflict as conflict:
                self._add_note(f"The work conflicts with a newer push, in {conflict}.")
                if follow_head:
                    self._discard_conflicting_work(head, base)
                return PushResult.CONFLICT
            self._move_workspace(head, commit, base)
        return PushResult.SYNCED if self.local_commit == head else self._verify_and_push(pull)

    def _verify_and_push(self, pull: PullRequest) -> PushResult:
        if self.verify_workspace().has_failures:
            return PushResult.CHECKS_FAILED
        if pull.is_from_fork:
            # The recorded decision controls the push to the backup branch.
            self._request_push_approval()
            self._add_note("Proofbot does not push to a fork. Merge its branch to use the commits.")
            return PushResult.FORK
        # Without an expected head, the push would restore commits that a force-push just removed.
        return self._push_branch(pull.head_ref, self.upstream_commit)

    def _push_branch(self, branch: str, expected_head: str) -> PushResult:
        if self.run.start_event.origin.dry_run:
            self._add_note(
                f"This is a dry run: {self.local_commit[:7]} would be pushed to {branch}."
            )
            return PushResult.DRY_RUN
        uses_actions_token = self.issue_context.repository.client.login == ACTIONS_LOGIN
        if uses_actions_token and (paths := self._list_changed_workflows()):
            return self._push_without_workflows(paths, branch, expected_head)
        if self._request_push_approval() is ApprovalDecision.DENIED:
            return PushResult.DENIED
        self.run.journal.store.flush_writes()
        try:
            pushed_commit = push_commit(
                self.issue_context.repository_context,
                self.commit_builder,
                branch,
                self.local_commit,
                self.upstream_commit,
                expected_head=expected_head,
            )
        except PushRejected as error:
            if error.has_message_text("workflow") and (paths := self._list_changed_workflows()):
                return self._push_without_workflows(paths, branch, expected_head)
            raise
        self.run.journal.append_events(HeadSynced(self.run.id, pushed_commit, pushed=True))
        if pushed_commit != self.local_commit:
            self.update_workspace(replace(self.workspace.snapshot, commit=pushed_commit))
        self.issue_context.clear_cache()
        return PushResult.SYNCED

    def _push_without_workflows(
        self, paths: Collection[str], branch: str, expected_head: str
    ) -> PushResult:
        self._drop_workflow_changes(paths)
        verdict = self.verify_workspace()
        if not self.has_unpushed_commits:
            return PushResult.SYNCED
        if verdict.has_failures:
            return PushResult.CHECKS_FAILED
        return self._push_branch(branch, expected_head)

    def _request_push_approval(self) -> ApprovalDecision:
        """Request approval if the commit needs it. Raise PauseSuspension until it is decided."""
        commit, upstream_commit = self.local_commit, self.upstream_commit
        reason = get_approval_reason(self.run, self.commit_builder, upstream_commit, commit)
        if reason is None:
            return ApprovalDecision.NOT_REQUIRED
        explanation = f"This patch requires a collaborator's approval, because it {reason}."
        self._queue_patch_comment(upstream_commit, explanation)
        action = format_approval_request(commit, reason)
        if request_input(self.run.attempt_log, commit, "approval", action).granted:
            self.run.journal.append_events(PushApproved(commit))
            return ApprovalDecision.GRANTED
        self._add_note(f"A collaborator denied pushing {commit[:7]}.")
        return ApprovalDecision.DENIED

    def _list_changed_workflows(self) -> list[str]:
        paths = list_changed_paths(self.commit_builder, self.upstream_commit, self.local_commit)
        return [path for path in paths if path.startswith(WORKFLOWS_DIRECTORY)]

    def _drop_workflow_changes(self, paths: Collection[str]) -> None:
        """Revert the changes to `paths`, and post them as a patch for a maintainer to apply."""
        commit, upstream_commit = self.local_commit, self.upstream_commit
        upstream_tree = self.mirror.get_tree(upstream_commit)
        changes = list_changes(self.mirror, upstream_tree, self.mirror.get_tree(commit))
        tree = self.mirror.edit_tree(
            commit,
            {change.raw_path: change.old_entry for change in changes if change.path in paths},
        )
        message, merged_parents = describe_squash_commit(
            self.commit_builder, commit, upstream_commit
        )
        if tree == upstream_tree and not merged_parents:
            new_commit = upstream_commit
        else:
            parents = [upstream_commit, *merged_parents]
            new_commit = self.commit_builder.create_commit(tree, parents, message)
        note = (
            f"The changes to {', '.join(paths)} were omitted: this token lacks the "
            "`workflows` permission, which only an App or a personal token can have."
        )
        self._queue_patch_comment(new_commit, f"{note} To include them, apply this patch.")
        self._add_note(note)
        self.has_omitted_workflows = True
        self.update_workspace(
            self.commit_builder.move_to_commit(self.workspace.snapshot, new_commit)
        )

    def _create_rebased_commit(self, head: str) -> str:
        """Return the unpushed commits squashed onto `head`. Raise MergeConflict on a conflict.

        A merge commit is not used, because it would restore commits that a force-push removed.
        """
        commit, upstream_commit = self.local_commit, self.upstream_commit
        head_tree = self.mirror.get_tree(head)
        squashed_head = self.mirror.create_commit(head_tree, [upstream_commit], "Theirs")
        tree = self.mirror.compute_merge_tree(commit, squashed_head)
        if tree == head_tree:
            return head
        message, merged_parents = describe_squash_commit(
            self.commit_builder, commit, upstream_commit
        )
        return self.commit_builder.create_commit(tree, [head, *merged_parents], message)

    def _discard_conflicting_work(self, head: str, base: str) -> None:
        """Post the unpushed commits as a patch and reset to `head`, so the watch can push again."""
        self._queue_patch_comment(
            self.upstream_commit,
            f"This patch conflicts with {head[:7]}, so it was not pushed. "
            "Proofbot restarts from that commit.",
        )
        self.run.journal.append_events(WorkDiscarded(self.run.id))
        self._move_workspace(head, head, base)

    def _fast_forward_workspace(self, head: str, base: str, *, follow_head: bool) -> None:
        if self.has_unpushed_commits:
            # An earlier process pushed these commits and crashed before recording the push.
            self.run.journal.append_events(HeadSynced(self.run.id, self.local_commit, pushed=True))
        if follow_head and head != self.local_commit:
            self._move_workspace(head, head, base)

    def _move_workspace(self, head: str, commit: str, base: str) -> None:
        """Record `head` as the upstream commit, and move the workspace to `commit` on `base`."""
        self.run.journal.append_events(HeadSynced(self.run.id, head))
        snapshot = self.commit_builder.move_to_commit(self.workspace.snapshot, commit)
        self.update_workspace(replace(snapshot, base_commit=base))

    def _queue_patch_comment(self, old_commit: str, explanation: str) -> None:
        queue_patch_comment(
            self.issue_context, self.run, self.mirror, old_commit, self.local_commit, explanation
        )

    def _add_note(self, text: str) -> None:
        if NoteAdded(text) not in self.run.log.list_events(NoteAdded):
            self.run.log.append_events(NoteAdded(text))
