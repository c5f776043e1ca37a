"""A topic's append-only event log, indexed in memory and persisted in a `Store`."""

import hashlib
import json
import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from bot.journal.store import JournalRecord, Store


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """Stored as JSON under `stored_name`. That name and the JSON keys must never change."""

    stored_name: ClassVar[str]
    # True if the event can be recomputed from earlier events, so its write needs no fsync.
    is_derived: ClassVar[bool] = False


@dataclass(frozen=True, slots=True)
class JournalEntry[E: Event]:
    sequence: int
    timestamp: float
    run_id: str
    path: str
    event: E


@dataclass(slots=True, eq=False)
class _PendingAppend:
    """Pairs of run id and event that await a commit. `last_sequence` is 0 until then."""

    events: Sequence[tuple[str, Event]]
    path: str
    blobs: Sequence[bytes]
    last_sequence: int = 0


def compute_blob_digest(blob: bytes) -> str:
    return hashlib.sha256(blob).hexdigest()


def _encode_event(event: Event) -> str:
    try:
        return msgspec.json.encode(event).decode()
    except UnicodeEncodeError:  # A model's JSON can contain a lone surrogate.
        text = json.dumps(msgspec.to_builtins(event), ensure_ascii=False)
        return text.encode(errors="replace").decode()


class Journal:
    """A thread-safe event log that decodes each event on first access."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.last_sequence = 0
        self.updated_at = 0.0
        # Readers take only `_index_lock`, so they never block on the store.
        self._write_lock = threading.RLock()
        self._index_lock = threading.RLock()
        self._pending_appends: list[_PendingAppend] = []
        self._index: defaultdict[tuple[str, str | None, str | None], list[JournalRecord]]
        self._index = defaultdict(list)
        self._entry_cache: dict[int, JournalEntry[Any]] = {}
        self._last_sequence_by_run: dict[str, int] = {}
        self._listeners: list[Callable[[str, Event], None]] = []
        self._views: dict[Hashable, Any] = {}
        self.load_new_records()

    def load_new_records(self) -> None:
        """Load the records that other processes have appended."""
        with self._write_lock:
            self._index_records(self.store.load_records(self.last_sequence))

    def append_events(
        self, *events: Event, run_id: str = "", path: str = "", blobs: Sequence[bytes] = ()
    ) -> int:
        """Append `events` and `blobs` atomically, and return the last event's sequence number."""
        return self.append_batch([(run_id, event) for event in events], path, blobs)

    def append_batch(
        self, events: Sequence[tuple[str, Event]], path: str = "", blobs: Sequence[bytes] = ()
    ) -> int:
        """Append like `append_events`, but take `events` as pairs of run id and event."""
        pending_append = _PendingAppend(events, path, blobs)
        self._pending_appends.append(pending_append)
        with self._write_lock:
            try:
                if not pending_append.last_sequence:
                    queued_appends = self._pending_appends.copy()
                    self._commit_appends(
                        [append for append in queued_appends if not append.last_sequence]
                    )
            finally:
                self._pending_appends.remove(pending_append)
        with self._index_lock:
            listeners = tuple(self._listeners)
        for listener in listeners:
            for run_id, event in events:
                listener(run_id, event)
        return pending_append.last_sequence

    def list_entries[E: Event](
        self,
        *event_types: type[E],
        run_id: str | None = None,
        path: str | None = None,
        after_sequence: int = 0,
    ) -> list[JournalEntry[E]]:
        """Return the entries of `event_types` after `after_sequence`, in order.

        `run_id` restricts the result to one run, and `path` further to one path of that run.
        """
        entries = []
        with self._index_lock:
            for event_type in event_types:
                records = self._index.get((event_type.stored_name, run_id, path), [])
                start_index = bisect_right(records, after_sequence, key=lambda record: record.seq)
                entries += [
                    self._decode_record(event_type, record) for record in records[start_index:]
                ]
        return (
            sorted(entries, key=lambda entry: entry.sequence) if len(event_types) > 1 else entries
        )

    def find_last_entry[E: Event](
        self,
        event_type: type[E],
        run_id: str | None = None,
        path: str | None = None,
        after_sequence: int = 0,
    ) -> JournalEntry[E] | None:
        with self._index_lock:
            records = self._index.get((event_type.stored_name, run_id, path))
            if records and records[-1].seq > after_sequence:
                return self._decode_record(event_type, records[-1])
            return None

    def get_view[V](self, key: Hashable, create_view: Callable[[], V]) -> V:
        """Return the incremental view cached under `key`, calling `create_view` on first use."""
        with self._index_lock:
            if key not in self._views:
                self._views[key] = create_view()
            view: V = self._views[key]
            return view

    def get_last_run_sequence(self, run_id: str) -> int:
        return self._last_sequence_by_run.get(run_id, 0)

    @contextmanager
    def register_listener(self, listener: Callable[[str, Event], None]) -> Iterator[None]:
        """Call `listener(run_id, event)` for each event appended while the context is active."""
        with self._index_lock:
            self._listeners.append(listener)
        try:
            yield
        finally:
            with self._index_lock:
                self._listeners.remove(listener)

    def _commit_appends(self, appends: Sequence[_PendingAppend]) -> None:
        """Write `appends` in one transaction (group commit), and set their sequence numbers."""
        now = time.time()
        events = [(append, run_id, event) for append in appends for run_id, event in append.events]
        records = [
            JournalRecord(
                sequence, now, run_id, append.path, event.stored_name, _encode_event(event)
            )
            for sequence, (append, run_id, event) in enumerate(events, self.last_sequence + 1)
        ]
        blobs = {compute_blob_digest(blob): blob for append in appends for blob in append.blobs}
        needs_sync = not all(event.is_derived for *_, event in events)
        self.store.append_records(records, blobs, needs_sync)
        self._index_records(records)
        for (append, *_), record in zip(events, records, strict=True):
            append.last_sequence = record.seq

    def _index_records(self, records: Sequence[JournalRecord]) -> None:
        with self._index_lock:
            for record in records:
                for run_id, path in ((None, None), (record.run, None), (record.run, record.path)):
                    self._index[record.kind, run_id, path].append(record)
                self.last_sequence = self._last_sequence_by_run[record.run] = record.seq
                self.updated_at = record.at

    def _decode_record[E: Event](
        self, event_type: type[E], record: JournalRecord
    ) -> JournalEntry[E]:
        if record.seq not in self._entry_cache:
            event = msgspec.json.decode(record.body, type=event_type)
            self._entry_cache[record.seq] = JournalEntry(*record[:4], event)
        return self._entry_cache[record.seq]


