"""Detects that a command changed nothing in a small checkout, without starting a sandbox.

It compares ctimes, which no process can set. If the result is uncertain, git captures a snapshot.
"""

import os
import tempfile
from copy import replace
from pathlib import Path

from bot.git.snapshot import Snapshot

# Above this, capturing with git is faster than scanning.
MAX_ENTRIES = 3000

# The inode and ctime of each path in a checkout, including `.git` and ignored files.
type StatIndex = dict[str, tuple[int, int]]


class ChangeDetector:
    def __init__(self) -> None:
        self._baseline: tuple[StatIndex, Snapshot] | None = None
        self._exceeds_max_entries = False

    def scan_directory(self, work_directory: Path) -> StatIndex | None:
        """Return each path's inode and ctime, or None if they cannot reveal a later change.

        That is the case if a ctime is within the current clock tick, or if there are over
        MAX_ENTRIES paths.
        """
        if self._exceeds_max_entries:
            return None
        try:
            with tempfile.TemporaryFile(dir=work_directory.parent) as clock_file:
                now = os.fstat(clock_file.fileno()).st_ctime_ns
            stat_index = _build_stat_index(work_directory)
        except OSError:
            return None
        self._exceeds_max_entries = len(stat_index) > MAX_ENTRIES
        if self._exceeds_max_entries or any(ctime >= now for _, ctime in stat_index.values()):
            return None
        return stat_index

    def set_baseline(self, stat_index: StatIndex | None, snapshot: Snapshot) -> None:
        """Save the baseline. `stat_index` predates the capture, to detect changes during it."""
        self._baseline = (stat_index, replace(snapshot, write_counts={})) if stat_index else None

    def is_unchanged(self, stat_index: StatIndex | None, snapshot: Snapshot) -> bool:
        return self._baseline == (stat_index, replace(snapshot, write_counts={}))


def _build_stat_index(work_directory: Path) -> StatIndex:
    """Scan `work_directory` without following symbolic links. Stop above MAX_ENTRIES."""
    root_stat = work_directory.lstat()
    stat_index = {"": (root_stat.st_ino, root_stat.st_ctime_ns)}
    pending_directories = [str(work_directory)]
    while pending_directories:
        with os.scandir(pending_directories.pop()) as entries:
            for entry in entries:
                stat_result = entry.stat(follow_symlinks=False)
                stat_index[entry.path] = stat_result.st_ino, stat_result.st_ctime_ns
                if len(stat_index) > MAX_ENTRIES:
                    return stat_index
                if entry.is_dir(follow_symlinks=False):
                    pending_directories.append(entry.path)
    return stat_index
