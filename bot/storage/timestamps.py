"""Named timestamps, such as the arrival time of each webhook, which detects redeliveries."""

import time

import sqlalchemy as sa

from bot.storage.database import Database, build_upsert
from bot.storage.tables import timestamps


class TimestampStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        insert = build_upsert(database, timestamps)
        self._insert_statement = insert.on_conflict_do_nothing().returning(timestamps.c.name)
        self._upsert_statement = insert.on_conflict_do_update(
            index_elements=["name"], set_={"at": insert.excluded.at}
        )

    def add_timestamp(self, name: str) -> bool:
        """Store the current time under `name` unless it exists, and return whether it was added."""
        row = {"name": name, "at": time.time()}
        with self._database.begin_transaction() as connection:
            return connection.scalar(self._insert_statement, row) is not None

    def set_timestamp(self, name: str, timestamp: float) -> None:
        with self._database.begin_transaction() as connection:
            connection.execute(self._upsert_statement, {"name": name, "at": timestamp})

    def get_timestamp(self, name: str) -> float | None:
        query = sa.select(timestamps.c.at).where(timestamps.c.name == name)
        with self._database.begin_transaction() as connection:
            timestamp: float | None = connection.scalar(query)
        return timestamp

    def delete_timestamps_before(self, cutoff: float) -> None:
        with self._database.begin_transaction() as connection:
            connection.execute(timestamps.delete().where(timestamps.c.at < cutoff))
