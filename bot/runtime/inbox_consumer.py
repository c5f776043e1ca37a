"""Delivers the messages that other processes send to the holder of a topic's lease."""

from abc import abstractmethod
from collections.abc import Sequence

import msgspec

from bot.journal.journal import Event, Journal
from bot.runtime.channels import DEFAULT_POLL_INTERVAL_SEC, EventSource, Poller
from bot.storage.inbox import Inbox


class InboxMessageProcessed(Event, frozen=True):
    """Marks the inbox message that produced the other events of the same append."""

    stored_name = "Obeyed"

    message_id: int = msgspec.field(name="message")


class InboxConsumer[M](EventSource, Poller):
    """Records each message's events exactly once, even if the process dies before deleting it."""

    interval_sec = DEFAULT_POLL_INTERVAL_SEC

    def __init__(self, inbox: Inbox, message_type: type[M]) -> None:
        self._inbox = inbox
        self._message_type = message_type

    @abstractmethod
    def build_events(
        self, journal: Journal, message: M, message_id: int
    ) -> Sequence[tuple[str, Event]]:
        """Return the events that `message` causes, each with its run id or an empty string."""

    def enqueue_message(self, message: M) -> None:
        self._inbox.post_message(msgspec.json.encode(message).decode())

    def ingest_events(self, journal: Journal) -> None:
        for message_id, body in self._inbox.drain_messages():
            if InboxMessageProcessed(message_id) not in (
                entry.event for entry in journal.list_entries(InboxMessageProcessed)
            ):
                message = msgspec.json.decode(body, type=self._message_type)
                events = self.build_events(journal, message, message_id)
                journal.append_batch([("", InboxMessageProcessed(message_id)), *events])

    def sync_state(self, journal: Journal) -> None:
        self.ingest_events(journal)

    def has_pending_events(self, journal: Journal) -> bool:
        return bool(self._inbox.list_messages())
