"""Read-only commands for past and current runs: runs, show, logs and usage."""

import copy
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click
import msgspec

from bot.bots.index import list_bots
from bot.cli import foreground
from bot.cli.completion import run_id_argument
from bot.cli.options import json_option, limit_option
from bot.cli.report import VERDICT_COLOURS, print_text
from bot.engine.budget.ledger import MonthlySpend
from bot.engine.report import Report
from bot.engine.transcript_view import list_transcript_lines
from bot.errors import InputError
from bot.formatting import escape_control_characters
from bot.git.user_checkout import UserCheckout
from bot.journal.dates import format_utc_date
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunRecord

PROCESS_DIED_REASON = "A user to resume the run: its process died."

all_repositories_option = click.option(
    "--all", "all_repositories", is_flag=True, help="Include every repository."
)


@click.command("runs")
@all_repositories_option
@limit_option
@json_option
def list_runs(all_repositories: bool, limit: int, as_json: bool) -> None:
    """List this checkout's runs, newest first."""
    database = foreground.open_topic_database()
    repository = _get_repository_filter(all_repositories)
    run_records = database.run_index.list_recent_runs(limit, repository)
    reports = [_load_display_report(database, run_record) for run_record in run_records]
    if as_json:
        return click.echo(msgspec.json.encode(reports))
    for report in reports:
        print_text(_format_run_row(report))
    if not reports:
        click.echo("No runs yet. Start one with `proofbot run RECIPE`.", err=True)


@click.command("show")
@run_id_argument
@json_option
def show_run(run_id: str, as_json: bool) -> None:
    """Show a run's nodes, command records, findings and cost. RUN may be a prefix of its id."""
    database = foreground.open_topic_database()
    report = _load_display_report(database, database.run_index.get_run_by_prefix(run_id))
    foreground.output_report(report, as_json=as_json)


@click.command("logs")
@run_id_argument
@click.argument("node_id", metavar="[NODE]", required=False)
@json_option
def print_logs(run_id: str, node_id: str | None, as_json: bool) -> None:
    """Print the transcripts and command output of a run, or of one NODE."""
    database = foreground.open_topic_database()
    run = database.load_run(database.run_index.get_run_by_prefix(run_id))
    lines = [line for line in list_transcript_lines(run) if node_id in (None, line.node_id)]
    if node_id and not lines:
        raise InputError(
            f"No node {node_id!r} has run. `proofbot show {run.id}` lists the executed nodes."
        )
    if as_json:
        return click.echo(msgspec.json.encode({"id": run.id, "lines": lines}))
    for line in lines:
        heading = click.style(escape_control_characters(f"{line.path}: {line.speaker}"), bold=True)
        print_text(f"{heading}\n{escape_control_characters(line.text)}\n")


@click.command("usage")
@all_repositories_option
@click.option(
    "--month", type=click.DateTime(["%Y-%m"]), help="The month, such as 2027-01. [this month]"
)
@json_option
def show_usage(all_repositories: bool, month: datetime | None, as_json: bool) -> None:
    """Show a month's spend by day (UTC), by recipe and by pull request."""
    database = foreground.open_topic_database()
    repository = _get_repository_filter(all_repositories)
    period = f"{month:%Y-%m}" if month else format_utc_date(time.time())[:7]
    ledgers = map(
        database.open_ledger, [repository] if repository else _list_repositories(database)
    )
    reservations = (
        reservation
        for ledger in ledgers
        for reservation in ledger.get_reservations(period).values()
    )
    spend = MonthlySpend.from_reservations(period, reservations)
    if as_json:
        return click.echo(msgspec.json.encode(spend))
    print_text(f"{period}: ${spend.total_usd:.2f}")
    for title, usd_by_name in spend.breakdowns.items():
        print_text(f"\n{title}")
        for name, usd in usd_by_name.items():
            print_text(f"  {escape_control_characters(name):30} ${usd:.2f}")


def _list_repositories(database: TopicDatabase) -> list[str]:
    """Return the repositories that have a run or a bot."""
    bot_repositories = (bot_record.repository for bot_record in list_bots(database.database))
    return sorted({*database.run_index.list_repositories(), *bot_repositories})


def _get_repository_filter(all_repositories: bool) -> str | None:
    """Return the key of this checkout's runs, or None to select every repository."""
    with suppress(InputError):
        if not all_repositories:
            return str(UserCheckout(Path.cwd()).root)
    return None


def _format_run_row(report: Report) -> str:
    start_time = time.strftime("%Y-%m-%d %H:%M", time.localtime(report.started_at))
    verdict = click.style(f"{report.verdict or '':17}", VERDICT_COLOURS.get(report.verdict or ""))
    cost = f"${report.usage.cost_usd:.2f}"
    recipe_name = escape_control_characters(report.recipe)
    return f"{report.id}  {start_time}  {report.status:9}  {verdict}  {cost:>7}  {recipe_name}"


def _load_display_report(database: TopicDatabase, run_record: RunRecord) -> Report:
    """Return the run's report, with a local run whose process has died shown as paused."""
    report = foreground.load_current_report(database, run_record)
    has_process_died = (
        report.status == "running"
        and run_record.is_local
        and not database.create_lease(run_record.topic).is_held
    )
    if not has_process_died:
        return report
    nodes = tuple(
        node if node.ended_at else copy.replace(node, status="paused") for node in report.nodes
    )
    return copy.replace(report, status="paused", waiting_for=PROCESS_DIED_REASON, nodes=nodes)
