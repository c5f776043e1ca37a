"""Saves and restores named sets of files as encrypted entries of the Actions cache."""

import hmac
import io
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bot.action.cache_archive import extract_archive, write_archive
from bot.action.job_log import print_message, print_warning
from bot.cancellation import CancellationToken
from bot.digests import compute_short_digest
from bot.errors import ProofbotError, WaitSuspension
from bot.github.actions_cache import ActionsCacheClient, CacheAccessDenied
from bot.workspace.checkout import remove_directory

# Increment it when the archive's format or the layout of a cached directory changes.
CACHE_FORMAT_VERSION = 1


@dataclass(frozen=True)
class CachedDirectory:
    """The immutable files or directories that match `patterns` in `root`: the entry's items."""

    name: str
    root: Path
    patterns: Sequence[str]
    # Older items are not restored, so that an entry does not grow forever.
    max_age_sec: float

    def list_items(self, root: Path | None = None) -> list[Path]:
        return [item for pattern in self.patterns for item in (root or self.root).glob(pattern)]


@dataclass(frozen=True)
class CacheStore:
    """An entry's encryption key depends on `repository_id` and on the entry's name.

    So an entry that was copied from another repository, pull request or kind is rejected.
    """

    client: ActionsCacheClient
    root_key: bytes = field(repr=False)
    repository_id: str
    # Cached files contain this absolute path, and depend on the programs of the runner's image.
    state_directory: Path
    runner_image: str
    cancel: CancellationToken

    def restore_items(self, directory: CachedDirectory) -> list[Path]:
        """Add the missing items from the newest entry, and return all of its unexpired items."""
        name, items = directory.name, []
        with log_cache_errors(f"restore {name}"):
            if url := self.client.find_download_url(f"proofbot-{name}-", self._get_version(name)):
                with self._create_staging_directory() as staging_directory:
                    chunks = self.client.download_entry(url)
                    extract_archive(chunks, self._derive_key(name), staging_directory, self.cancel)
                    items = _move_items(staging_directory, directory)
                print_message(f"Restored {name} from the Actions cache.")
        return items

    def save_items(self, directory: CachedDirectory, items: Sequence[Path]) -> None:
        """Save a new entry. Reserving it first costs a job with read-only access no compression."""
        name = directory.name
        with (
            log_cache_errors(f"save {name}"),
            tempfile.TemporaryFile(dir=self.state_directory) as archive,
        ):
            key = f"proofbot-{name}-{time.time_ns()}"
            reservation = self.client.reserve_entry(key, self._get_version(name))
            write_archive(directory.root, items, self._derive_key(name), archive, self.cancel)
            self.client.upload_entry(reservation, archive)
            print_message(f"Saved {name} in the Actions cache ({archive.tell() / 1e6:.1f} MB).")

    def try_create_marker(self, name: str) -> bool:
        """Create an entry without files. Return False if it exists or this job may not write."""
        try:
            reservation = self.client.reserve_entry(f"proofbot-{name}", self._get_version(name))
        except CacheAccessDenied:
            return False
        self.client.upload_entry(reservation, io.BytesIO(name.encode()))
        return True

    def _derive_key(self, name: str) -> bytes:
        runner = (str(self.state_directory), self.runner_image, platform.machine())
        context = repr((CACHE_FORMAT_VERSION, self.repository_id, name, runner))
        return hmac.digest(self.root_key, context.encode(), "sha256")

    def _get_version(self, name: str) -> str:
        """Return a version that matches only the entries which this job can decrypt."""
        return compute_short_digest(self._derive_key(name), 64)

    @contextmanager
    def _create_staging_directory(self) -> Iterator[Path]:
        directory = Path(tempfile.mkdtemp(dir=self.state_directory))
        try:
            yield directory
        finally:
            remove_directory(directory)


@contextmanager
def log_cache_errors(operation: str) -> Iterator[None]:
    """Log and suppress errors, because the cache must never fail a job."""
    try:
        yield
    except CacheAccessDenied as error:
        print_message(f"The Actions cache does not let this job {operation}. {error}")
    except (ProofbotError, WaitSuspension, OSError) as error:
        print_warning(f"Could not {operation} with the Actions cache. {error}")


def _move_items(staging_directory: Path, directory: CachedDirectory) -> list[Path]:
    targets = []
    for item in directory.list_items(staging_directory):
        if time.time() - item.lstat().st_mtime < directory.max_age_sec:
            targets.append(target := directory.root / item.relative_to(staging_directory))
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                item.rename(target)
    return targets
