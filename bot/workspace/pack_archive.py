"""Stores a run's git objects in its journal, so that any host can resume the run."""

from pathlib import Path

import msgspec

from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.journal.journal import Event, ScopedLog, compute_blob_digest

EMPTY_PACK_BYTES = 32


class PackStored(Event, frozen=True):
    stored_name = "Packed"

    blob_digest: str = msgspec.field(name="blob")


class PackArchive:
    def __init__(self, mirror: Mirror, log: ScopedLog) -> None:
        self._mirror = mirror
        self._log = log

    def save_pack(self, pack: bytes) -> None:
        if len(pack) > EMPTY_PACK_BYTES:
            self._log.append_events(PackStored(compute_blob_digest(pack)), blobs=[pack])
            self._get_marker_path(compute_blob_digest(pack)).touch()

    def save_snapshot(self, snapshot: Snapshot, *stored_snapshots: Snapshot) -> None:
        """Store the objects of `snapshot` that are in neither its base nor `stored_snapshots`."""
        stored_ids = {snapshot.base_commit}.union(
            *(stored_snapshot.object_ids for stored_snapshot in stored_snapshots)
        )
        if new_ids := snapshot.object_ids - stored_ids:
            self.save_pack(self._mirror.pack_objects(new_ids, stored_ids))

    def restore_packs(self) -> None:
        """Unpack every stored pack into the mirror, which must contain the run's first commits."""
        for event in self._log.list_events(PackStored):
            if not self._get_marker_path(event.blob_digest).exists():
                self._mirror.unpack_objects(self._log.journal.store.read_blob(event.blob_digest))
                self._get_marker_path(event.blob_digest).touch()

    def _get_marker_path(self, blob_digest: str) -> Path:
        """Return the file that marks a pack as unpacked, so that it is not read again."""
        directory = self._mirror.path / "unpacked"
        directory.mkdir(exist_ok=True)
        return directory / blob_digest
