"""The protocol between a journal and its persistent storage."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from bot.errors import ProofbotError


class JournalRecord(NamedTuple):
    """One stored event. `seq` counts from 1 within a topic, and `body` is JSON.

    The field names are the columns of the table `events`. Git refs store the fields in this order.
    """

    seq: int
    at: float
    run: str
    path: str
    kind: str
    body: str


class WriteConflict(ProofbotError):
    """Another process has written to the topic or taken its lease, so this one must stop."""


class DatabaseError(ProofbotError):
    """The database is full, unreachable or corrupt. Previously stored data is unchanged."""


class Store(Protocol):
    """Persistent storage for one topic's records and blobs."""

    def load_records(self, after_sequence: int = 0) -> Sequence[JournalRecord]:
        """Return the records whose `seq` is greater than `after_sequence`, in order."""

    def append_records(
        self, records: Sequence[JournalRecord], blobs: Mapping[str, bytes], sync: bool
    ) -> None:
        """Append `records` and `blobs` atomically, or raise WriteConflict.

        If `sync` is false, a power failure can undo the append until a later one sets `sync`.
        """

    def flush_writes(self) -> None:
        """Block until all appends would survive the loss of this host, or raise WriteConflict."""

    def read_blob(self, digest: str) -> bytes: ...
