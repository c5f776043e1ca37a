"""Translates a user's command for a run into journal events."""

from typing import Literal

import msgspec
from msgspec import Struct

from bot.engine.events import (
    CancelRequested,
    PauseRequested,
    RunResumed,
    RunRetried,
    UserMessageSent,
)
from bot.engine.run import Run
from bot.engine.user_input import InputProvided, InputRequested, InputRequestKind
from bot.errors import InputError
from bot.journal.journal import Event

ControlAction = Literal["pause", "resume", "retry", "cancel", "tell", "approve", "deny"]


class RunControl(Struct, frozen=True):
    """A user's command for a run.

    `text` is the message for `tell`, the approval request's id for `approve` and `deny`, and the
    reason for `pause` and `cancel`.
    """

    run_id: str = msgspec.field(name="run")
    action: ControlAction = msgspec.field(name="verb")
    text: str = ""
    author: str = msgspec.field(default="", name="by")


def build_control_events(run: Run, control: RunControl) -> list[Event]:
    """Return the events that apply `control`. Raise InputError if `run`'s state forbids it."""
    author = control.author
    attribution = f" by {author}" if author else ""
    if control.action == "retry":
        if run.status not in ("failed", "aborted"):
            raise InputError(
                f"Run {run.id} is {run.status}: only a failed or aborted run can be retried."
            )
        return [RunRetried()]
    if run.end_entry:
        hint = "" if run.status == "completed" else " Use `retry` to continue it."
        raise InputError(f"Run {run.id} has ended with status {run.status}.{hint}")
    match control.action:
        case "pause":
            return [PauseRequested(control.text or f"A `resume`. It was paused{attribution}.")]
        case "cancel":
            return [CancelRequested(control.text or f"Cancelled{attribution}.")]
        case "resume":
            requests = _list_open_requests(run, "allowance")
            grants = [InputProvided(request.id, author=author) for request in requests]
            return [*grants, RunResumed()]
        case "tell":
            return _build_message_events(run, control)
        case "approve" | "deny":
            request = _select_approval_request(run, control.text)
            is_granted = control.action == "approve"
            return [InputProvided(request.id, granted=is_granted, author=author), RunResumed()]


def _build_message_events(run: Run, control: RunControl) -> list[Event]:
    if not control.text.strip():
        raise InputError("`tell` requires a message, but the text is empty.")
    if questions := _list_open_requests(run, "question"):
        return [InputProvided(questions[0].id, control.text, author=control.author), RunResumed()]
    return [UserMessageSent(control.text, control.author)]


def _select_approval_request(run: Run, request_id: str) -> InputRequested:
    """Return the open approval request with `request_id`, which may be empty if there is one."""
    requests = _list_open_requests(run, "approval")
    matches = [request for request in requests if request_id in ("", request.id)]
    if len(matches) == 1:
        return matches[0]
    if not requests:
        raise InputError(f"Run {run.id} has no open approval request.")
    choices = "\n".join(f"- {request.id}: {request.text}" for request in requests)
    raise InputError(f"Specify one of the open approval requests of run {run.id}:\n{choices}")


def _list_open_requests(run: Run, kind: InputRequestKind) -> list[InputRequested]:
    return [request for request in run.open_input_requests if request.kind == kind]
