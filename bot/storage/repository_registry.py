"""Maps each GitHub repository's id to the key under which the App stores its state.

A key never changes, so a rename or a transfer moves no data. It is the repository's first known
name, followed by `~` and the id if another repository has had that name.
"""

import time
from typing import NamedTuple

import sqlalchemy as sa

from bot.storage.database import Database, build_upsert
from bot.storage.tables import repositories

_SELECT_BY_ID = sa.select(repositories).where(repositories.c.github_id == sa.bindparam("value"))
_SELECT_BY_KEY = sa.select(repositories).where(repositories.c.key == sa.bindparam("value"))


class RepositoryIdentity(NamedTuple):
    """A repository as GitHub described it at some time. `created_at` is a Unix time."""

    github_id: int
    name: str
    installation_id: int | None
    created_at: float


class RepositoryRecord(NamedTuple):
    """A row of the table `repositories`. State from before schema 0002 starts with no id."""

    key: str
    name: str
    github_id: int | None = None
    installation_id: int | None = None
    # False if the repository may have been renamed since `name` was stored.
    is_name_current: bool = False
    first_seen_at: float = 0

    def can_belong_to(self, identity: RepositoryIdentity) -> bool:
        """State that is older than a repository belongs to an earlier one of the same name."""
        if self.github_id is None:
            return not self.first_seen_at or identity.created_at <= self.first_seen_at
        return self.github_id == identity.github_id


class RepositoryRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get_record(self, key: str) -> RepositoryRecord:
        """Return the record of `key`. An unregistered key is the name of its repository."""
        return self._find_record(_SELECT_BY_KEY, key) or RepositoryRecord(key, key)

    def find_record_by_id(self, github_id: int) -> RepositoryRecord | None:
        return self._find_record(_SELECT_BY_ID, github_id)

    def list_keys_without_id(self) -> list[str]:
        query = sa.select(repositories.c.key).where(repositories.c.github_id.is_(None))
        with self._database.begin_transaction() as connection:
            return list(connection.scalars(query.order_by(repositories.c.first_seen_at.desc())))

    def list_changed_names(self) -> dict[str, str]:
        """Return the last known name for each key that differs from it."""
        columns = repositories.c
        query = sa.select(columns.key, columns.name).where(columns.key != columns.name)
        with self._database.begin_transaction() as connection:
            return {row.key: row.name for row in connection.execute(query)}

    def register_webhook_source(self, identity: RepositoryIdentity) -> str:
        """Return the key of the repository that a webhook describes, assigning one if it is new.

        A webhook can be old, so a changed name counts as current only once GitHub confirms it.
        """
        if record := self.find_record_by_id(identity.github_id):
            if (record.name, record.installation_id) != (identity.name, identity.installation_id):
                self.save_identity(record.key, identity, is_name_current=False)
            return record.key
        is_key_free = self.get_record(identity.name).can_belong_to(identity)
        key = identity.name if is_key_free else f"{identity.name}~{identity.github_id}"
        return self.save_identity(key, identity, is_name_current=is_key_free).key

    def save_identity(
        self, key: str, identity: RepositoryIdentity, *, is_name_current: bool
    ) -> RepositoryRecord:
        """Store `identity` under `key`, and mark its name as outdated for every other key."""
        columns = repositories.c
        values = {
            "name": identity.name,
            "github_id": identity.github_id,
            "installation_id": identity.installation_id,
            "is_name_current": is_name_current,
        }
        insert = build_upsert(self._database, repositories)
        upsert = insert.values(key=key, first_seen_at=time.time(), **values).on_conflict_do_update(
            index_elements=["key"], set_=values
        )
        has_same_name = (sa.func.lower(columns.name) == identity.name.lower()) & (
            columns.key != key
        )
        with self._database.begin_transaction() as connection:
            connection.execute(upsert)
            connection.execute(
                repositories.update().where(has_same_name).values(is_name_current=False)
            )
            return self.get_record(key)

    def _find_record(self, query: sa.Executable, value: str | int) -> RepositoryRecord | None:
        with self._database.begin_transaction() as connection:
            row = connection.execute(query, {"value": value}).first()
        return RepositoryRecord(*row) if row else None
