"""A message queue to the holder of a topic's lease, for processes that cannot write its journal."""

from collections.abc import Iterator

import sqlalchemy as sa

from bot.storage import tables
from bot.storage.database import Database

_INSERT_MESSAGE = tables.inbox.insert()


class Inbox:
    def __init__(self, database: Database, topic: str) -> None:
        self._database = database
        self._topic = topic

    def post_message(self, body: str) -> None:
        with self._database.begin_transaction() as connection:
            connection.execute(_INSERT_MESSAGE, {"topic": self._topic, "body": body})

    def list_messages(self) -> list[tuple[int, str]]:
        """Return each message's id and body, oldest first."""
        columns = tables.inbox.c
        query = sa.select(columns.id, columns.body).where(columns.topic == self._topic)
        with self._database.begin_transaction() as connection:
            return [(row.id, row.body) for row in connection.execute(query.order_by(columns.id))]

    def drain_messages(self) -> Iterator[tuple[int, str]]:
        """Yield each message's id and body, and delete the message when iteration resumes.

        Delivery is at least once: a message can be yielded again after a crash.
        """
        for message_id, body in self.list_messages():
            yield message_id, body
            self.delete_messages(message_id)

    def delete_messages(self, *message_ids: int) -> None:
        with self._database.begin_transaction() as connection:
            connection.execute(tables.inbox.delete().where(tables.inbox.c.id.in_(message_ids)))
