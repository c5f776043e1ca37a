"""Measures the commands and pages that read a long journal or a long list of runs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.dashboard import measure_page_durations
from benchmarks.engine import MAX_LOOP_ITERATIONS, make_loop, measure_engine_duration
from benchmarks.harness import Fixture, Harness
from benchmarks.measurement import measure_median_durations, measure_scaling
from benchmarks.results import ResultRow
from bot.storage import tables
from bot.storage.database import Database
from bot.storage.run_index import RunIndex
from tests.support.samples import PASSING_REPOSITORY

EVENTS_PER_ITERATION = 3
RUN_PAGES = ("transcript", "diff", "receipts", "findings", "artifacts")


def measure_long_journal(harness: Harness) -> Iterator[ResultRow]:
    def measure_size(event_count: int) -> dict[str, float]:
        with harness.create_fixture() as fixture:
            fixture.cli_process.commit_files(PASSING_REPOSITORY)
            measure_engine_duration(
                fixture, make_loop(event_count // EVENTS_PER_ITERATION + MAX_LOOP_ITERATIONS)
            )
            run_id = fixture.cli_process.get_latest_run_id()
            pages = {"a run": f"/runs/{run_id}"} | {
                page: f"/runs/{run_id}/{page}" for page in RUN_PAGES
            }
            durations = _measure_commands(harness, fixture, ("show", run_id), ("logs", run_id))
            return durations | measure_page_durations(fixture, pages)

    return measure_scaling("events", (1000, 10_000), measure_size)


def measure_many_runs(harness: Harness) -> Iterator[ResultRow]:
    def measure_size(count: int) -> dict[str, float]:
        with harness.create_fixture() as fixture:
            fixture.cli_process.commit_files(PASSING_REPOSITORY)
            fixture.run_cli("run", "verify")
            run_id = fixture.cli_process.get_latest_run_id()
            _copy_run_record(Path(fixture.cli_process.env["PROOFBOT_HOME"]), run_id, count)
            pages = {"runs": "/runs", "failed runs": "/runs?status=failed", "spend": "/spend"}
            durations = _measure_commands(
                harness, fixture, ("runs",), ("show", run_id), ("usage",), ("run", "verify")
            )
            return durations | measure_page_durations(fixture, pages)

    return measure_scaling("runs", (10_000, 100_000), measure_size)


def _measure_commands(
    harness: Harness, fixture: Fixture, *commands: tuple[str, ...]
) -> dict[str, float]:
    durations = measure_median_durations(
        harness.repetitions, *(partial(fixture.run_cli, *command) for command in commands)
    )
    return {
        f"`{command[0]}`": duration_sec
        for command, duration_sec in zip(commands, durations, strict=True)
    }


def _copy_run_record(state_directory: Path, run_id: str, count: int) -> None:
    """Insert copies of the run's record, ten seconds apart, until there are `count`.

    Lists read no journal, so the copies have none.
    """
    database = Database.from_sqlite_file(state_directory / "proofbot.db")
    record = RunIndex(database).get_run_by_prefix(run_id)
    copies = [
        record._replace(
            id=f"copy-{index:06}",
            topic=f"local/copy-{index:06}",
            number=index % 1000,
            status="completed" if index % 20 else "failed",
            started_at=record.started_at - 10 * index,
            cost_usd=0.25,
        )._asdict()
        for index in range(1, count)
    ]
    with database.begin_transaction() as connection:
        connection.execute(tables.runs.insert(), copies)
