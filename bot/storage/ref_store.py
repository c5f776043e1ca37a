"""A journal store in an encrypted git ref. Each write is a compare-and-swap on that ref."""

import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec

from bot.github.remote import PushRejected
from bot.journal.store import JournalRecord, WriteConflict
from bot.storage.encrypted_refs import STATE_REF_PREFIX, EncryptedRefs

MANIFEST_FILENAME = "head"
# At this many segments, the next push compacts them into one.
MAX_SEGMENTS = 64


class StateManifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """The lease and the names of all other files, so that none can be replaced or omitted."""

    segments: tuple[str, ...] = ()
    blobs: tuple[str, ...] = ()
    leased_until: float = 0
    # The id of the workflow run that holds the lease.
    lease_holder: str = msgspec.field(default="", name="holder")


class RefStore:
    """Buffers appends in memory until `flush_writes`, because GitHub limits the push rate."""

    def __init__(
        self,
        encrypted_refs: EncryptedRefs,
        topic_key: str,
        commit_by_ref: Mapping[str, str],
        lease_holder: str = "",
    ) -> None:
        self.ref = f"{STATE_REF_PREFIX}/{topic_key}/state"
        self.commit = commit_by_ref.get(self.ref, "")
        self.manifest = StateManifest()
        self.needs_key_rotation = False
        # Called before each append and flush. It may raise WriteConflict.
        self.before_write: Callable[[], None] = lambda: None
        self._encrypted_refs = encrypted_refs
        self._lease_holder = lease_holder
        self._records: list[JournalRecord] = []
        self._pending_blobs: dict[str, bytes] = {}
        self._is_lease_lost = False
        self._buffer_lock = threading.Lock()
        self._push_lock = threading.Lock()
        if self.commit:
            self._load_state()
        self.pushed_record_count = len(self._records)

    @property
    def is_flushed(self) -> bool:
        return self.pushed_record_count == len(self._records)

    def load_records(self, after_sequence: int = 0) -> Sequence[JournalRecord]:
        return self._records[after_sequence:]

    def append_records(
        self, records: Sequence[JournalRecord], blobs: Mapping[str, bytes], sync: bool
    ) -> None:
        self.before_write()
        self._raise_if_lease_lost()
        with self._buffer_lock:
            self._records += records
            self._pending_blobs |= blobs

    def read_blob(self, digest: str) -> bytes:
        return self._pending_blobs.get(digest) or self._read_files([digest])[0]

    def flush_writes(self) -> None:
        self.before_write()
        self._raise_if_lease_lost()
        if not self.is_flushed:
            self.push_state(None)

    def push_state(self, leased_until: float | None, refs_to_delete: Iterable[str] = ()) -> None:
        """Push the buffered records and blobs, and delete `refs_to_delete` in the same push.

        `leased_until` is the lease's new expiry time: 0 releases the lease, and None keeps it.
        Raise WriteConflict if another job has updated the ref.
        """
        with self._push_lock:
            self._raise_if_lease_lost()
            with self._buffer_lock:
                record_count, blobs = len(self._records), dict(self._pending_blobs)
            manifest, files = self._build_next_state(record_count, blobs, leased_until)
            commit = self._encrypted_refs.commit_files(self.ref, self.commit, files)
            updates = {self.ref: commit} | dict.fromkeys(refs_to_delete, "")
            try:
                self._encrypted_refs.remote.push_refs(updates, {self.ref: self.commit})
            except PushRejected as error:
                self._is_lease_lost = error.is_stale
                self._raise_if_lease_lost()
                raise
            self.commit = commit
            self.manifest = manifest
            self.pushed_record_count = record_count
            self.needs_key_rotation = False
            with self._buffer_lock:
                self._pending_blobs = {
                    digest: blob
                    for digest, blob in self._pending_blobs.items()
                    if digest not in blobs
                }

    def _load_state(self) -> None:
        [manifest_json], uses_current_key = self._encrypted_refs.read_files(
            self.ref, self.commit, MANIFEST_FILENAME
        )
        self.manifest = msgspec.json.decode(manifest_json, type=StateManifest)
        self.needs_key_rotation = not uses_current_key
        for segment in self._read_files(self.manifest.segments):
            self._records += msgspec.json.decode(segment, type=list[JournalRecord])

    def _build_next_state(
        self, record_count: int, blobs: dict[str, bytes], leased_until: float | None
    ) -> tuple[StateManifest, dict[str, bytes | None]]:
        """Return the next manifest and the files to write. A value of None deletes a file."""
        segments, start_index = self.manifest.segments, self.pushed_record_count
        files: dict[str, bytes | None] = dict(blobs)
        if self.needs_key_rotation:
            files |= zip(self.manifest.blobs, self._read_files(self.manifest.blobs), strict=True)
        if self.needs_key_rotation or len(segments) >= MAX_SEGMENTS:
            files |= dict.fromkeys(segments)
            segments, start_index = (), 0
        if start_index < record_count:
            new_segment = f"events-{secrets.token_hex(8)}"
            segments = (*segments, new_segment)
            files[new_segment] = msgspec.json.encode(self._records[start_index:record_count])
        if leased_until is None:
            leased_until = self.manifest.leased_until
        blob_digests = tuple(dict.fromkeys((*self.manifest.blobs, *blobs)))
        lease_holder = self._lease_holder if leased_until else ""
        manifest = StateManifest(segments, blob_digests, leased_until, lease_holder)
        return manifest, files | {MANIFEST_FILENAME: msgspec.json.encode(manifest)}

    def _read_files(self, names: Sequence[str]) -> list[bytes]:
        return self._encrypted_refs.read_files(self.ref, self.commit, *names)[0] if names else []

    def _raise_if_lease_lost(self) -> None:
        if self._is_lease_lost:
            raise WriteConflict(f"Another job has taken over the lease on {self.ref}.")
