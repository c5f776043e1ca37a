import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from bot.errors import InputError
from bot.journal.journal import Journal, compute_blob_digest
from bot.journal.store import DatabaseError, WriteConflict
from bot.storage import tables
from bot.storage.database import Database
from tests.journal.events import TextLogged, list_texts

BINARY_BLOB = b"\0\xff"
SET_NEWER_REVISION = "UPDATE alembic_version SET version_num = '9999'"


def test_append_raises_conflict_for_second_writer(open_database):
    first_writer, second_writer = (Journal(open_database().open_store("topic")) for _ in range(2))
    first_writer.append_events(TextLogged("first"), blobs=[BINARY_BLOB])
    with pytest.raises(WriteConflict):
        second_writer.append_events(TextLogged("second"), TextLogged("third"), blobs=[b"lost"])

    second_writer.load_new_records()
    assert list_texts(second_writer) == ["first"]
    with pytest.raises(DatabaseError, match=r"blob \w+ of topic topic is missing"):
        second_writer.store.read_blob(compute_blob_digest(b"lost"))

    second_writer.append_events(TextLogged("retry"), blobs=[BINARY_BLOB])
    assert second_writer.store.read_blob(compute_blob_digest(BINARY_BLOB)) == BINARY_BLOB
    assert list_texts(Journal(open_database().open_store("another topic"))) == []


def test_store_accepts_nul_or_lone_surrogate_in_event(open_database):
    store = open_database().open_store("topic")
    Journal(store).append_events(TextLogged("a\0b 機"), TextLogged("half \ud83d\0 機"))
    assert list_texts(Journal(store)) == ["a\0b 機", "half ?\0 機"]


def test_concurrent_first_opens_create_declared_schema(open_database):
    with ThreadPoolExecutor(4) as pool:
        database, *_ = pool.map(lambda _: open_database(), range(4))
    with database.begin_transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_database_rejects_newer_schema_revision(open_database):
    database = open_database()
    with database.begin_transaction() as connection:
        connection.execute(sa.text(SET_NEWER_REVISION))
    with pytest.raises(DatabaseError, match="format 9999, from a newer Proofbot"):
        open_database()
    with database.begin_transaction() as connection:
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == "9999"


@pytest.mark.parametrize("has_newer_schema", [True, False])
def test_unreadable_sqlite_file_is_reported_without_modification(tmp_path, has_newer_schema):
    path = tmp_path / "state.db"
    if has_newer_schema:
        Database.from_sqlite_file(path).engine.dispose()
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(SET_NEWER_REVISION)
    else:
        path.write_text("no database " * 100)
    original_content = path.read_bytes()
    with pytest.raises(DatabaseError, match=r"state\.db"):
        Database.from_sqlite_file(path)
    assert path.read_bytes() == original_content


def test_malformed_database_url_error_omits_password():
    with pytest.raises(InputError) as error_info:
        Database.from_postgresql_url("user:dummy-password@host")
    assert "dummy-password" not in str(error_info.value)
