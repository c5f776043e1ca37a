"""Detects from access times which of a checkout's files a command read."""

import os
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


class ReadTracker:
    """Resets the access times of `paths`, which are relative to `work_directory`."""

    def __init__(self, work_directory: Path, paths: Iterable[str]) -> None:
        self._work_directory = work_directory
        self._initial_signatures: dict[str, tuple[int, ...]] = {}
        for path in paths:
            file = work_directory / path
            with suppress(OSError):
                os.utime(file, ns=(0, file.lstat().st_mtime_ns), follow_symlinks=False)
                self._initial_signatures[path] = _get_stat_signature(file.lstat())

    def is_file_read(self, path: str) -> bool:
        stat_result = self._stat_path(path)
        initial_signature = self._initial_signatures.get(path)
        return stat_result is None or _get_stat_signature(stat_result) != initial_signature

    def is_directory_listed(self, path: str) -> bool:
        stat_result = self._stat_path(path)
        return stat_result is None or stat_result.st_atime_ns != 0

    def list_unread_files(self) -> tuple[str, ...]:
        """Return the tracked paths that were certainly not read."""
        paths = tuple(path for path in self._initial_signatures if not self.is_file_read(path))
        return paths if paths and self.is_atime_reliable() else ()

    def is_atime_reliable(self) -> bool:
        """Return False on a `noatime` mount, or if `cp` clones a file without reading it."""
        probe_file = self._work_directory.parent / "probe"
        probe_file.write_text("probe")
        os.utime(probe_file, (0, 1))
        subprocess.run(["cp", probe_file, f"{probe_file}.copy"], check=True)
        return probe_file.stat().st_atime != 0

    def _stat_path(self, path: str) -> os.stat_result | None:
        try:
            return (self._work_directory / path).lstat()
        except OSError:
            return None


def _get_stat_signature(stat_result: os.stat_result) -> tuple[int, ...]:
    """Return fields that reveal a read: resetting the atime changes the ctime or the inode."""
    return stat_result.st_atime_ns, stat_result.st_ctime_ns, stat_result.st_ino
