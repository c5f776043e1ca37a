"""Enforces the resource limits of one command.

Memory, processes and disk usage are polled from the host, because rlimits are unsuitable: RLIMIT_AS
breaks the JVM, Go and sanitizers, and RLIMIT_NPROC does not apply to root.
"""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from bot.sandbox.disk_space import MIB, DiskSpaceMonitor
from bot.sandbox.process_tree import list_descendants

GIB = 1 << 30


@dataclass(frozen=True)
class ResourceLimits:
    memory_bytes: int = field(default_factory=lambda: psutil.virtual_memory().total * 3 // 4)
    process_count: int = 2048
    file_bytes: int = 8 * GIB
    disk_bytes: int = 16 * GIB
    output_bytes: int = 4 * GIB


def format_limit_message(resource_name: str, limit_bytes: int) -> str:
    return f"The command reached the limit of {limit_bytes / MIB:,.0f} MiB on {resource_name}."


class ResourceMonitor:
    """Measures the resource usage of one command, which can write to `directories`."""

    def __init__(self, limits: ResourceLimits, directories: Sequence[Path]) -> None:
        self.disk_space = DiskSpaceMonitor(directories)
        self._limits = limits
        self._directories = directories
        self._started_at = time.time() - 0.02  # File timestamps use a coarser clock.
        self._free_bytes = shutil.disk_usage(directories[0]).free
        self._written_bytes_upper_bound = 0

    def find_exceeded_limit(self, leader_pid: int) -> str | None:
        """Return a message if the session of `leader_pid` exceeds a limit, or else None."""
        self.disk_space.take_sample()
        processes = list_descendants(leader_pid)
        if len(processes) > self._limits.process_count:
            return f"The command reached the limit of {self._limits.process_count:,} processes."
        # RSS is cheaper to read than PSS, but counts a shared page once for each process.
        if all(
            _sum_memory_bytes(get_memory_bytes, processes) > self._limits.memory_bytes
            for get_memory_bytes in (_get_rss_bytes, _get_pss_bytes)
        ):
            return format_limit_message("memory", self._limits.memory_bytes)
        return self._find_exceeded_disk_limit()

    def _find_exceeded_disk_limit(self) -> str | None:
        """Check the disk limit. Scan the directories only if free space fell by that amount."""
        free_bytes = shutil.disk_usage(self._directories[0]).free
        self._written_bytes_upper_bound += max(self._free_bytes - free_bytes, 0)
        self._free_bytes = free_bytes
        if self._written_bytes_upper_bound > self._limits.disk_bytes:
            self._written_bytes_upper_bound = sum(
                map(self._measure_written_bytes, self._directories)
            )
        if self._written_bytes_upper_bound > self._limits.disk_bytes:
            return format_limit_message("disk space", self._limits.disk_bytes)
        return None

    def _measure_written_bytes(self, directory: Path) -> int:
        bytes_by_inode = {}
        for parent, directory_names, file_names in os.walk(directory):
            for name in directory_names + file_names:
                with suppress(OSError):
                    stat_result = Path(parent, name).lstat()
                    if stat_result.st_ctime >= self._started_at:
                        bytes_by_inode[stat_result.st_ino] = stat_result.st_blocks * 512
        return sum(bytes_by_inode.values())


def _sum_memory_bytes(
    get_memory_bytes: Callable[[psutil.Process], int], processes: Sequence[psutil.Process]
) -> int:
    total_bytes = 0
    for process in processes:
        with suppress(psutil.Error):
            total_bytes += get_memory_bytes(process)
    return total_bytes


def _get_rss_bytes(process: psutil.Process) -> int:
    return process.memory_info().rss


def _get_pss_bytes(process: psutil.Process) -> int:
    with suppress(psutil.AccessDenied):
        if psutil.LINUX:
            return process.memory_full_info().pss
    return _get_rss_bytes(process)
