"""Manages a worker's per-repository cache directories. All durable state is in the database."""

import secrets
import shlex
import shutil
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from bot.cancellation import CancellationToken
from bot.errors import InputError
from bot.runtime.resources import HostResources
from bot.sandbox.command import SandboxCommand, SandboxDirectories
from bot.sandbox.selection import open_sandbox
from bot.workspace.checkout import remove_directory

# Below this ratio of free disk space, every unused directory is evicted.
MIN_FREE_DISK_RATIO = 0.1


class CacheDirectories:
    def __init__(self, resources: HostResources, cache_ttl_sec: float) -> None:
        self._resources = resources
        self._cache_ttl_sec = cache_ttl_sec
        self.root, self._root_lock = _lock_worker_directory(resources.state_directory / "workers")
        self._lock = threading.Lock()
        self._active_directories: list[Path] = []

    @contextmanager
    def acquire_directory(self, repository: str) -> Iterator[Path]:
        """Yield the current directory for `repository`, and protect it from eviction.

        Mirrors only grow, so even a repository that is never idle gets a new directory per TTL.
        """
        name = self._resources.get_state_path("", repository).name
        directory = self.root / f"{name}-{self._compute_generation(name)}"
        with self._lock:
            self._active_directories.append(directory)
        try:
            yield directory
        finally:
            with self._lock:
                self._active_directories.remove(directory)

    def evict_directories(self) -> None:
        """Delete the unused directories that have expired, or all if disk space is low."""
        disk_usage = shutil.disk_usage(self.root)
        is_disk_low = disk_usage.free < MIN_FREE_DISK_RATIO * disk_usage.total
        for directory in list(self.root.iterdir()):
            name, _, generation = directory.name.partition("-")
            with self._lock:
                is_current = generation == str(self._compute_generation(name))
                if directory in self._active_directories or (is_current and not is_disk_low):
                    continue
                directory_to_delete = directory.rename(self.root / secrets.token_hex(8))
            remove_directory(directory_to_delete)

    def require_hidden_from_sandbox(self, *private_paths: Path) -> None:
        """Raise InputError if sandboxed commands can see the cache root or `private_paths`.

        The sandbox mounts /usr and the toolchains, so any path under them is exposed.
        """
        paths = " ".join(shlex.quote(str(path.resolve())) for path in (self.root, *private_paths))
        sandbox = open_sandbox(unconfined=False)
        script = f'for file in {paths}; do if [ -s "$file" ]; then echo "$file"; fi; done'
        with self.acquire_directory("probe") as probe_root:
            directories = SandboxDirectories(probe_root)
            for directory in (directories.work, directories.home, directories.tmp):
                directory.mkdir(parents=True, exist_ok=True)
            result = sandbox.run_command(directories, SandboxCommand(script), CancellationToken())
            remove_directory(probe_root)
        if exposed_paths := result.output.strip().splitlines():
            raise InputError(
                f"Sandboxed commands of every repository could read {exposed_paths[0]}. Move "
                "PROOFBOT_HOME and the private key outside /usr and the toolchains on PATH."
            )

    def _compute_generation(self, name: str) -> int:
        """Return the index of the TTL period, offset by `name` so that expiries are staggered."""
        return int(time.time() / self._cache_ttl_sec + zlib.crc32(name.encode()) / 2**32)


def _lock_worker_directory(parent: Path) -> tuple[Path, BaseFileLock]:
    """Lock the first free numbered directory in `parent`, and return it with its lock.

    Workers can share PROOFBOT_HOME, and one that resumes must not delete another's checkouts.
    """
    index = 0
    while True:
        directory = parent / str(index)
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(parent / f"{index}.lock", thread_local=False)
        with suppress(Timeout):
            return directory, lock.acquire(timeout=0).lock
        index += 1
