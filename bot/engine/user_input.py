"""Requests input from a user: an answer, an approval, or the extension of a limit."""

from typing import Literal

import msgspec

from bot.digests import compute_short_digest
from bot.errors import PauseSuspension
from bot.journal.journal import Event, ScopedLog

# "allowance" is the stored name for the extension of a budget or a loop limit.
type InputRequestKind = Literal["question", "approval", "allowance"]

PAUSE_REASON_TEMPLATES = frozendict(
    question="An answer to: {}", approval="Approval of {}", allowance="{}"
)


class InputRequested(Event, frozen=True):
    stored_name = "Asked"

    id: str
    kind: InputRequestKind
    text: str


class InputProvided(Event, frozen=True):
    stored_name = "Answered"

    request_id: str = msgspec.field(name="id")
    text: str = ""
    granted: bool = True
    author: str = msgspec.field(default="", name="by")


def request_input(log: ScopedLog, key: str, kind: InputRequestKind, text: str) -> InputProvided:
    """Return the user's response to a request. Raise PauseSuspension until there is one.

    `key` distinguishes the requests of one node execution. It is hashed into the stored request
    id, so callers must never change its format.
    """
    if response := find_input(log, key):
        return response
    request_id = _compute_request_id(log, key)
    if all(request.id != request_id for request in log.list_events(InputRequested)):
        log.append_events(InputRequested(request_id, kind, text))
    raise PauseSuspension(PAUSE_REASON_TEMPLATES[kind].format(text))


def find_input(log: ScopedLog, key: str) -> InputProvided | None:
    """Return the user's response to the request `key`, without making that request."""
    request_id = _compute_request_id(log, key)
    entries = log.journal.list_entries(InputProvided, run_id=log.run_id)
    return next((entry.event for entry in entries if entry.event.request_id == request_id), None)


def _compute_request_id(log: ScopedLog, key: str) -> str:
    identity = (log.run_id, log.path, log.after_sequence, key)
    return "c" + compute_short_digest(repr(identity), 7)
