"""Prints a run's progress to standard error: a live tree at a terminal, and lines otherwise."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click
lazy from rich.console import Console
lazy from rich.live import Live

from bot.agents.tools.message import parse_agent_messages
from bot.agents.transcript import ToolCompleted
from bot.cli.report import render_live_tree
from bot.engine.events import NodeEnded, NodeStarted, RunSuspended
from bot.engine.report_builder import build_report
from bot.engine.run import get_run
from bot.formatting import escape_control_characters
from bot.journal.journal import Event, Journal, JournalEntry
from bot.runtime.channels import (
    DEFAULT_POLL_INTERVAL_SEC,
    Channel,
    EventSource,
    Poller,
    Publisher,
)

MAX_LINE_CHARS = 240
PROGRESS_EVENT_TYPES = (NodeStarted, NodeEnded, ToolCompleted, RunSuspended)


class JournalPrinter(Publisher, Poller):
    """A channel that prints periodically while runs are active, and once more when they stop."""

    interval_sec = DEFAULT_POLL_INTERVAL_SEC

    def needs_publishing(self, journal: Journal) -> bool:
        return False

    def sync_state(self, journal: Journal) -> None:
        self.publish_state(journal)


def write_output_line(line: str) -> None:
    """Print a line of a command's output. The live tree replaces `sys.stderr`, to stay below it."""
    sys.stderr.write(f"{line}\n")


@contextmanager
def open_progress_channel(run_id: str) -> Iterator[Channel]:
    if not sys.stderr.isatty():
        yield _LineProgressChannel(run_id)
        return
    with Live(console=Console(stderr=True), transient=True, auto_refresh=False) as display:
        yield _TreeProgressChannel(run_id, display)


class _TreeProgressChannel(JournalPrinter):
    def __init__(self, run_id: str, display: Live) -> None:
        self._run_id = run_id
        self._display = display

    def publish_state(self, journal: Journal) -> None:
        max_rows = self._display.console.height - 2
        report = build_report(get_run(journal, self._run_id))
        self._display.update(render_live_tree(report, max_rows), refresh=True)


class _LineProgressChannel(JournalPrinter, EventSource):
    """Prints a line per event. As an event source, it only records where its output starts."""

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._last_printed_sequence: int | None = None

    def ingest_events(self, journal: Journal) -> None:
        if self._last_printed_sequence is None:
            self._last_printed_sequence = journal.last_sequence
            click.echo(f"run {self._run_id}", err=True)

    def has_pending_events(self, journal: Journal) -> bool:
        return False

    def publish_state(self, journal: Journal) -> None:
        entries: list[JournalEntry[Event]] = journal.list_entries(
            *PROGRESS_EVENT_TYPES,
            run_id=self._run_id,
            after_sequence=self._last_printed_sequence or 0,
        )
        for entry in entries:
            if text := _format_progress_entry(entry):
                line = " ".join(text.split())[:MAX_LINE_CHARS]
                click.echo(f"  {escape_control_characters(line)}", err=True)
            self._last_printed_sequence = entry.sequence


def _format_progress_entry(entry: JournalEntry[Event]) -> str:
    match entry.event:
        case NodeStarted():
            return f"{entry.path}: started"
        case NodeEnded(outcome=outcome):
            return f"{entry.path}: {outcome.status}"
        case ToolCompleted() if messages := parse_agent_messages([entry.event]):
            return f"{entry.path}: {messages[0].severity}: {messages[0].message}"
        case RunSuspended(status=status, reason=reason):
            return f"{status} for: {reason}"
    return ""
