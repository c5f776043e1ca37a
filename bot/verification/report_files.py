"""Reads test reports, which the untrusted code under test wrote.

A service of the checkout may still be running, so each guard applies to an open descriptor.
"""

import os
import stat
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct

MAX_REPORT_BYTES = 64 * 2**20
# Without O_NONBLOCK, opening a FIFO would block.
OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


class InvalidReportError(Exception):
    """A report is not a regular file, is too large or is malformed."""


class ReportFile(Struct, frozen=True, order=True):
    modified_ns: int
    suffix: str
    content: bytes


def read_report_file(
    path: Path, max_bytes: int = MAX_REPORT_BYTES, directory_fd: int | None = None
) -> ReportFile:
    try:
        with ExitStack() as stack:
            descriptor = os.open(path, OPEN_FLAGS, dir_fd=directory_fd)
            stack.callback(os.close, descriptor)
            file_stat = os.fstat(descriptor)
            if not stat.S_ISREG(file_stat.st_mode) or file_stat.st_size > max_bytes:
                raise InvalidReportError(f"{path} is not a regular file within {max_bytes} bytes.")
            content = os.read(descriptor, file_stat.st_size)
    except OSError as error:
        raise InvalidReportError(f"Cannot read {path}: {error}") from error
    return ReportFile(file_stat.st_mtime_ns, path.suffix, content)


def read_report_directory(directory: Path, suffixes: Collection[str]) -> list[ReportFile]:
    """Return the files in `directory` that have one of `suffixes`, oldest first."""
    files, remaining_bytes = [], MAX_REPORT_BYTES
    try:
        with ExitStack() as stack:
            directory_fd = os.open(directory, OPEN_FLAGS | os.O_DIRECTORY)
            stack.callback(os.close, directory_fd)
            for path in map(Path, os.listdir(directory_fd)):  # noqa: PTH208 (a descriptor)
                if path.suffix in suffixes:
                    files.append(read_report_file(path, remaining_bytes, directory_fd))
                    remaining_bytes -= len(files[-1].content)
    except OSError as error:
        raise InvalidReportError(f"Cannot read {directory}: {error}") from error
    return sorted(files)
