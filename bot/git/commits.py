"""Creates commits from workspace snapshots, and identifies the commits that agents made."""

import re
from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from pathlib import PurePosixPath

from bot.git.command import decode_path
from bot.git.diff import SUBMODULE_MODE, FileChange, list_changes
from bot.git.mirror import ABSENT_ENTRY, MergeConflict, Mirror
from bot.git.snapshot import Snapshot, is_under_any
from bot.git.submodules import list_submodules
from bot.masking import mask_secrets

# Identifies an agent's commit, even after a rebase or a change of author.
RUN_TRAILER = "Proofbot-Run"
MAX_COMMITS = 50
MAX_MESSAGE_CHARS = 10_000
# Text in a commit message that makes GitHub close an issue, skip CI or notify a user.
GITHUB_DIRECTIVE = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=:?\s*(?:[\w./-]*#|gh-)\d|:?\s*https?://)"
    r"|\[(?=(?:skip[ -]\w+|\w+ skip|no ci)\])|^(?=skip-checks|co-authored-by|proofbot-run)"
    r"|(?<!\w)@(?=\w)",
    re.IGNORECASE | re.MULTILINE,
)
WORD_JOINER = "\u2060"


@dataclass(frozen=True)
class AgentAuthorship:
    """The paths that agents' commits touched, and the commit before the first of them."""

    paths: frozenset[str] = frozenset()
    preceding_commit: str | None = None


@dataclass(frozen=True)
class _AgentCommit:
    commit: str
    tree: str
    parents: list[str]
    message: str


