"""Translates users' commands for a bot into journal events."""

import re
import time
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from bot.bots.auto_pause import BUDGET_PAUSE_REASON
from bot.bots.events import (
    BotPaused,
    BotResumed,
    ControlSent,
    ConversationReplaced,
    MessageReceived,
)
from bot.bots.memory import BotMemory
from bot.bots.state import Bot, BotWorker
from bot.engine.control import ControlAction, RunControl
from bot.engine.report import TERMINAL_STATUSES
from bot.errors import InputError
from bot.journal.dates import format_utc_date
from bot.journal.journal import Event
from bot.masking import mask_secrets

MAX_MESSAGE_CHARS = 100_000
WORKER_ID_PATTERN = re.compile(r"w[0-9]+(-.+)?")

BotVerb = Literal[
    "say", "fresh", "pause", "resume", "approve", "deny", "tell", "cancel", "retry",
    "remember", "correct", "forget",
]  # fmt: skip
BOT_VERBS: tuple[BotVerb, ...] = get_args(BotVerb)

# Pairs of a run id and an event. The run id is empty for the bot's own events.
type ScopedEvents = list[tuple[str, Event]]


class BotCommand(Struct, frozen=True):
    """A user's command.

    If `verb` applies to a worker, an approval request or a memory entry, `text` starts with its id.
    """

    verb: BotVerb
    text: str = ""
    author: str = msgspec.field(default="", name="by")


def build_command_events(bot: Bot, command: BotCommand, message_id: str) -> ScopedEvents:
    """Return the events that execute `command`.

    `message_id` becomes the id of the message that `say` adds. Raises InputError if `command` does
    not apply in the bot's current state.
    """
    first_word, *remainder = command.text.split(maxsplit=1) or [""]
    target_id = first_word.strip("`")
    argument_text = "".join(remainder)
    author = command.author or "a user"
    match command.verb:
        case "say":
            return [("", _build_user_message(command, message_id))]
        case "fresh":
            return [("", _build_reset_event(bot))]
        case "pause" | "resume" if not target_id:
            return (
                _build_resume_events(bot, author)
                if command.verb == "resume"
                else [("", BotPaused(f"Paused by {author}."))]
            )
        case "approve" | "deny":
            run_id, request_id = _resolve_approval_request(bot, target_id)
            return [
                (run_id, ControlSent(RunControl(run_id, command.verb, request_id, command.author)))
            ]
        case "remember":
            return [
                ("", BotMemory.from_journal(bot.journal).build_save_event(command.text, author))
            ]
        case "correct":
            return [
                (
                    "",
                    BotMemory.from_journal(bot.journal).build_update_event(
                        target_id, argument_text, author
                    ),
                )
            ]
        case "forget":
            return [("", BotMemory.from_journal(bot.journal).build_delete_event(target_id))]
        case "tell" | "cancel" | "retry" if not target_id or (
            command.verb == "tell" and not WORKER_ID_PATTERN.fullmatch(target_id)
        ):
            worker_id = _infer_worker_id(bot, command.verb)
            return [
                build_worker_control(bot, worker_id, command.verb, command.text, command.author)
            ]
        case _:
            return [
                build_worker_control(bot, target_id, command.verb, argument_text, command.author)
            ]


def build_worker_control(
    bot: Bot, worker_id: str, verb: ControlAction, text: str, author: str
) -> tuple[str, ControlSent]:
    """Return the worker's full id and the event that sends it `verb`.

    Raises InputError if `worker_id` is unknown, or `verb` does not apply in its status.
    """
    worker = bot.get_worker(worker_id)
    if not _is_applicable(verb, worker):
        raise InputError(f"Worker {worker.id} is {worker.status}, so `{verb}` does not apply.")
    if verb == "tell" and not text.strip():
        raise InputError("`tell` requires a message, but the text is empty.")
    return worker.id, ControlSent(RunControl(worker.id, verb, mask_secrets(text), author))


def _is_applicable(verb: ControlAction, worker: BotWorker) -> bool:
    return (
        worker.status in ("failed", "aborted")
        if verb == "retry"
        else worker.status not in TERMINAL_STATUSES
    )


def _infer_worker_id(bot: Bot, verb: ControlAction) -> str:
    """Return the id of the only worker that `verb` applies to, or raise InputError."""
    candidates = [worker for worker in bot.workers if _is_applicable(verb, worker)]
    if len(candidates) == 1:
        return candidates[0].id
    if not candidates:
        raise InputError(f"{bot.name} has no worker that `{verb}` applies to.")
    listing = "\n".join(f"- {worker.id}: {worker.status}" for worker in candidates)
    raise InputError(f"Specify one of the workers of {bot.name}:\n{listing}")


def _build_user_message(command: BotCommand, message_id: str) -> MessageReceived:
    if not 0 < len(command.text.strip()) <= MAX_MESSAGE_CHARS:
        raise InputError(f"A message must have 1 to {MAX_MESSAGE_CHARS:,} characters.")
    return MessageReceived(message_id, "person", mask_secrets(command.text.strip()), command.author)


def _build_reset_event(bot: Bot) -> ConversationReplaced:
    if bot.pending_messages:
        raise InputError(
            f"{bot.name} has queued messages, which `fresh` would discard. "
            "Try again after it has processed them."
        )
    return ConversationReplaced(is_reset=True)


def _build_resume_events(bot: Bot, author: str) -> ScopedEvents:
    """Return the events that resume `bot` and retry its runs that wait for budget or the model."""
    suspension = bot.turn_suspension
    pause = bot.active_pause
    is_budget_exhausted = pause is not None and pause.reason == BUDGET_PAUSE_REASON
    run_ids = [worker.id for worker in bot.active_workers if worker.status == "waiting"]
    run_ids += [bot.conversation_key] if suspension and not suspension.approval_request else []
    if not (pause or run_ids):
        if any(worker.status == "paused" for worker in bot.workers):
            return [
                build_worker_control(bot, _infer_worker_id(bot, "resume"), "resume", "", author)
            ]
        raise InputError(f"{bot.name} is not paused.")
    resumed = BotResumed(format_utc_date(time.time()) if is_budget_exhausted else "")
    return [
        ("", resumed),
        *((run_id, ControlSent(RunControl(run_id, "resume", author=author))) for run_id in run_ids),
    ]


def _resolve_approval_request(bot: Bot, request_id: str) -> tuple[str, str]:
    """Return the run id and request id that `request_id` selects, or raise InputError.

    An empty `request_id` selects the only open request.
    """
    candidates = [
        (run_id, request.id)
        for run_id, request in bot.approval_requests
        if request_id in ("", request.id)
    ]
    if len(candidates) == 1:
        return candidates[0]
    if not bot.approval_requests:
        raise InputError(f"{bot.name} has no open approval request.")
    listing = "\n".join(f"- {request.id}: {request.action}" for _, request in bot.approval_requests)
    raise InputError(f"Specify one of the open approval requests of {bot.name}:\n{listing}")
