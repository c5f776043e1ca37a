"""Synchronizes a bot and its workers, each of which imports events from the other's journal.

No message can be lost, because a cursor advances in the same append as the imported event's
effects.
"""

from contextlib import suppress

from bot.agents.untrusted_text import wrap_untrusted_text
from bot.bots.auto_pause import BUDGET_PAUSE_REASON, build_pause_events, build_worker_failure_events
from bot.bots.budget import BUDGET_WAIT_REASON
from bot.bots.events import (
    ControlSent,
    CursorAdvanced,
    FileWritten,
    MemoryDeleted,
    MemorySaved,
    MessageQueued,
    MessageReceived,
    WorkerReported,
)
from bot.bots.state import Bot, BotWorker
from bot.engine.control import build_control_events
from bot.engine.report import ApprovalRequest
from bot.engine.report_builder import build_report
from bot.engine.run import Run
from bot.errors import InputError
from bot.journal.journal import Event, Journal, JournalEntry, ScopedLog

MAX_SUMMARY_CHARS = 6000


def get_import_cursor(journal: Journal, run_id: str = "") -> int:
    """Return the last sequence number imported into `journal`, or 0.

    A bot has one cursor per worker `run_id`. A worker or conversation has one for its bot.
    """
    cursor = ScopedLog(journal, run_id).find_last_event(CursorAdvanced)
    return cursor.seq if cursor else 0


def import_bot_events(bot: Bot, run: Run) -> None:
    """Apply the bot's new controls to `run`, and drop those that no longer apply."""
    for entry in bot.journal.list_entries(
        ControlSent, run_id=run.id, after_sequence=get_import_cursor(run.journal)
    ):
        events: list[Event] = []
        with suppress(InputError):
            events = build_control_events(run, entry.event.control)
        run.journal.append_batch(
            [("", CursorAdvanced(entry.sequence)), *((run.id, event) for event in events)]
        )


def import_worker_events(bot: Bot, worker_id: str, journal: Journal) -> None:
    """Import the new memory changes, files and reports in the worker's `journal`."""
    if not journal.last_sequence:
        text = f"Worker {worker_id} is lost: its state was deleted."
        bot.journal.append_events(
            WorkerReported("aborted", None, text, bot.journal.last_sequence, 0), run_id=worker_id
        )
    entries: list[JournalEntry[Event]]
    cursor = get_import_cursor(bot.journal, worker_id)
    entries = journal.list_entries(
        MemorySaved, MemoryDeleted, FileWritten, WorkerReported, after_sequence=cursor
    )
    for entry in entries:
        event = entry.event
        blobs = (
            [journal.store.read_blob(event.blob_digest)]
            if isinstance(event, FileWritten) and event.blob_digest
            else []
        )
        effects = []
        if isinstance(event, WorkerReported):
            effects = _build_report_events(
                bot, bot.get_worker(worker_id), event, f"{worker_id}/{entry.sequence}"
            )
        events = [
            (worker_id, CursorAdvanced(entry.sequence)),
            (worker_id, event),
            *(("", effect) for effect in effects),
        ]
        bot.journal.append_batch(events, blobs=blobs)


def build_worker_report(run: Run, artifact_paths: list[str]) -> WorkerReported:
    """Build the report on `run`: the runtime's verdict, and agents' text marked as untrusted."""
    report = build_report(run)
    pull_request_url = run.inputs.get("pr_url", "")
    lines = [
        f"Worker {run.id} ({report.recipe}): {report.status}.",
        f"The runtime's verdict: {report.verdict or 'none, as no change was verified'}.",
        f"Pull request: {pull_request_url}" if pull_request_url else "",
        f"Branch: {report.branch}" if report.branch and not pull_request_url else "",
        f"Its artifacts, for read_note: {', '.join(artifact_paths)}" if artifact_paths else "",
    ]
    untrusted_sections = {
        "reasons and notes": "\n".join((*report.reasons, *report.notes)),
        "error": report.error,
        "waiting for": report.waiting_for,
        "the worker's summary": report.summary,
    }
    lines += [
        wrap_untrusted_text(label, text[:MAX_SUMMARY_CHARS])
        for label, text in untrusted_sections.items()
        if text
    ]
    text = "\n".join(filter(None, lines))
    imported_seq = get_import_cursor(run.journal)
    waiting_fields = (report.waiting_for or "", report.approval_requests)
    return WorkerReported(
        report.status,
        report.verdict,
        text,
        imported_seq,
        report.usage.cost_usd,
        pull_request_url,
        *waiting_fields,
    )


def build_approval_notice(requester: str, request: ApprovalRequest) -> MessageQueued:
    return MessageQueued(
        f"{requester} requests approval:",
        request.action,
        (f"approve {request.id}", f"deny {request.id}"),
    )


def _build_report_events(
    bot: Bot, worker: BotWorker, report: WorkerReported, message_id: str
) -> list[Event]:
    """Return the events that `report` causes in the bot's journal.

    Approval requests go directly to users. A waiting worker starts a turn only once, when it first
    has a pull request.
    """
    previous_report = worker.report
    if report.approval_requests:
        return [
            build_approval_notice(f"Worker {worker.id}", request)
            for request in report.approval_requests
            if previous_report is None or request not in previous_report.approval_requests
        ]
    if report.waiting_for == BUDGET_WAIT_REASON:
        return build_pause_events(bot, BUDGET_PAUSE_REASON)
    if previous_report and previous_report.text == report.text:
        return []
    is_pull_request_reported = any(
        entry.event.status == "waiting" and entry.event.pull_request_url
        for entry in bot.journal.list_entries(WorkerReported, run_id=worker.id)
    )
    if report.status == "waiting" and (is_pull_request_reported or not report.pull_request_url):
        return []
    message = MessageReceived(message_id, "worker", report.text, worker.id, worker.started.is_quiet)
    return [message, *(build_worker_failure_events(bot) if report.status == "failed" else ())]
