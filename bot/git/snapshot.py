"""The state of a workspace, as ids of objects in the mirror."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct

from bot.git.diff import FileChange
from bot.git.mirror import Mirror

UNCOMMITTED_DIRECTORIES = (".proofbot", ".kiro/workflow-runs")

DiscardCause = Literal["submodule", "setup-output", "unfetchable", "encoding"]


class Snapshot(Struct, frozen=True, omit_defaults=True):
    """A workspace's commit and files.

    Between nodes a snapshot is committed: `workspace_tree` is `tree` plus the files that are
    excluded from commits, and `refs` is empty.
    """

    # The run's newest commit, and its tree.
    commit: str
    tree: str
    # Every file that git does not ignore, and the files that are excluded from commits.
    workspace_tree: str = msgspec.field(name="files")
    # The head of the base branch.
    base_commit: str = msgspec.field(name="base")
    # HEAD, MERGE_HEAD and the stash, if an agent's git commands changed them.
    refs: dict[str, str] = {}
    # Untracked paths that the recipe names: artifacts and `fileCheck` files.
    uncommitted_paths: tuple[str, ...] = msgspec.field(default=(), name="papers")
    # The entries of files that a reviewer created. They are committed only if an agent edits them.
    reviewer_files: dict[str, str] = msgspec.field(default={}, name="notes")
    # The number of writes to each path that the recipe names, including writes of identical bytes.
    write_counts: dict[str, int] = msgspec.field(default={}, name="writes")
    # Paths that were changed during this node and cannot be committed.
    discarded_paths: dict[str, DiscardCause] = msgspec.field(default={}, name="discarded")

    @classmethod
    def from_commit(cls, mirror: Mirror, commit: str, base: str) -> Snapshot:
        """Return the snapshot of `commit` with no uncommitted files."""
        tree = mirror.get_tree(commit)
        return cls(commit, tree, tree, base)

    @property
    def object_ids(self) -> set[str]:
        return {self.commit, self.tree, self.workspace_tree, self.base_commit, *self.refs.values()}

    def is_excluded_from_commits(self, change: FileChange) -> bool:
        """Return whether `change`, which is relative to `tree`, must not be committed."""
        if is_under_any(change.path, UNCOMMITTED_DIRECTORIES):
            return True
        is_reviewer_file = self.reviewer_files.get(change.path) == change.new_entry
        return change.is_added and (
            is_reviewer_file or is_under_any(change.path, self.uncommitted_paths)
        )


def is_under_any(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith(f"{root}/") for root in roots)
