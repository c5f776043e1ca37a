"""Detects which files setup read, from their access times.

A fixed list of manifests is not enough: `pip install .` and `make` also read the source, so checks
would pass on stale code.
"""

import os
import posixpath
from pathlib import Path

import msgspec
from msgspec import Struct

from bot.git.command import decode_path
from bot.git.diff import FileChange
from bot.git.mirror import ABSENT_ENTRY
from bot.workspace.read_tracker import ReadTracker


class AccessedPaths(Struct, frozen=True):
    """The paths that setup depends on.

    `directories` maps each existing directory to whether adding or deleting an entry in it could
    affect setup.
    """

    includes_all: bool = msgspec.field(default=True, name="everything")
    files: frozenset[str] = msgspec.field(default=frozenset(), name="read")
    directories: dict[str, bool] = msgspec.field(default={}, name="folders")

    def is_affected_by(self, change: FileChange) -> bool:
        if self.includes_all or change.path in self.files:
            return True
        if ABSENT_ENTRY not in (change.old_entry, change.new_entry):
            return False
        directory = posixpath.dirname(change.path)
        while directory not in self.directories:
            directory = posixpath.dirname(directory)
        return self.directories[directory]


class AccessTracker:
    """Create on a fresh checkout, before any of the repository's code has run in it."""

    def __init__(self, work_directory: Path) -> None:
        self._directories: list[str] = []
        self._files = [".git/HEAD"]
        # Unlike `os.walk`, this lists a symbolic link to a directory as a file, as git does.
        for directory, subdirectory_names, file_names in work_directory.walk():
            relative_path = str(directory)[len(str(work_directory)) + 1 :]
            subdirectory_names[:] = [name for name in subdirectory_names if name != ".git"]
            self._directories.append(relative_path)
            self._files += [posixpath.join(relative_path, name) for name in file_names]
        self._read_tracker = ReadTracker(work_directory, [*self._files, *self._directories])

    def collect_accessed_paths(self) -> AccessedPaths:
        accessed_files = frozenset(filter(self._read_tracker.is_file_read, self._files))
        # Through git, setup can read any file of the commit without opening it.
        if ".git/HEAD" in accessed_files or not self._read_tracker.is_atime_reliable():
            return AccessedPaths()
        parent_directories = {posixpath.dirname(path) for path in accessed_files}
        directories = {
            _escape_path(directory): directory in parent_directories
            or self._read_tracker.is_directory_listed(directory)
            for directory in self._directories
        }
        return AccessedPaths(
            includes_all=False,
            files=frozenset(map(_escape_path, accessed_files)),
            directories=directories,
        )


def _escape_path(path: str) -> str:
    return decode_path(os.fsencode(path))
