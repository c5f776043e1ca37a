"""Commands that control a run: resume, retry, pause, cancel, tell, approve and deny."""

import time

import click

from bot.cli import foreground
from bot.cli.completion import run_id_argument
from bot.cli.options import detach_option, json_option, no_wait_option, text_argument
from bot.engine.control import ControlAction, RunControl
from bot.errors import InputError
from bot.runtime.run_start import require_utf8
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunRecord

# How long `pause` and `cancel` wait for another process to release the lease.
STOP_TIMEOUT_SEC = 10
LEASE_POLL_INTERVAL_SEC = 0.05

request_id_argument = click.argument("request_id", metavar="[ID]", default="")


def _add_continuation_options(function: click.decorators.FC) -> click.decorators.FC:
    for option in (json_option, detach_option, no_wait_option):
        function = option(function)
    return function


@click.command("resume")
@run_id_argument
@click.option(
    "--as-it-is",
    "skip_control",
    is_flag=True,
    hidden=True,
    help="Do not unpause the run or extend its limits. Used by --detach.",
)
@_add_continuation_options
def resume_run(run_id: str, skip_control: bool, **options: bool) -> None:
    """Continue a killed, suspended or paused run.

    An exhausted iteration limit or budget is extended by its original amount.
    """
    _continue_run(run_id, None if skip_control else "resume", "", **options)


@click.command("retry")
@run_id_argument
@_add_continuation_options
def retry_run(run_id: str, **options: bool) -> None:
    """Retry a failed or aborted run, from the node that failed."""
    _continue_run(run_id, "retry", "", **options)


@click.command("approve")
@run_id_argument
@request_id_argument
@_add_continuation_options
def approve_request(run_id: str, request_id: str, **options: bool) -> None:
    """Approve the approval request with the id ID, and continue the run."""
    _continue_run(run_id, "approve", request_id, **options)


@click.command("deny")
@run_id_argument
@request_id_argument
@_add_continuation_options
def deny_request(run_id: str, request_id: str, **options: bool) -> None:
    """Deny the approval request with the id ID, and continue the run."""
    _continue_run(run_id, "deny", request_id, **options)


@click.command("tell")
@run_id_argument
@text_argument
@_add_continuation_options
def send_run_message(run_id: str, text_parts: tuple[str, ...], **options: bool) -> None:
    """Answer the run's open question and continue, or send a message to its running step."""
    text = require_utf8("The text", " ".join(text_parts))
    database = foreground.open_topic_database()
    run_record = _get_local_run(database, run_id)
    if foreground.load_current_report(database, run_record).question:
        return _continue_run(run_id, "tell", text, **options)
    database.send_control(run_record, RunControl(run_record.id, "tell", text))
    if database.load_run(run_record).end_entry:
        # The run has just ended, so no other process will consume the message.
        foreground.run_in_foreground(database, run_record, interactive=False)
        click.echo("The run ended before any step received the message.", err=True)
    elif database.create_lease(run_record.topic).is_held:
        click.echo("The running step, or the next one, will receive the message.", err=True)
    else:
        click.echo("The run is not active. It will receive the message when it resumes.", err=True)
    if options["as_json"]:
        foreground.output_current_report(database, run_record, as_json=True)


@click.command("pause")
@run_id_argument
@json_option
def pause_run(run_id: str, as_json: bool) -> None:
    """Pause a run. A command or model call in progress is repeated on resume."""
    _stop_run(run_id, "pause", as_json=as_json)


@click.command("cancel")
@run_id_argument
@json_option
def cancel_run(run_id: str, as_json: bool) -> None:
    """Cancel a run. Its commits so far remain on its branch."""
    _stop_run(run_id, "cancel", as_json=as_json)


def _continue_run(
    run_id: str,
    action: ControlAction | None,
    text: str,
    *,
    no_wait: bool,
    detach: bool,
    as_json: bool,
) -> None:
    database = foreground.open_topic_database(no_wait=no_wait)
    run_record = _get_local_run(database, run_id)
    run = database.load_run(run_record)
    # Resuming a run that has ended only exports its results again.
    if action and not (action == "resume" and run.end_entry):
        database.resources.prepare_for_plan(
            run.plan,
            scripted=run.start_event.model_script is not None,
            unconfined=run.start_event.unconfined,
        )
        database.send_control(run_record, RunControl(run_record.id, action, text))
    if detach:
        foreground.run_in_background(database, run_record, no_wait=no_wait)
    elif foreground.run_in_foreground(database, run_record):
        foreground.print_report_and_exit(database, run_record, as_json=as_json)
    else:
        click.echo(
            f"Another process is advancing run {run_record.id}, and has been notified.", err=True
        )
    foreground.output_current_report(database, run_record, as_json=as_json)
    raise SystemExit(0 if detach else 3)


def _stop_run(run_id: str, action: ControlAction, *, as_json: bool) -> None:
    database = foreground.open_topic_database()
    run_record = _get_local_run(database, run_id)
    database.send_control(run_record, RunControl(run_record.id, action))
    deadline = time.monotonic() + STOP_TIMEOUT_SEC
    while database.create_lease(run_record.topic).is_held and time.monotonic() < deadline:
        time.sleep(LEASE_POLL_INTERVAL_SEC)
    foreground.run_in_foreground(database, run_record, interactive=False)
    foreground.output_current_report(database, run_record, as_json=as_json)


def _get_local_run(database: TopicDatabase, run_id: str) -> RunRecord:
    run_record = database.run_index.get_run_by_prefix(run_id)
    if not run_record.is_local:
        raise InputError(
            f"Run {run_record.id} was not started by `proofbot run`. "
            "Control it from the thread that started it."
        )
    return run_record
