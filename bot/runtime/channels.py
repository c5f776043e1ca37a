"""The roles through which a topic receives events and publishes results.

A channel is an object that inherits one or more of these protocols.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Protocol, runtime_checkable

from bot.cancellation import CancellationToken
from bot.journal.journal import Journal

DEFAULT_POLL_INTERVAL_SEC = 0.2

type TopicTask = Callable[[CancellationToken], None]


@runtime_checkable
class EventSource(Protocol):
    @abstractmethod
    def ingest_events(self, journal: Journal) -> None:
        """Append pending events to `journal`. Nothing outside the journal may be written."""

    @abstractmethod
    def has_pending_events(self, journal: Journal) -> bool:
        """Return whether events arrived while the lease was held. Called after its release."""


@runtime_checkable
class Publisher(Protocol):
    @abstractmethod
    def needs_publishing(self, journal: Journal) -> bool:
        """Return whether there is something to publish, even if no run is due."""

    @abstractmethod
    def publish_state(self, journal: Journal) -> None:
        """Make the external state match `journal`. This is idempotent."""


@runtime_checkable
class Poller(Protocol):
    interval_sec: float

    @abstractmethod
    def sync_state(self, journal: Journal) -> None:
        """Do one poll. Called every `interval_sec` while runs or tasks are active."""


@runtime_checkable
class BackgroundTasks(Protocol):
    @abstractmethod
    def get_due_tasks(self, journal: Journal) -> Mapping[str, TopicTask]:
        """Return the tasks that are due now, by name. They run concurrently with the runs."""

    @abstractmethod
    def get_next_due_time(self, journal: Journal) -> float | None:
        """Return the Unix time at which a timer next makes a task due."""


type Channel = EventSource | Publisher | Poller | BackgroundTasks
