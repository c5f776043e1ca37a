"""Advances a local run from the command line, and derives the exit code from its report."""

import copy
import math
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from typing import NoReturn

import click
import msgspec

from bot.cancellation import CancellationError, CancellationToken
from bot.cli.progress import open_progress_channel, write_output_line
from bot.cli.report import print_report, print_text, wrap_text
from bot.engine.control import RunControl
from bot.engine.report import Report
from bot.engine.run import Run
from bot.errors import InputError, ProofbotError
from bot.formatting import escape_control_characters
from bot.runtime.processor import process_topic
from bot.runtime.resources import HostResources, ensure_state_directory
from bot.runtime.signals import cancel_on_signals
from bot.runtime.topic_database import TopicDatabase
from bot.sandbox.live_output import LineWriter
from bot.storage.run_index import RunRecord
from bot.topics.local import add_local_results, create_local_topic, get_artifact_directory

QUOTE_PREFIX = "  │ "
INTERRUPTED_REASON = "A user to resume the run: it was interrupted."


def open_topic_database(
    *, no_wait: bool = False, write_output: LineWriter = write_output_line
) -> TopicDatabase:
    state_directory = ensure_state_directory(os.environ)
    max_wait_sec = 0 if no_wait else math.inf
    return TopicDatabase(
        HostResources(state_directory, max_wait_sec=max_wait_sec, write_output=write_output)
    )


def run_in_foreground(
    database: TopicDatabase, run_record: RunRecord, *, interactive: bool = True
) -> bool:
    """Advance the run until it ends or is suspended. Return False if another process has its lease.

    If `interactive` is set, prompt at a terminal for answers and approvals.
    """
    while True:
        try:
            if not _process_run_topic(database, run_record):
                return False
        except CancellationError:
            _record_interruption(database, run_record)
            return True
        can_prompt = interactive and sys.stdin.isatty() and sys.stderr.isatty()
        control = _prompt_for_input(database.load_run(run_record)) if can_prompt else None
        if control is None:
            return True
        try:
            database.send_control(run_record, control)
        except InputError as error:  # Another process resolved the request during the prompt.
            print_text(escape_control_characters(str(error)), err=True)


def run_in_background(database: TopicDatabase, run_record: RunRecord, *, no_wait: bool) -> None:
    """Start a detached process that advances the run, and wait until it has the lease."""
    log_path = database.resources.state_directory / "logs" / f"{run_record.id}.log"
    log_path.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-P", "-m", "bot.cli", "resume", run_record.id, "--as-it-is"]
    if no_wait:
        command.append("--no-wait")
    with log_path.open("ab") as log_file:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    # A run with no lease holder would be reported as one whose process has died.
    while process.poll() is None and not database.create_lease(run_record.topic).is_held:
        time.sleep(0.02)
    print_text(
        f"The run continues in the background. `proofbot show {run_record.id}` shows its progress.",
        err=True,
    )


def load_current_report(database: TopicDatabase, run_record: RunRecord) -> Report:
    """Return the run's latest report, with the absolute paths of its exported artifacts."""
    report = database.load_report(database.run_index.get_run_by_prefix(run_record.id))
    artifact_directory = get_artifact_directory(database.resources, report.id)
    paths = {name: artifact_directory / path for name, path in report.artifacts.items()}
    # An artifact has no file if a losing branch wrote it, or if it is newer than the last export.
    artifacts = {name: str(path) for name, path in paths.items() if path.exists()}
    return copy.replace(report, artifacts=artifacts)


def output_report(report: Report, *, as_json: bool) -> None:
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        print_report(report)


def output_current_report(database: TopicDatabase, run_record: RunRecord, *, as_json: bool) -> None:
    output_report(load_current_report(database, run_record), as_json=as_json)


def print_report_and_exit(
    database: TopicDatabase, run_record: RunRecord, *, as_json: bool
) -> NoReturn:
    run = database.load_run(run_record)
    report = add_local_results(run, load_current_report(database, run_record))
    output_report(report, as_json=as_json)
    sys.exit(get_exit_code(report))


def get_exit_code(report: Report) -> int:
    if report.status in ("failed", "aborted"):
        return 1
    if report.status != "completed":
        return 3
    return {"CHANGES_REQUESTED": 1, "UNVERIFIED": 4}.get(report.verdict or "", 0)


def _process_run_topic(database: TopicDatabase, run_record: RunRecord) -> bool:
    try:
        with cancel_on_signals() as cancel, open_progress_channel(run_record.id) as channel:
            topic = create_local_topic(database, database.load_run(run_record), [channel])
            return process_topic(topic, cancel) is not None
    except (ProofbotError, OSError) as error:
        error.add_note(
            f"The run is saved. Fix this error, then run `proofbot resume {run_record.id}`."
        )
        raise


def _record_interruption(database: TopicDatabase, run_record: RunRecord) -> None:
    if database.load_run(run_record).end_entry:
        return
    database.send_control(run_record, RunControl(run_record.id, "pause", INTERRUPTED_REASON))
    process_topic(create_local_topic(database, database.load_run(run_record)), CancellationToken())
    print_text(
        f"Interrupted. The run is saved: continue with `proofbot resume {run_record.id}`.", err=True
    )


def _prompt_for_input(run: Run) -> RunControl | None:
    """Prompt for the first open question or approval request of `run`.

    Return None, which leaves the run paused, if there is none or the user presses Ctrl-C or Ctrl-D.
    """
    entries = [entry for entry in run.open_input_request_entries if entry.event.kind != "allowance"]
    if run.status != "paused" or run.pause_request or not entries:
        return None
    request = entries[0].event
    node_id = escape_control_characters(re.split("[@#]", entries[0].path)[0])
    if request.kind == "question":
        heading, text = f"{node_id} asks:", wrap_text(request.text, len(QUOTE_PREFIX))
    else:
        # An action is not wrapped: an inserted line break would look like part of the action.
        heading, text = f"{node_id} needs your approval:", escape_control_characters(request.text)
    print_text(click.style(f"\n{heading}", "yellow", bold=True), err=True)
    print_text(QUOTE_PREFIX + text.replace("\n", f"\n{QUOTE_PREFIX}"), err=True)
    remaining_notice = f"{len(entries) - 1} more after this. " if len(entries) > 1 else ""
    print_text(click.style(f"{remaining_notice}Press Ctrl-C to answer later.", dim=True), err=True)
    with suppress(click.Abort):
        if request.kind == "question":
            answer = click.prompt("Your answer", err=True, value_proc=_validate_answer)
            return RunControl(run.id, "tell", answer)
        is_approved = click.confirm("Approve?", default=None, err=True)
        return RunControl(run.id, "approve" if is_approved else "deny", request.id)
    print_text("\n", err=True)
    return None


def _validate_answer(answer: str) -> str:
    if not answer.strip():
        raise click.UsageError("The answer is empty.")
    return answer
