"""Serves the pages that aggregate runs: the run list and the spend report."""

import time
from collections.abc import Iterable
from typing import Annotated, get_args

from flask import Blueprint
from msgspec import Meta, Struct

from bot.bots.index import list_bots
from bot.bots.keys import parse_conversation_key
from bot.dashboard.auth import get_viewer
from bot.dashboard.charts import build_bar_chart
from bot.dashboard.pagination import parse_query_parameters
from bot.dashboard.rendering import format_usd, render_page
from bot.engine.report import RunStatus
from bot.journal.dates import DAY_SEC, format_utc_date
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunFilter
from bot.verification.verdict import VerdictName

RUNS_PER_PAGE = 50
MAX_RANKING_ROWS = 10
PERIOD_OPTIONS_DAYS = (7, 30, 90, 365)


class RunQueryParameters(Struct, frozen=True):
    """`before` and `id` are the pagination cursor: the previous page's last start time and id."""

    repository: str | None = None
    status: RunStatus | None = None
    verdict: VerdictName | None = None
    recipe: str | None = None
    number: Annotated[int, Meta(gt=0, lt=2**31)] | None = None
    before: Annotated[float, Meta(ge=0, lt=2**40)] | None = None
    id: str = ""
    days: Annotated[int, Meta(gt=0, le=366)] = 30

    def build_run_filter(self, visible_repositories: list[str]) -> RunFilter:
        repositories = [name for name in visible_repositories if self.repository in (None, name)]
        return RunFilter(repositories, self.status, self.verdict, self.recipe, self.number)


def add_list_pages(blueprint: Blueprint, topic_database: TopicDatabase) -> None:
    views = _ListViews(topic_database)
    blueprint.add_url_rule("/runs", view_func=views.show_run_list)
    blueprint.add_url_rule("/spend", view_func=views.show_spend)


class _ListViews:
    def __init__(self, topic_database: TopicDatabase) -> None:
        self._topic_database = topic_database
        self._run_index = topic_database.run_index

    def show_run_list(self) -> str:
        filters = parse_query_parameters(RunQueryParameters)
        repositories = get_viewer().filter_repositories(self._run_index.list_repositories())
        cursor = None if filters.before is None else (filters.before, filters.id)
        run_filter = filters.build_run_filter(repositories)
        records = self._run_index.list_run_page(run_filter, RUNS_PER_PAGE + 1, cursor)
        return self._render_filtered_page(
            "runs.html",
            filters,
            repositories,
            runs=records[:RUNS_PER_PAGE],
            has_older=len(records) > RUNS_PER_PAGE,
            statuses=get_args(RunStatus),
            verdicts=get_args(VerdictName),
        )

    def show_spend(self) -> str:
        filters = parse_query_parameters(RunQueryParameters)
        bots = list_bots(self._topic_database.database)
        bot_repositories = {bot.repository for bot in bots}
        repositories = get_viewer().filter_repositories(
            sorted({*self._run_index.list_repositories(), *bot_repositories})
        )
        run_filter = filters.build_run_filter(repositories)
        today = int(time.time() // DAY_SEC)
        days = range(today - filters.days + 1, today + 1)
        costs = self._run_index.summarize_costs(run_filter, days[0], MAX_RANKING_ROWS)
        run_spend = {format_utc_date(day * DAY_SEC): costs.by_day.get(day, 0) for day in days}
        # A bot's turn has no attribute other than its repository that a filter could match.
        excludes_turns = any((filters.status, filters.verdict, filters.recipe, filters.number))
        turn_spend = self._compute_turn_spend_by_date(
            () if excludes_turns else bot_repositories.intersection(run_filter.repositories),
            run_spend,
        )
        total_spend = {date: run_spend[date] + turn_spend[date] for date in run_spend}
        return self._render_filtered_page(
            "spend.html",
            filters,
            repositories,
            periods=PERIOD_OPTIONS_DAYS,
            costs=costs,
            turns_usd=sum(turn_spend.values()),
            chart=build_bar_chart(total_spend, format_usd),
        )

    def _compute_turn_spend_by_date(
        self, repositories: Iterable[str], dates: Iterable[str]
    ) -> dict[str, float]:
        """Sum the cost of bots' turns, which are in the ledger but not in the run index."""
        spend_by_date = dict.fromkeys(dates, 0.0)
        for ledger in map(self._topic_database.open_ledger, repositories):
            for month in {date[:7] for date in spend_by_date}:
                for (owner_key, date), reservation in ledger.get_reservations(month).items():
                    if date in spend_by_date and parse_conversation_key(owner_key):
                        spend_by_date[date] += reservation.spent_usd
        return spend_by_date

    def _render_filtered_page(
        self,
        template_name: str,
        filters: RunQueryParameters,
        repositories: list[str],
        **context: object,
    ) -> str:
        recipes = set(self._run_index.list_recent_recipes(repositories))
        if filters.recipe:
            recipes.add(filters.recipe)
        return render_page(
            template_name,
            filters=filters,
            repositories=repositories,
            recipes=sorted(recipes),
            **context,
        )
