"""Implements a topic's lease and inbox on encrypted git refs, for a host with no database."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from bot.cancellation import spawn_thread
from bot.engine.budget.ledger import Ledger
from bot.engine.report_builder import build_report
from bot.engine.run import list_runs
from bot.errors import ProofbotError
from bot.github.remote import PushRejected
from bot.journal.journal import Journal
from bot.journal.store import Store, WriteConflict
from bot.pull_requests.state import PullRequestState
from bot.storage.encrypted_refs import STATE_REF_PREFIX, EncryptedRefs
from bot.storage.ref_store import RefStore

LEDGER_KEY_PREFIX = "ledger-"
# Starts the name of a ref that holds an event for the lease holder. The value is stored.
EVENT_REF_PREFIX = "wake-"


@dataclass(frozen=True)
class LeaseTiming:
    # Each renewal also saves the journal. GitHub advises at most six pushes a minute.
    renew_interval_sec: float = 30
    duration_sec: float = 80
    poll_interval_sec: float = 2


@dataclass(frozen=True)
class RefTopicStore:
    """Opens the topics that are stored in `refs`.

    `holder` identifies this job in a lease. `has_job_ended` returns whether a holder's job is
    complete.
    """

    refs: EncryptedRefs
    holder: str
    has_job_ended: Callable[[str], bool]
    timing: LeaseTiming

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(lambda month: self.open_store(LEDGER_KEY_PREFIX + month))

    def open_store(self, key: str) -> RefStore:
        return RefStore(self.refs, key, self.refs.fetch_refs(key))

    def load_read_only(self, key: str) -> Journal:
        return Journal(self.open_store(key))

    def enqueue_event(self, key: str, body: str) -> str:
        """Store `body` in a new ref for the lease holder of `key`, and return the ref's name."""
        ref = f"{STATE_REF_PREFIX}/{key}/{EVENT_REF_PREFIX}{time.time_ns()}-{secrets.token_hex(4)}"
        self.refs.remote.push_refs({ref: self.refs.commit_files(ref, "", {"wake": body.encode()})})
        return ref


def is_event_ref(ref: str) -> bool:
    return ref.rpartition("/")[2].startswith(EVENT_REF_PREFIX)


class RefLease:
    """The lease and inbox of one topic. `own_event` is this job's event as JSON, or None."""

    def __init__(self, topic_store: RefTopicStore, key: str, own_event: str | None) -> None:
        self.store: RefStore
        self.own_event = own_event
        self._topic_store = topic_store
        self._refs = topic_store.refs
        self._topic_key = key
        self._fetched_refs: Mapping[str, str] | None = None
        self._processed_refs: set[str] = set()
        self._acquire_lock = threading.Lock()
        self._stop_renewal: threading.Event | None = None

    def open_store(self) -> Store | None:
        self._fetched_refs = self._refs.fetch_refs(self._topic_key)
        self.store = RefStore(
            self._refs, self._topic_key, self._fetched_refs, self._topic_store.holder
        )
        manifest = self.store.manifest
        is_leased = manifest.leased_until > time.time() and not self._topic_store.has_job_ended(
            manifest.lease_holder
        )
        return None if is_leased else self.store

    def acquire_or_verify(self, on_loss: Callable[[], None]) -> None:
        """Acquire the lease. A poll defers that until its first write, to avoid idle pushes."""
        store = self.store
        store.before_write = partial(self._acquire_lease, on_loss)
        if not store.is_flushed or store.manifest.leased_until or not _is_poll_only(Journal(store)):
            self._acquire_lease(on_loss)

    def release(self) -> None:
        self.store.before_write = lambda: None
        if self._stop_renewal:
            self._stop_renewal.set()
            self._stop_renewal = None
            self._renewal_future.result()
            self._save_state(0)
        elif self._processed_refs and self.store.is_flushed:
            with suppress(PushRejected):  # another job deleted them first
                self._refs.remote.push_refs(dict.fromkeys(self._processed_refs, ""))
        self._processed_refs = set()

    def list_messages(self) -> Sequence[tuple[str, str]]:
        commit_by_ref = (
            self._refs.fetch_refs(self._topic_key)
            if self._fetched_refs is None
            else self._fetched_refs
        )
        self._fetched_refs = None
        event_refs = (
            ref
            for ref in sorted(commit_by_ref)
            if is_event_ref(ref) and ref not in self._processed_refs
        )
        messages = [
            (ref, self._refs.read_files(ref, commit_by_ref[ref], "wake")[0][0].decode())
            for ref in event_refs
        ]
        return [*messages, ("", self.own_event)] if self.own_event else messages

    def delete_messages(self, ref: str) -> None:
        """Mark `ref` for deletion in the same push that saves the event's effects."""
        if ref:
            self._processed_refs.add(ref)
        else:
            self.own_event = None

    def _acquire_lease(self, on_loss: Callable[[], None]) -> None:
        """Acquire the lease, or reacquire it if it expired, such as after a system suspend."""
        with self._acquire_lock:
            if self._stop_renewal is None or self.store.manifest.leased_until < time.time():
                self._save_state(time.time() + self._topic_store.timing.duration_sec)
            if self._stop_renewal is None:
                self._stop_renewal = stop_renewal = threading.Event()
                self._renewal_future = spawn_thread(
                    lambda: self._renew_lease(stop_renewal, on_loss)
                )

    def _renew_lease(self, stop_renewal: threading.Event, on_loss: Callable[[], None]) -> None:
        timing = self._topic_store.timing
        delay_sec = timing.renew_interval_sec
        while not stop_renewal.wait(delay_sec):
            try:
                self._save_state(time.time() + timing.duration_sec)
                delay_sec = timing.renew_interval_sec
            except ProofbotError as error:
                delay_sec = timing.renew_interval_sec / 6
                expires_before_retry = time.time() + delay_sec >= self.store.manifest.leased_until
                if expires_before_retry or isinstance(error, WriteConflict):
                    on_loss()
                    return

    def _save_state(self, leased_until: float) -> None:
        refs_to_delete = set(self._processed_refs)
        self.store.push_state(leased_until, refs_to_delete)
        self._processed_refs -= refs_to_delete


def _is_poll_only(journal: Journal) -> bool:
    """Return whether nothing can be spent or posted until `journal` changes."""
    reports = [
        build_report(run)
        for run in list_runs(journal)
        if not run.end_entry and run.status != "paused"
    ]
    is_mid_step = any(
        node.ended_at is None and node.agent for report in reports for node in report.nodes
    )
    is_waiting = bool(reports) and all(report.status == "waiting" for report in reports)
    return (
        is_waiting
        and not is_mid_step
        and not PullRequestState.from_journal(journal).has_unpublished_events
    )