@dataclass(frozen=True)
class ScopedLog:
    """A view of `journal` restricted to one path of one run, after `after_sequence`."""

    journal: Journal
    run_id: str
    path: str = ""
    after_sequence: int = 0

    def append_events(self, *events: Event, blobs: Sequence[bytes] = ()) -> int:
        return self.journal.append_events(*events, run_id=self.run_id, path=self.path, blobs=blobs)

    def list_entries[E: Event](self, *event_types: type[E]) -> list[JournalEntry[E]]:
        return self.journal.list_entries(
            *event_types, run_id=self.run_id, path=self.path, after_sequence=self.after_sequence
        )

    def list_events[E: Event](self, *event_types: type[E]) -> list[E]:
        return [entry.event for entry in self.list_entries(*event_types)]

    def find_last_entry[E: Event](self, event_type: type[E]) -> JournalEntry[E] | None:
        return self.journal.find_last_entry(event_type, self.run_id, self.path, self.after_sequence)

    def find_last_event[E: Event](self, event_type: type[E]) -> E | None:
        entry = self.find_last_entry(event_type)
        return entry.event if entry else None

    def get_last_sequence(self, event_type: type[Event]) -> int:
        """Return the sequence number of the last event of `event_type`, or 0 if there is none."""
        entry = self.find_last_entry(event_type)
        return entry.sequence if entry else 0

    def create_child(self, name: str) -> ScopedLog:
        return ScopedLog(self.journal, self.run_id, f"{self.path}#{name}", self.after_sequence)
