"""A lock between processes, whose wait can be cancelled."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bot.cancellation import CancellationError, CancellationToken


@contextmanager
def acquire_file_lock(path: Path, cancel: CancellationToken) -> Iterator[None]:
    try:
        held_lock = FileLock(path).acquire(cancel_check=lambda: cancel.is_cancelled)
    except Timeout:
        raise CancellationError from None
    with held_lock:
        yield
