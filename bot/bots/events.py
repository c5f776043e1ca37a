"""The events of a bot's journal. An event about a worker is stored under that worker's run id."""

from typing import Literal

import msgspec

from bot.bots.definition import BotDefinition
from bot.bots.timers import TimerKind
from bot.engine.control import RunControl
from bot.engine.report import ApprovalRequest, RunStatus
from bot.journal.journal import Event


class DefinitionLoaded(Event, frozen=True):
    """The bot's definition file changed.

    If `error` is set, `definition` is the last valid one. If neither is set, the file was deleted.
    """

    stored_name = "Defined"

    definition: BotDefinition | None
    error: str = msgspec.field(default="", name="fault")


class MessageReceived(Event, frozen=True):
    """A message joined the bot's queue.

    `id` stays the same if a lost write is repeated. If `is_quiet`, the reply is not posted.
    """

    stored_name = "Received"

    id: str
    kind: TimerKind | Literal["person", "worker"]
    text: str
    author: str = msgspec.field(default="", name="by")
    is_quiet: bool = msgspec.field(default=False, name="quiet")


class MessageQueued(Event, frozen=True):
    """A message for the bot's users is ready to post.

    `quoted_text` is shown verbatim, and `suggested_commands` as commands to type. `markdown` is the
    runtime's reply to a slash command, and is already escaped.
    """

    stored_name = "Said"

    text: str = ""
    quoted_text: str = msgspec.field(default="", name="quoted")
    suggested_commands: tuple[str, ...] = msgspec.field(default=(), name="commands")
    markdown: str = ""


class TurnStarted(Event, frozen=True):
    """A turn started for the messages after `after_seq`, up to and including `through_seq`."""

    stored_name = "TurnBegan"

    after_seq: int = msgspec.field(name="after")
    through_seq: int = msgspec.field(name="through")


class TurnSuspended(Event, frozen=True):
    """The turn waits for the Unix time `until`, or for a decision on `approval_request`."""

    stored_name = "TurnHeld"

    reason: str
    until: float | None = None
    approval_request: ApprovalRequest | None = msgspec.field(default=None, name="card")


class TurnEnded(Event, frozen=True):
    stored_name = "TurnEnded"

    error: str = ""
    cost_usd: float = msgspec.field(default=0, name="usd")


class ConversationReplaced(Event, frozen=True):
    """A new conversation starts from `summary`. A reset has no summary, and ends the turn."""

    stored_name = "ChatChanged"

    summary: str = ""
    is_reset: bool = msgspec.field(default=False, name="fresh")
    cost_usd: float = msgspec.field(default=0, name="usd")


class BotPaused(Event, frozen=True):
    """The bot's timers are disabled until `BotResumed`."""

    stored_name = "Halted"

    reason: str
    is_automatic: bool = msgspec.field(default=False, name="by_itself")


class BotResumed(Event, frozen=True):
    """The bot was resumed. If `budget_grant_day` is set, that day's budget is granted again."""

    stored_name = "Restarted"

    budget_grant_day: str = msgspec.field(default="", name="day")


class TimerRecorded(Event, frozen=True):
    """A timer was registered, fired or skipped. The entry's path is the timer's key."""

    stored_name = "Marked"

    recorded_at: float = msgspec.field(name="at")


class MilestoneMeasured(Event, frozen=True):
    """A milestone was measured.

    The entry's path is the milestone's key. If `value` is None, `error` has the reason.
    """

    stored_name = "Measured"

    measured_at: float = msgspec.field(name="at")
    commit: str
    command: str = msgspec.field(name="measure")
    value: float | None
    error: str = ""


class MemorySaved(Event, frozen=True):
    """A memory entry was saved. It replaces any earlier entry with the same `id`."""

    stored_name = "Remembered"

    id: str
    text: str
    author: str = msgspec.field(name="by")


class MemoryDeleted(Event, frozen=True):
    stored_name = "Forgotten"

    id: str


class FileWritten(Event, frozen=True):
    """A note or a worker's artifact was written. An empty `blob_digest` deletes the file."""

    stored_name = "Filed"

    path: str
    blob_digest: str = msgspec.field(name="blob")
    size_bytes: int = msgspec.field(name="size")
    author: str = msgspec.field(name="by")
    is_artifact: bool = False


class WorkerStarted(Event, frozen=True):
    stored_name = "Delegated"

    recipe: str
    task: str
    is_quiet: bool = msgspec.field(default=False, name="quiet")


class ControlSent(Event, frozen=True):
    """A control was sent to a worker or conversation, whose lease holder imports it."""

    stored_name = "Directed"

    control: RunControl


class CursorAdvanced(Event, frozen=True):
    """The other journal's events were imported, up to its sequence number `seq`."""

    stored_name = "Followed"

    seq: int


class WorkerReported(Event, frozen=True):
    """The runtime's report on a worker that stopped.

    `imported_seq` is the sequence number of the last control that the worker imported.
    """

    stored_name = "Reported"

    status: RunStatus
    verdict: str | None
    text: str
    imported_seq: int = msgspec.field(name="followed")
    cost_usd: float = msgspec.field(name="usd")
    pull_request_url: str = msgspec.field(default="", name="pull")
    waiting_for: str = ""
    approval_requests: tuple[ApprovalRequest, ...] = msgspec.field(default=(), name="cards")


class DefinitionProposed(Event, frozen=True):
    """The bot proposed a new definition. `location` is a pull request URL or names a branch."""

    stored_name = "Proposed"

    branch: str
    location: str = msgspec.field(name="place")
