"""Blocks journal writes, GitHub requests and model calls once a job's lease is lost."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bot.cancellation import CancellationToken
from bot.github.site import TokenProvider
from bot.journal.journal import Journal
from bot.journal.store import DatabaseError, JournalRecord, Store, WriteConflict
from bot.model.protocol import Model, ModelReply, ModelRequest
from bot.runtime.channels import Poller
from bot.storage.job_queue import JobLease, JobQueue


class JobLeaseGuard(Poller):
    """Adapts a JobLease to a topic lease. Polling detects its loss during a long command."""

    interval_sec = 1

    def __init__(self, job_queue: JobQueue, job_lease: JobLease) -> None:
        self.job_lease = job_lease
        self._job_queue = job_queue
        self._is_lost = False
        self._on_loss: Callable[[], None] = lambda: None

    def open_store(self) -> Store:
        return self.open_guarded_store(self.job_lease.job.name)

    def acquire_or_verify(self, on_loss: Callable[[], None]) -> None:
        self._on_loss = on_loss
        self.raise_if_lost()

    def release(self) -> None:
        """Do nothing: JobWorker releases the lease when the job ends."""

    def sync_state(self, journal: Journal) -> None:
        self.raise_if_lost()

    def open_guarded_store(self, topic: str) -> Store:
        return _LeaseGuardedStore(self._job_queue.database.open_store(topic), self)

    def raise_if_lost(self) -> None:
        """Raise WriteConflict if the lease is lost.

        This queries the database, because a process cannot detect that it was frozen.
        """
        if self._is_lost or not self.guard_database_call(
            self._job_queue.is_lease_active, self.job_lease
        ):
            self._mark_lost()
            raise WriteConflict(
                f"Lost the lease on job {self.job_lease.job.name}. "
                "The next lease holder resumes from the journal."
            )

    def guard_database_call[**P, T](
        self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call `function`, and treat a DatabaseError as loss of the lease.

        This prevents a run from recording a database outage as its own failure.
        """
        try:
            return function(*args, **kwargs)
        except DatabaseError:
            self._mark_lost()
            raise

    def _mark_lost(self) -> None:
        if not self._is_lost:
            self._is_lost = True
            self._on_loss()


@dataclass(frozen=True)
class _LeaseGuardedStore:
    store: Store
    lease_guard: JobLeaseGuard

    def load_records(self, after: int = 0) -> Sequence[JournalRecord]:
        return self.lease_guard.guard_database_call(self.store.load_records, after)

    def append_records(
        self, records: Sequence[JournalRecord], blobs: Mapping[str, bytes], sync: bool
    ) -> None:
        self.lease_guard.raise_if_lost()
        self.lease_guard.guard_database_call(self.store.append_records, records, blobs, sync)

    def flush_writes(self) -> None:
        self.store.flush_writes()

    def read_blob(self, digest: str) -> bytes:
        return self.lease_guard.guard_database_call(self.store.read_blob, digest)


@dataclass(frozen=True)
class LeaseGuardedTokenProvider:
    """Guards all GitHub requests and pushes, because each one calls `get_token` first."""

    token_provider: TokenProvider
    lease_guard: JobLeaseGuard

    def get_token(self) -> str:
        token = self.token_provider.get_token()
        self.lease_guard.raise_if_lost()
        return token

    def invalidate_token(self) -> None:
        self.token_provider.invalidate_token()

    def get_login(self) -> str | None:
        return self.token_provider.get_login()

    def derive_read_only_provider(self, repository: str) -> TokenProvider:
        return LeaseGuardedTokenProvider(
            self.token_provider.derive_read_only_provider(repository), self.lease_guard
        )


@dataclass(frozen=True)
class LeaseGuardedModel:
    model: Model
    lease_guard: JobLeaseGuard

    def generate_reply(self, request: ModelRequest, cancel: CancellationToken) -> ModelReply:
        self.lease_guard.raise_if_lost()
        return self.model.generate_reply(request, cancel)

    def get_input_price(self, model: str) -> float:
        return self.model.get_input_price(model)

    def get_output_price(self, model: str) -> float:
        return self.model.get_output_price(model)