@dataclass(frozen=True)
class CommitBuilder:
    mirror: Mirror
    run_id: str

    def commit_changes(self, snapshot: Snapshot, message: str) -> Snapshot:
        """Commit all changes except those that `snapshot` excludes from commits.

        The new commits descend from `snapshot.commit`, even if the agent rewrote its history.
        """
        commit = snapshot.commit
        agent_head = snapshot.refs.get("MERGE_HEAD") or snapshot.refs.get("HEAD", "")
        snapshot = self._apply_merged_gitlinks(snapshot, agent_head)
        for agent_commit in self._list_agent_commits(snapshot):
            tree = self._revert_discarded_changes(snapshot, agent_commit.tree)
            tree = self._build_committable_tree(snapshot, tree)
            commit = self._commit_if_changed(
                commit, tree, agent_commit.commit, agent_commit.message, snapshot.base_commit
            )
        tree = self._build_committable_tree(snapshot, snapshot.workspace_tree)
        commit = self._commit_if_changed(commit, tree, agent_head, message, snapshot.base_commit)
        return replace(snapshot, commit=commit, tree=tree, refs={}, discarded_paths={})

    def revert_code_changes(self, snapshot: Snapshot) -> Snapshot:
        """Revert changes to tracked files, and keep new files as `reviewer_files`."""
        changes = list_changes(self.mirror, snapshot.tree, snapshot.workspace_tree)
        code_changes = [
            change for change in changes if not snapshot.is_excluded_from_commits(change)
        ]
        workspace_tree = self.mirror.edit_tree(
            snapshot.workspace_tree,
            {change.raw_path: change.old_entry for change in code_changes if not change.is_added},
        )
        reviewer_files = snapshot.reviewer_files | {
            change.path: change.new_entry for change in code_changes if change.is_added
        }
        return replace(
            snapshot,
            workspace_tree=workspace_tree,
            reviewer_files=reviewer_files,
            refs={},
            discarded_paths={},
        )

    def remove_reviewer_files(self, snapshot: Snapshot) -> Snapshot:
        changes = list_changes(self.mirror, snapshot.tree, snapshot.workspace_tree)
        deletions = {
            change.raw_path: ABSENT_ENTRY
            for change in changes
            if change.is_added and change.path in snapshot.reviewer_files
        }
        return replace(
            snapshot,
            workspace_tree=self.mirror.edit_tree(snapshot.workspace_tree, deletions),
            reviewer_files={},
        )

    def merge_snapshots(
        self, start: Snapshot, branches: Sequence[Snapshot], message: str
    ) -> Snapshot:
        """Merge the committed snapshots `branches`, which descend from `start`.

        Raise MergeConflict if their commits or uncommitted files conflict.
        """
        changed_branches = [branch for branch in branches if branch != start]
        if len(changed_branches) < 2:
            return changed_branches[0] if changed_branches else start
        commit, base = start.commit, start.base_commit
        for branch in changed_branches:
            commit = self.merge_commits(commit, branch.commit, message)
            base = branch.base_commit if branch.base_commit != start.base_commit else base
        reviewer_files = {
            path: entry
            for branch in changed_branches
            for path, entry in branch.reviewer_files.items()
        }
        tree = self.mirror.get_tree(commit)
        return Snapshot(
            commit=commit,
            tree=tree,
            workspace_tree=self._apply_uncommitted_entries(
                tree,
                self._merge_uncommitted_entries(start, changed_branches, reviewer_files),
                start.tree,
            ),
            base_commit=base,
            uncommitted_paths=tuple(
                sorted({path for branch in changed_branches for path in branch.uncommitted_paths})
            ),
            reviewer_files=reviewer_files,
            write_counts={
                path: max(branch.write_counts.get(path, 0) for branch in changed_branches)
                for path in {path for branch in changed_branches for path in branch.write_counts}
            },
        )

    def move_to_commit(self, snapshot: Snapshot, commit: str) -> Snapshot:
        """Return the committed `snapshot` at `commit`, keeping its uncommitted files."""
        tree = self.mirror.get_tree(commit)
        workspace_tree = self._apply_uncommitted_entries(
            tree, self._get_uncommitted_entries(snapshot), snapshot.tree
        )
        return replace(snapshot, commit=commit, tree=tree, workspace_tree=workspace_tree)

    def merge_commits(self, ours: str, theirs: str, message: str) -> str:
        """Return a commit that contains `ours` and `theirs`, or raise MergeConflict."""
        merge_base = self.mirror.find_merge_base(ours, theirs)
        if merge_base in (ours, theirs):
            return theirs if merge_base == ours else ours
        return self.create_commit(
            self.mirror.compute_merge_tree(ours, theirs), [ours, theirs], message
        )

    def create_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        escaped_message = escape_github_directives(
            mask_secrets(message.replace("\0", "")).strip()[:MAX_MESSAGE_CHARS]
        )
        return self.mirror.create_commit(
            tree, parents, f"{escaped_message or 'Change'}\n\n{RUN_TRAILER}: {self.run_id}\n"
        )

    def read_user_commit_messages(self, base: str, commit: str) -> str:
        options = ("--format=%B", "--no-merges", "--invert-grep", f"--grep=^{RUN_TRAILER}: ")
        return self.mirror.git.read_output("log", f"-{MAX_COMMITS}", *options, f"{base}..{commit}")

    def compute_agent_authorship(self, base: str, commit: str) -> AgentAuthorship:
        """Return what the agents of any run changed in `base..commit`."""
        if base == commit:
            return AgentAuthorship()
        revisions = (f"--grep=^{RUN_TRAILER}: ", "--topo-order", f"{base}..{commit}")
        parents = self.mirror.git.read_output("log", "--format=%P", *revisions).splitlines()
        if not parents:
            return AgentAuthorship()
        options = ("--format=", "--name-only", "-z", "--no-renames", "--remerge-diff")
        listing = self.mirror.git.run_command("log", *options, *revisions).stdout
        paths = decode_path(listing).split("\0")
        return AgentAuthorship(frozenset(filter(None, paths)), parents[-1][:40] or None)

    def _apply_merged_gitlinks(self, snapshot: Snapshot, head: str) -> Snapshot:
        """Apply the base's submodule updates, which `git merge` does not check out."""
        merged_commit = head and self.mirror.find_merge_base(head, snapshot.base_commit)
        fork_point = merged_commit and self.mirror.find_merge_base(snapshot.commit, merged_commit)
        if not (merged_commit and fork_point):
            return snapshot
        updates = {
            change.raw_path: change
            for change in list_changes(self.mirror, fork_point, merged_commit)
            if change.old_entry[:6] == change.new_entry[:6] == SUBMODULE_MODE
        }
        updated_entries = {
            change.raw_path: change.new_entry
            for change in (
                list_changes(self.mirror, snapshot.workspace_tree, merged_commit) if updates else ()
            )
            if change == updates.get(change.raw_path)
        }
        return replace(
            snapshot, workspace_tree=self.mirror.edit_tree(snapshot.workspace_tree, updated_entries)
        )

    def _revert_discarded_changes(self, snapshot: Snapshot, tree: str) -> str:
        """Return an agent's `tree` with the final, fetchable gitlinks and LFS pointers."""
        entries = {
            change.raw_path: change.new_entry
            for change in list_changes(self.mirror, tree, snapshot.workspace_tree)
            if change.path in snapshot.discarded_paths
            or change.old_entry[:6] == change.new_entry[:6] == SUBMODULE_MODE
        }
        return self.mirror.edit_tree(tree, entries)

    def _list_agent_commits(self, snapshot: Snapshot) -> list[_AgentCommit]:
        """Return the agent's commits, oldest first, if they descend from `snapshot.commit`."""
        head = snapshot.refs.get("HEAD")
        if head is None:
            return []
        options = ("-z", "--first-parent", "--reverse", f"-{MAX_COMMITS}", "--format=%H %T %P%n%B")
        log = self.mirror.git.read_output(
            "log", *options, head, "--not", snapshot.commit, snapshot.base_commit
        )
        commits = [_parse_log_entry(entry) for entry in log.split("\0") if entry]
        return commits if commits and commits[0].parents[:1] == [snapshot.commit] else []

    def _commit_if_changed(
        self, parent: str, tree: str, agent_commit: str, message: str, base: str
    ) -> str:
        """Commit `tree` on `parent`, merging the part of `base` that `agent_commit` contains.

        Return `parent` if `tree` is unchanged and there is nothing to merge.
        """
        # Any other parent would add commits without the trailer, and git cannot show the changes
        # of a merge that has three parents.
        merge_base = agent_commit and self.mirror.find_merge_base(agent_commit, base)
        merged_parents = []
        if merge_base and not self.mirror.is_ancestor(merge_base, parent):
            merged_parents.append(merge_base)
        if tree == self.mirror.get_tree(parent) and not merged_parents:
            return parent
        return self.create_commit(tree, [parent, *merged_parents], message)

    def _build_committable_tree(self, snapshot: Snapshot, tree: str) -> str:
        changes = list_changes(self.mirror, snapshot.tree, tree)
        reverted_entries = {
            change.raw_path: change.old_entry
            for change in changes
            if snapshot.is_excluded_from_commits(change)
            or self._is_nested_repository(change, snapshot)
        }
        if len(reverted_entries) == len(changes):
            return snapshot.tree
        return self.mirror.edit_tree(tree, reverted_entries)

    def _is_nested_repository(self, change: FileChange, snapshot: Snapshot) -> bool:
        """Return whether `change` adds an undeclared gitlink, whose commit cannot be fetched."""
        is_new_gitlink = (
            change.new_entry.startswith(SUBMODULE_MODE) and change.old_entry[:6] != SUBMODULE_MODE
        )
        if not is_new_gitlink:
            return False
        if self.mirror.find_existing_paths(snapshot.base_commit, [change.path]):
            return False
        submodules = list_submodules(self.mirror, snapshot.workspace_tree)
        return not any(module.name and module.path == change.path for module in submodules)

    def _get_uncommitted_entries(self, snapshot: Snapshot) -> dict[bytes, str]:
        return {
            change.raw_path: change.new_entry
            for change in list_changes(self.mirror, snapshot.tree, snapshot.workspace_tree)
        }

    def _apply_uncommitted_entries(
        self, tree: str, entries: dict[bytes, str], old_tree: str
    ) -> str:
        """Add `entries` to `tree`, except at paths that changed since `old_tree`."""
        changes = list_changes(self.mirror, old_tree, tree) if entries else []
        changed_paths = [change.path for change in changes]
        changed_directories = {
            str(parent) for path in changed_paths for parent in PurePosixPath(path).parents
        }
        applicable_entries = {
            path: entry
            for path, entry in entries.items()
            if decode_path(path) not in changed_directories
            and not is_under_any(decode_path(path), changed_paths)
        }
        return self.mirror.edit_tree(tree, applicable_entries)

    def _merge_uncommitted_entries(
        self, start: Snapshot, branches: Sequence[Snapshot], reviewer_files: dict[str, str]
    ) -> dict[bytes, str]:
        start_entries = self._get_uncommitted_entries(start)
        conflicting_paths = []
        changed_entries: dict[bytes, str | None] = {}
        for branch_entries in map(self._get_uncommitted_entries, branches):
            for path in branch_entries.keys() | start_entries.keys():
                entry = branch_entries.get(path)
                if entry != start_entries.get(path):
                    if (
                        changed_entries.get(path, entry) != entry
                        and decode_path(path) not in reviewer_files
                    ):
                        conflicting_paths.append(decode_path(path))
                    changed_entries[path] = entry
        if conflicting_paths:
            raise MergeConflict(conflicting_paths)
        return {path: entry for path, entry in (start_entries | changed_entries).items() if entry}


def escape_github_directives(message: str) -> str:
    """Insert an invisible character into each GitHub directive in `message`, to disable it."""
    return GITHUB_DIRECTIVE.sub(lambda match: match[0] + WORD_JOINER, message)


def _parse_log_entry(entry: str) -> _AgentCommit:
    header, _, message = entry.partition("\n")
    commit, tree, *parents = header.split()
    return _AgentCommit(commit, tree, parents, message)
