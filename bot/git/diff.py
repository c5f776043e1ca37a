"""Computes the changes between two trees of the mirror."""

import re
from dataclasses import dataclass
from pathlib import Path

from bot.digests import compute_short_digest
from bot.git.command import build_git_config_env, decode_path
from bot.git.mirror import ABSENT_ENTRY, Mirror

SUBMODULE_MODE = "160000"
REGULAR_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class FileChange:
    """A change to one file. Each entry is `MODE ID`, or ABSENT_ENTRY."""

    raw_path: bytes
    old_path: str
    old_entry: str
    new_entry: str

    @property
    def path(self) -> str:
        return decode_path(self.raw_path)

    @property
    def paths(self) -> set[str]:
        return {self.path, self.old_path}

    @property
    def is_added(self) -> bool:
        return self.old_entry == ABSENT_ENTRY

    @property
    def digest(self) -> str:
        """An id that is equal for the same change to the same file, in any commit."""
        # Reviews store this digest, so the text must not change.
        text = (
            f"Change(raw_path={self.raw_path!r}, old_path={self.old_path!r}, "
            f"before={self.old_entry!r}, after={self.new_entry!r})"
        )
        return compute_short_digest(text, 24)


def list_changes(
    mirror: Mirror, old: str, new: str, *, detect_renames: bool = False
) -> list[FileChange]:
    if old == new:
        return []
    options = ("-M",) if detect_renames else ()
    fields = iter(
        mirror.git.run_command("diff-tree", "-r", "-z", *options, old, new).stdout.split(b"\0")[:-1]
    )
    changes = []
    for summary in fields:
        old_mode, new_mode, old_id, new_id, status = summary.decode().lstrip(":").split()
        old_path = next(fields)
        path = next(fields) if status.startswith("R") else old_path
        old_entry, new_entry = f"{old_mode} {old_id}", f"{new_mode} {new_id}"
        changes.append(FileChange(path, decode_path(old_path), old_entry, new_entry))
    return changes


def compute_patches(
    mirror: Mirror, old: str, new: str, context_lines: int
) -> dict[FileChange, str]:
    """Return each file's patch, with renames detected. A binary file's patch has no content."""
    changes = list_changes(mirror, old, new, detect_renames=True)
    env = build_git_config_env(
        {"core.attributesFile": str(Path(__file__).with_name("source.gitattributes"))}
    )
    output = mirror.git.run_command(
        "diff-tree", "-r", "-p", "-M", f"-U{context_lines}", old, new, env=env
    ).stdout
    sections = iter(re.split(r"(?m)^(?=diff --git )", output.decode(errors="replace"))[1:])
    return {
        change: next(sections) + (next(sections) if _is_type_change(change) else "")
        for change in changes
    }


def _is_type_change(change: FileChange) -> bool:
    """Return whether the file type changed, which git prints as a deletion and an addition."""
    return (
        ABSENT_ENTRY not in (change.old_entry, change.new_entry)
        and change.old_entry[:2] != change.new_entry[:2]
    )
