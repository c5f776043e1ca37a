"""Selects the tree on which checks run, and the trees with which its results are compared."""

from contextlib import suppress

from msgspec import Struct

from bot.git.mirror import MergeConflict, Mirror
from bot.git.snapshot import Snapshot


class BaseMerge(Struct, frozen=True, omit_defaults=True):
    """The merge of a change into `base_commit`. It has either a `tree` or `conflicting_paths`."""

    base_commit: str
    base_tree: str
    tree: str = ""
    conflicting_paths: tuple[str, ...] = ()


def compute_base_merge(mirror: Mirror, snapshot: Snapshot, merge_base: str) -> BaseMerge | None:
    """Return None if `snapshot` already contains its base commit, or is contained in it."""
    base_commit = snapshot.base_commit
    if merge_base in (base_commit, snapshot.commit):
        return None
    base_tree = mirror.get_tree(base_commit)
    try:
        tree = mirror.compute_merge_tree(base_commit, snapshot.commit)
    except MergeConflict as conflict:
        return BaseMerge(base_commit, base_tree, conflicting_paths=tuple(conflict.paths))
    return BaseMerge(base_commit, base_tree, tree)


def compute_trusted_tree(mirror: Mirror, trusted_commit: str, checked_base: str) -> str:
    """Return the tree of `trusted_commit`, with the same base as the tree that is checked.

    Otherwise the base's own changes to tests would be attributed to an agent.
    """
    if mirror.is_ancestor(checked_base, trusted_commit):
        return mirror.get_tree(trusted_commit)
    with suppress(MergeConflict):
        return mirror.compute_merge_tree(checked_base, trusted_commit)
    return mirror.get_tree(checked_base)


def wrap_tree(mirror: Mirror, tree: str, parents: list[str], base_commit: str) -> Snapshot:
    """Return a snapshot of `tree`. It is the first of `parents` if that commit has this tree."""
    commit = parents[0]
    if mirror.get_tree(commit) != tree:
        commit = mirror.create_commit(tree, list(dict.fromkeys(parents)), "Temporary commit")
    return Snapshot(commit, tree, tree, base_commit)
