"""Reverts and reports the changes in a workspace that cannot be committed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import replace
from typing import cast, get_args

from bot.git.command import decode_path
from bot.git.diff import SUBMODULE_MODE, FileChange, list_changes
from bot.git.external_content import ContentFetcher
from bot.git.lfs import list_lfs_pointers
from bot.git.mirror import ABSENT_ENTRY, Mirror
from bot.git.snapshot import DiscardCause, Snapshot
from bot.git.submodules import list_submodules

MAX_LISTED_PATHS = 10
DISCARD_EXPLANATIONS: frozendict[DiscardCause, str] = frozendict(
    {
        "submodule": "a submodule's files belong to another repository",
        "setup-output": "`setup` creates these paths again for each check",
        "unfetchable": (
            "Proofbot uploads neither Git LFS content nor a submodule's commits, and the remote "
            "does not have this version"
        ),
        "encoding": "the content does not match `working-tree-encoding` in `.gitattributes`",
    }
)


def parse_discarded_changes(listing: bytes) -> dict[str, DiscardCause]:
    """Parse capture.sh's NUL-separated `CAUSE:PATH` entries. A path keeps its first cause."""
    entries = (entry.partition(":") for entry in reversed(decode_path(listing).split("\0")))
    return {
        path: cast(DiscardCause, cause)
        for cause, _, path in entries
        if cause in get_args(DiscardCause)
    }


def revert_unfetchable_changes(
    mirror: Mirror, fetcher: ContentFetcher, before: Snapshot, after: Snapshot
) -> Snapshot:
    """Revert new gitlinks and LFS pointers whose content exists only in the workspace."""
    fetch_errors = fetcher.fetch_content(after.workspace_tree).fetch_errors
    if not fetch_errors:
        return after
    # Changes merged from the base are kept, even if they cannot be fetched.
    differs_from_base = {
        change.path for change in list_changes(mirror, after.base_commit, after.workspace_tree)
    }
    reverted_changes = [
        change
        for change in list_changes(mirror, before.workspace_tree, after.workspace_tree)
        if change.path in fetch_errors and change.path in differs_from_base
    ]
    reverted_changes += _list_dependent_changes(mirror, after, reverted_changes)
    workspace_tree = mirror.edit_tree(
        after.workspace_tree, {change.raw_path: change.old_entry for change in reverted_changes}
    )
    causes: dict[str, DiscardCause] = {change.path: "unfetchable" for change in reverted_changes}
    return replace(
        after, workspace_tree=workspace_tree, discarded_paths=after.discarded_paths | causes
    )


def _list_dependent_changes(
    mirror: Mirror, after: Snapshot, reverted_changes: Sequence[FileChange]
) -> list[FileChange]:
    """Return the step's changes that may form a rename with one of `reverted_changes`."""
    added_modes = {change.new_entry[:6] for change in reverted_changes if change.is_added}
    if not added_modes:
        return []
    fork_point = mirror.find_merge_base(after.commit, after.base_commit) or after.base_commit
    deleted_by_base = {
        change.path
        for change in list_changes(mirror, fork_point, after.base_commit)
        if change.new_entry == ABSENT_ENTRY
    }
    step_changes = list_changes(mirror, after.tree, after.workspace_tree)
    rename_sources: set[str] = set()
    if added_modes != {SUBMODULE_MODE}:
        rename_sources.update(list_lfs_pointers(mirror, after.tree))
    if SUBMODULE_MODE in added_modes:
        rename_sources.update(module.path for module in list_submodules(mirror, after.tree))
    return [
        change
        for change in step_changes
        if (
            change.new_entry == ABSENT_ENTRY
            and change.path in rename_sources
            and change.path not in deleted_by_base
        )
        or (change.path == ".gitmodules" and SUBMODULE_MODE in added_modes)
    ]


def format_discarded_changes(discarded: Mapping[str, DiscardCause]) -> list[str]:
    """Return one sentence for each cause."""
    paths_by_cause: defaultdict[DiscardCause, list[str]] = defaultdict(list)
    for path, cause in sorted(discarded.items()):
        paths_by_cause[cause].append(f"`{path}`")
    return [
        f"Changes to {', '.join(paths[:MAX_LISTED_PATHS])}"
        f"{' and others' if len(paths) > MAX_LISTED_PATHS else ''} "
        f"were not committed: {DISCARD_EXPLANATIONS[cause]}."
        for cause, paths in paths_by_cause.items()
    ]
