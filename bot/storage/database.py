"""The SQLite or PostgreSQL database, and the journal store on it."""

import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

# Alembic takes 0.1 s to import, and is needed only when the schema is out of date.
lazy from alembic import command as alembic_command
lazy from alembic import config as alembic_config

from bot.errors import InputError, MissingExtraError
from bot.journal.store import DatabaseError, JournalRecord, WriteConflict
from bot.journal.topic_name import TopicName
from bot.storage import tables

MIGRATION_LOCK_ID = 0x70726F6F66
# Releases the locks of a process that hangs inside a transaction.
_IDLE_TRANSACTION_TIMEOUT_OPTION = "-c idle_in_transaction_session_timeout=10s"
_CONNECTION_TIMEOUTS = frozendict(connect_timeout="10", tcp_user_timeout="30000")
_INSERT_EVENTS = tables.events.insert()


class Database:
    """A connection pool. The constructor migrates the schema to the latest revision."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._thread_local = threading.local()
        with self.begin_transaction() as connection:
            _migrate_schema(connection)

    @classmethod
    def from_sqlite_file(cls, path: Path) -> Database:
        url = sa.URL.create("sqlite", database=str(path))
        engine = sa.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1)
        sa.event.listen(engine, "connect", _enable_sqlite_wal)
        with FileLock(f"{path}.lock"):
            return cls(engine)

    @classmethod
    def from_postgresql_url(cls, url: str) -> Database:
        try:
            parsed_url = sa.make_url(url).set(drivername="postgresql+psycopg")
            user_options = parsed_url.query.get("options", "")
            options = f"{user_options} {_IDLE_TRANSACTION_TIMEOUT_OPTION}".strip()
            parsed_url = parsed_url.set(
                query={**_CONNECTION_TIMEOUTS, **parsed_url.query, "options": options}
            )
            engine = sa.create_engine(parsed_url, pool_pre_ping=True, max_overflow=30)
        except sa.exc.ArgumentError, ValueError:
            # Omit the URL and the cause, because both can contain a password.
            raise InputError(
                "The database URL must have the form postgresql://USER@HOST/NAME."
            ) from None
        except ImportError as error:
            raise MissingExtraError("postgres") from error
        return cls(engine)

    @contextmanager
    def begin_transaction(self, *, sync: bool = True) -> Iterator[sa.Connection]:
        """Begin a transaction, or join the one that is already open on this thread.

        If `sync` is false, SQLite commits without an fsync. Raise WriteConflict for a constraint
        violation, and DatabaseError for any other driver error.
        """
        if outer_connection := getattr(self._thread_local, "connection", None):
            yield outer_connection
            return
        try:
            with self.engine.begin() as connection:
                self._thread_local.connection = connection
                _set_synchronous_mode(connection, sync)
                yield connection
        except sa.exc.IntegrityError as error:
            raise WriteConflict(
                "Another process has taken over this topic and written to it."
            ) from error
        except sa.exc.DBAPIError as error:
            url = _format_redacted_url(self.engine)
            raise DatabaseError(f"The database {url} failed: {error.orig}") from error
        finally:
            self._thread_local.connection = None

    def open_store(self, topic: str) -> DatabaseStore:
        return DatabaseStore(self, topic)

    def list_topics(self, key_prefix: str) -> list[TopicName]:
        """Return the topics whose key starts with `key_prefix`."""
        columns = tables.events.c
        is_match = (columns.seq == 1) & columns.topic.contains(f"/{key_prefix}")
        with self.begin_transaction() as connection:
            names = connection.scalars(sa.select(columns.topic).where(is_match)).all()
        topics = map(TopicName.from_string, names)
        return [topic for topic in topics if topic.key.startswith(key_prefix)]

    def delete_ledger_events(self, before: float) -> None:
        """Delete the events of all ledgers that are older than the Unix time `before`."""
        columns = tables.events.c
        # A range, so that the primary key's index applies under any collation.
        is_ledger = columns.topic.between("ledger", "ledges")
        with self.begin_transaction() as connection:
            connection.execute(tables.events.delete().where(is_ledger, columns.at < before))

    def delete_topic(self, topic: str) -> None:
        """Delete the events, blobs, runs and inbox messages of `topic`."""
        with self.begin_transaction() as connection:
            for table in (tables.events, tables.blobs, tables.runs, tables.inbox):
                connection.execute(table.delete().where(table.c.topic == topic))


class DatabaseStore:
    """The `Store` of one topic in a `Database`."""

    def __init__(self, database: Database, topic: str) -> None:
        self._database = database
        self._topic = topic

    def load_records(self, after_sequence: int = 0) -> Sequence[JournalRecord]:
        columns = tables.events.c
        query = (
            sa.select(*(columns[name] for name in JournalRecord._fields))
            .where(columns.topic == self._topic, columns.seq > after_sequence)
            .order_by(columns.seq)
        )
        with self._database.begin_transaction() as connection:
            return [JournalRecord(*row) for row in connection.execute(query)]

    def append_records(
        self, records: Sequence[JournalRecord], blobs: Mapping[str, bytes], sync: bool
    ) -> None:
        rows = [record._asdict() | {"topic": self._topic} for record in records]
        with self._database.begin_transaction(sync=sync) as connection:
            connection.execute(_INSERT_EVENTS, rows)
            for digest, data in blobs.items():
                exists_query = sa.select(sa.exists().where(self._build_blob_filter(digest)))
                if not connection.scalar(exists_query):
                    row = {"topic": self._topic, "digest": digest, "data": data}
                    connection.execute(tables.blobs.insert(), row)

    def flush_writes(self) -> None:
        """Do nothing, because `append_records` has already committed."""

    def read_blob(self, digest: str) -> bytes:
        query = sa.select(tables.blobs.c.data).where(self._build_blob_filter(digest))
        with self._database.begin_transaction() as connection:
            data = connection.scalar(query)
        if data is None:
            raise DatabaseError(
                f"The database is corrupt: blob {digest} of topic {self._topic} is missing."
            )
        return bytes(data)

    def _build_blob_filter(self, digest: str) -> sa.ColumnElement[bool]:
        return (tables.blobs.c.topic == self._topic) & (tables.blobs.c.digest == digest)


def _format_redacted_url(engine: sa.Engine) -> str:
    """Return the URL of `engine` without its password or its query, which can contain one."""
    return str(engine.url.set(query={}))


def _enable_sqlite_wal(connection: sqlite3.Connection, _record: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")


def _set_synchronous_mode(connection: sa.Connection, sync: bool) -> None:
    """Set whether SQLite fsyncs on commit. An fsync also makes all earlier commits durable."""
    if connection.dialect.name == "sqlite" and connection.info.get("sync") != sync:
        level = "FULL" if sync else "NORMAL"
        connection.connection.cursor().execute(f"PRAGMA synchronous = {level}")
        connection.info["sync"] = sync


def _migrate_schema(connection: sa.Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK_ID)))
    revision = ""
    if sa.inspect(connection).has_table("alembic_version"):
        revision = connection.scalar(sa.text("SELECT version_num FROM alembic_version")) or ""
    if revision > tables.SCHEMA_REVISION:
        raise DatabaseError(
            f"The database {_format_redacted_url(connection.engine)} has format {revision}, from a "
            f"newer Proofbot; this version supports formats up to {tables.SCHEMA_REVISION}. "
            "Upgrade Proofbot. Nothing was changed."
        )
    if revision < tables.SCHEMA_REVISION:
        if connection.dialect.name == "sqlite":
            # Otherwise the driver commits each DDL statement separately.
            connection.exec_driver_sql("BEGIN")
        config = alembic_config.Config(attributes={"connection": connection})
        config.set_main_option("script_location", "bot.storage:migrations")
        alembic_command.upgrade(config, tables.SCHEMA_REVISION)


def build_upsert(database: Database, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT into `table` that supports the dialect's ON CONFLICT clause."""
    is_sqlite = database.engine.dialect.name == "sqlite"
    return sqlite.insert(table) if is_sqlite else postgresql.insert(table)
