from functools import partial

import pytest

from bot.storage.database import Database


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.integration)])
def open_database(request, tmp_path):
    """Return a function that opens the same database on each call, like separate processes."""
    if request.param == "sqlite":
        return partial(Database.from_sqlite_file, tmp_path / "state.db")
    return partial(Database.from_postgresql_url, request.getfixturevalue("postgres_url"))
