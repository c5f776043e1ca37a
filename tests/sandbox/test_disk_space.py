"""The detection of a full disk. `tests/faults/test_full_disk.py` fills a real one."""

import errno
import os
from types import SimpleNamespace

import pytest

from bot.sandbox import disk_space
from bot.sandbox.disk_space import MIB, DiskFullError, DiskSpaceMonitor

DISK_ERROR = "OSError: [Errno 28] No space left on device"


@pytest.fixture
def check_samples(tmp_path, monkeypatch):
    """Return a function that checks a command from its output and its (MiB, inodes) samples."""

    def check_command(output, samples):
        stats = (
            SimpleNamespace(
                f_blocks=1, f_frsize=MIB, f_bavail=mib, f_bfree=mib, f_files=1, f_favail=inodes
            )
            for mib, inodes in samples
        )
        monitor = DiskSpaceMonitor([tmp_path])
        with monkeypatch.context() as patch:
            patch.setattr(os, "statvfs", lambda _: next(stats))
            for _ in samples[1:]:
                monitor.take_sample()
            monitor.raise_if_exhausted(output)

    return check_command


@pytest.mark.parametrize(
    ("output", "samples", "resource_name"),
    [
        ("AssertionError", [(0, 10**6), (9000, 10**6)], "space"),
        ("AssertionError", [(9000, 0)], "inodes"),
        (DISK_ERROR, [(8, 10**6)], "space"),
        (DISK_ERROR, [(9000, 500)], "inodes"),
        (DISK_ERROR, [(900, 10**6), (400, 10**6), (900, 10**6)], "space"),
    ],
)
def test_exhausted_disk_raises_error_with_resource_name(
    check_samples, output, samples, resource_name
):
    with pytest.raises(DiskFullError, match=f"ran out of {resource_name}"):
        check_samples(output, samples)


@pytest.mark.parametrize(
    ("output", "samples"), [(DISK_ERROR, [(9000, 10**6)]), ("AssertionError", [(8, 500)])]
)
def test_message_or_low_space_alone_raises_no_error(check_samples, output, samples):
    assert check_samples(output, samples) is None


def test_exceeded_quota_raises_error(check_samples, monkeypatch):
    def reject_file(**_options):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(disk_space, "TemporaryFile", reject_file)
    with pytest.raises(DiskFullError, match="ran out of quota"):
        check_samples("Disk quota exceeded", [(9000, 10**6)])
