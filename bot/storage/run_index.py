"""The index of runs, derived from the journals so that listing runs does not load them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from bot.errors import InputError
from bot.journal.dates import DAY_SEC
from bot.journal.topic_name import TopicKind, TopicName
from bot.storage.database import Database
from bot.storage.tables import runs

MAX_RECENT_RUNS = 1000


class RunRecord(NamedTuple):
    """A row of the table `runs`. `report` is the last published report, as JSON."""

    id: str
    topic: str
    repository: str
    number: int | None
    recipe: str
    status: str
    verdict: str | None
    started_at: float
    cost_usd: float
    report: str

    @property
    def is_local(self) -> bool:
        return TopicName.from_string(self.topic).kind is TopicKind.LOCAL_RUN


class RunFilter(NamedTuple):
    """Selects the runs in `repositories` that match each other field that is not None."""

    repositories: Sequence[str]
    status: str | None = None
    verdict: str | None = None
    recipe: str | None = None
    number: int | None = None

    @property
    def where_clause(self) -> sa.ColumnElement[bool]:
        fields = zip(self._fields[1:], self[1:], strict=True)
        conditions = (runs.c[name] == value for name, value in fields if value is not None)
        return sa.and_(runs.c.repository.in_(self.repositories), *conditions)


class CostGroup(NamedTuple):
    key: tuple[Any, ...]
    run_count: int
    cost_usd: float


class CostSummary(NamedTuple):
    """Keys of `by_day` are days since the epoch. Keys in `by_thread` are (repository, number)."""

    run_count: int
    by_day: dict[int, float]
    by_recipe: list[CostGroup]
    by_thread: list[CostGroup]


class RunIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    def upsert_run(self, run: RunRecord) -> None:
        with self._database.begin_transaction() as connection:
            update = runs.update().where(runs.c.id == run.id)
            if not connection.execute(update, run._asdict()).rowcount:
                connection.execute(runs.insert(), run._asdict())

    def list_recent_runs(self, limit: int, repository: str | None = None) -> list[RunRecord]:
        query = sa.select(runs).order_by(runs.c.started_at.desc()).limit(limit)
        if repository:
            query = query.where(runs.c.repository == repository)
        return self._query_runs(query)

    def get_run_statuses(self, topic: str) -> dict[str, str]:
        query = sa.select(runs.c.id, runs.c.status).where(runs.c.topic == topic)
        with self._database.begin_transaction() as connection:
            return {row.id: row.status for row in connection.execute(query)}

    def count_runs_by_status(self) -> dict[str, int]:
        query = sa.select(runs.c.status, sa.func.count()).group_by(runs.c.status)
        with self._database.begin_transaction() as connection:
            return {status: int(count) for status, count in connection.execute(query)}

    def list_repositories(self) -> list[str]:
        """Return the repository names by a loose index scan, as DISTINCT would read every run."""
        first_name = sa.select(sa.func.min(runs.c.repository).label("name"))
        names = first_name.cte(recursive=True)
        next_name = first_name.where(runs.c.repository > names.c.name).scalar_subquery()
        names = names.union_all(sa.select(next_name).where(names.c.name.is_not(None)))
        with self._database.begin_transaction() as connection:
            return list(filter(None, connection.scalars(sa.select(names))))

    def list_run_page(
        self, run_filter: RunFilter, limit: int, cursor: tuple[float, str] | None = None
    ) -> list[sa.Row[*tuple[Any, ...]]]:
        """Return up to `limit` runs, newest first, without the columns `topic` and `report`.

        `cursor` is the start time and id of the last run on the previous page.
        """
        columns = (column for column in runs.c if column.name not in ("topic", "report"))
        query = sa.select(*columns).where(run_filter.where_clause)
        if cursor:
            query = query.where(sa.tuple_(runs.c.started_at, runs.c.id) < cursor)
        query = query.order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(limit)
        with self._database.begin_transaction() as connection:
            return list(connection.execute(query))

    def list_recent_recipes(self, repositories: Sequence[str]) -> list[str]:
        query = sa.select(runs.c.recipe).where(RunFilter(repositories).where_clause)
        recent_runs = query.order_by(runs.c.started_at.desc()).limit(MAX_RECENT_RUNS).subquery()
        with self._database.begin_transaction() as connection:
            return list(connection.scalars(sa.select(recent_runs).distinct()))

    def summarize_costs(
        self, run_filter: RunFilter, first_day: int, max_groups: int
    ) -> CostSummary:
        """Sum the costs of the runs that started on or after `first_day`, by their start time.

        `by_recipe` and `by_thread` each contain the `max_groups` most expensive groups.
        """
        total_cost = sa.func.sum(runs.c.cost_usd)
        condition = run_filter.where_clause & (runs.c.started_at >= first_day * DAY_SEC)

        def group_costs_by(
            *keys: sa.ColumnElement[Any], limit: int | None = max_groups
        ) -> list[CostGroup]:
            query = sa.select(*keys, sa.func.count(), total_cost).where(
                condition, keys[-1].is_not(None)
            )
            query = query.group_by(*keys).order_by(total_cost.desc()).limit(limit)
            with self._database.begin_transaction() as connection:
                return [
                    CostGroup(tuple(key), run_count, cost_usd)
                    for *key, run_count, cost_usd in connection.execute(query)
                ]

        day_groups = group_costs_by((runs.c.started_at // DAY_SEC).label("day"), limit=None)
        return CostSummary(
            run_count=sum(group.run_count for group in day_groups),
            by_day={int(group.key[0]): group.cost_usd for group in day_groups},
            by_recipe=group_costs_by(runs.c.recipe),
            by_thread=group_costs_by(runs.c.repository, runs.c.number),
        )

    def get_run(self, run_id: str) -> RunRecord | None:
        return next(iter(self._query_runs(sa.select(runs).where(runs.c.id == run_id))), None)

    def get_run_by_prefix(self, prefix: str) -> RunRecord:
        """Return the only run whose id starts with `prefix`, or raise InputError."""
        query = sa.select(runs).where(runs.c.id.between(prefix, f"{prefix}z")).limit(5)
        candidates = self._query_runs(query) if prefix and prefix.isprintable() else []
        matches = [run for run in candidates if run.id.startswith(prefix)]
        if not matches:
            raise InputError(f"There is no run {prefix!r}. List the runs with `proofbot runs`.")
        if len(matches) > 1:
            run_ids = " or ".join(run.id for run in matches)
            raise InputError(f"The run id prefix {prefix!r} is ambiguous: it could be {run_ids}.")
        return matches[0]

    def _query_runs(self, query: sa.Select[*tuple[Any, ...]]) -> list[RunRecord]:
        with self._database.begin_transaction() as connection:
            return [RunRecord(*row) for row in connection.execute(query)]
