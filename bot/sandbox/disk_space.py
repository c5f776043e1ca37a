"""Detects that a command ran on a full disk, which makes its result meaningless.

The host's own measurements decide. A command's output is only a hint, as any test can print it.
"""

import errno
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from bot.errors import ProofbotError

MIB = 1 << 20
DISK_ERROR_PATTERN = re.compile(
    r"no space left|ENOSPC|quota exceeded|EDQUOT|disk (is )?full|not enough (free )?(disk )?space",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Threshold:
    """Below `exhausted`, writes fail. A command can use up `low` and free it between samples."""

    resource_name: str
    exhausted: int
    low: int


BYTE_THRESHOLD = Threshold("space", exhausted=MIB // 4, low=256 * MIB)
INODE_THRESHOLD = Threshold("inodes", exhausted=4, low=10_000)


class DiskFullError(ProofbotError):
    """Nothing is recorded or cached, so `resume` runs the command again."""

    def __init__(self, directory: Path, resource_name: str) -> None:
        super().__init__(
            f"The disk is full: the file system of {directory} ran out of {resource_name}, so a "
            "command's result was discarded. Free some, or set PROOFBOT_HOME to a larger disk."
        )


@dataclass
class LowWaterMark:
    """The least free amount of one resource of a file system."""

    threshold: Threshold
    min_sample: float = math.inf
    # Allows for the consumption that may have followed a sample.
    min_estimate: float = math.inf
    previous_sample: int = 0

    def add_sample(self, free_amount: int) -> None:
        consumed_amount = max(self.previous_sample - free_amount, 0)
        self.min_sample = min(self.min_sample, free_amount)
        self.min_estimate = min(self.min_estimate, free_amount - 2 * consumed_amount)
        self.previous_sample = free_amount

    def is_exhausted(self, *, has_disk_error: bool) -> bool:
        was_low = self.min_estimate < self.threshold.low
        return self.min_sample < self.threshold.exhausted or (has_disk_error and was_low)


class DiskSpaceMonitor:
    """Samples the free space and inodes of the file systems of `directories`."""

    def __init__(self, directories: Sequence[Path]) -> None:
        directory_by_device = {path.stat().st_dev: path for path in reversed(directories)}
        self._marks_by_directory = {
            directory: (LowWaterMark(BYTE_THRESHOLD), LowWaterMark(INODE_THRESHOLD))
            for directory in directory_by_device.values()
        }

    def take_sample(self) -> None:
        for directory, (byte_mark, inode_mark) in self._marks_by_directory.items():
            stats = os.statvfs(directory)
            # A file system with no fixed capacity reports a total of 0.
            if stats.f_blocks:
                free_blocks = stats.f_bavail if os.geteuid() else stats.f_bfree
                byte_mark.add_sample(free_blocks * stats.f_frsize)
            if stats.f_files:
                inode_mark.add_sample(stats.f_favail)

    def raise_if_exhausted(self, output: str) -> None:
        """Raise DiskFullError if the disk was full for the ended command that printed `output`."""
        self.take_sample()
        has_disk_error = bool(DISK_ERROR_PATTERN.search(output))
        for directory, marks in self._marks_by_directory.items():
            for mark in marks:
                if mark.is_exhausted(has_disk_error=has_disk_error):
                    raise DiskFullError(directory, mark.threshold.resource_name)
            if has_disk_error and _is_quota_low(directory):
                raise DiskFullError(directory, "quota")


def _is_quota_low(directory: Path) -> bool:
    """Probe with a temporary file, because `statvfs` does not report a user's quota."""
    # Random data, so that a file system cannot compress it.
    block = os.urandom(MIB)
    try:
        with TemporaryFile(dir=directory) as file:
            file.writelines([block] * (BYTE_THRESHOLD.low // MIB))
    except OSError as error:
        return error.errno in (errno.EDQUOT, errno.ENOSPC)
    return False
