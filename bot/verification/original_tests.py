"""Builds the tree that has a change's code and its baseline's tests."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from bot.config.settings import Check
from bot.git.diff import REGULAR_FILE_MODES, FileChange, list_changes
from bot.git.mirror import ABSENT_ENTRY, Mirror
from bot.verification.check_scripts import list_check_scripts
from bot.verification.embedded_tests import find_restorer
from bot.verification.file_roles import is_source_file, is_test_config, is_test_file


@dataclass(frozen=True)
class OriginalTests:
    """`tree` is the new tree with the baseline's version of each file in `changes`."""

    tree: str
    changes: Sequence[FileChange]
    # Whether a script, a task or a runner's settings are among them.
    changes_config: bool = False

    @property
    def only_adds_files(self) -> bool:
        return all(change.is_added for change in self.changes)


def build_original_tests(
    mirror: Mirror, baseline_tree: str, tree: str, checks: Sequence[Check]
) -> OriginalTests:
    """Undo each change to tests and to what configures or starts them, including new files."""
    scripts = list_check_scripts(mirror.get_files(baseline_tree), checks)
    changes = list_changes(mirror, baseline_tree, tree)
    entries = {
        change: change.old_entry
        for change in changes
        if is_test_file(change.path) or is_test_config(change.path) or change.path in scripts
    }
    commands = "\n".join(check.run for check in checks)
    other_changes = [change for change in changes if change not in entries]
    entries |= dict(_iter_partly_restored_entries(mirror, other_changes, commands))
    original_entries = {change.raw_path: entry for change, entry in entries.items()}
    changes_config = any(
        path in scripts or is_test_config(path) or not (is_test_file(path) or is_source_file(path))
        for path in (change.path for change in entries)
    )
    return OriginalTests(mirror.edit_tree(tree, original_entries), list(entries), changes_config)


def read_versions(mirror: Mirror, changes: Collection[FileChange]) -> list[tuple[str, str]]:
    """Return the old and the new text of each of `changes`. An absent file's text is empty."""
    entries = {entry for change in changes for entry in (change.old_entry, change.new_entry)}
    blob_ids = {entry: entry[7:] for entry in entries if entry.startswith(REGULAR_FILE_MODES)}
    blobs = mirror.read_blobs(set(blob_ids.values()))
    texts = {
        entry: blobs[blob_id].decode("utf-8-sig", "surrogateescape")
        for entry, blob_id in blob_ids.items()
    }
    return [
        (texts.get(change.old_entry, ""), texts.get(change.new_entry, "")) for change in changes
    ]


def _iter_partly_restored_entries(
    mirror: Mirror, changes: Sequence[FileChange], commands: str
) -> Iterator[tuple[FileChange, str]]:
    restorers = {
        change: restorer
        for change in changes
        if change.new_entry != ABSENT_ENTRY and (restorer := find_restorer(change.path))
    }
    versions = read_versions(mirror, restorers)
    for (change, restore), (original, current) in zip(restorers.items(), versions, strict=True):
        if (restored := restore(original, current, commands)) != current:
            blob_id = mirror.write_blob(restored.encode(errors="surrogateescape"))
            yield change, f"{change.new_entry[:6]} {blob_id}"
