"""The events of a run. A node's events are stored at its path, and others at the empty path."""

from typing import Literal

import msgspec
from msgspec import Struct

from bot.git.snapshot import Snapshot
from bot.journal.journal import Event
from bot.model.scripted import ModelScript
from bot.recipe.nodes import CompletionSignal
from bot.recipe.plan import Plan

# The `RunSuspended.reason` of a run whose process was stopped. Stored events are compared with it,
# so it must never change. The report shows a different text.
INTERRUPTED_REASON = "A process to take it up: its own was stopped."


class RunOrigin(Struct, frozen=True, omit_defaults=True):
    """The source of a run: a local checkout, a GitHub repository, or both."""

    kind: Literal["local", "issue", "pull-request", "dispatch"]
    base_branch: str
    checkout_path: str = msgspec.field(default="", name="checkout")
    github_repository: str = msgspec.field(default="", name="github")
    issue_number: int | None = msgspec.field(default=None, name="number")
    dry_run: bool = False
    author: str = msgspec.field(default="", name="by")
    # The text from the user who started the run, then that of the pull request or issue.
    request: str = ""
    title: str = ""
    description: str = ""
    is_external_contributor: bool = msgspec.field(default=False, name="outsider")
    is_fork: bool = msgspec.field(default=False, name="fork")
    # The run decides the required check of a merge queue's commit.
    is_merge_group: bool = False

    @property
    def repository(self) -> str:
        """The key under which the repository's mirror, ledger and runs are stored."""
        return self.checkout_path or self.github_repository


class RunStarted(Event, frozen=True):
    stored_name = "Started"

    plan: Plan
    inputs: dict[str, str]
    snapshot: Snapshot
    origin: RunOrigin
    model_script: ModelScript | None = msgspec.field(default=None, name="rehearsal")
    unconfined: bool = False
    notes: tuple[str, ...] = ()


class InputsSet(Event, frozen=True):
    """Built-in inputs that were unknown at the start, such as a new pull request's URL."""

    stored_name = "InputsSet"

    values: dict[str, str]


class NoteAdded(Event, frozen=True):
    """A note for the run's report. It does not affect the verdict."""

    stored_name = "Noted"

    text: str


class NodeOutcome(Struct, frozen=True, omit_defaults=True):
    """The result of a node. If the node failed, `output` is the error message."""

    status: Literal["completed", "failed", "aborted", "skipped"] = "completed"
    output: str = ""
    signal: CompletionSignal | None = None
    is_terminal: bool = msgspec.field(default=False, name="terminal")
    artifacts: dict[str, str] = {}

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "aborted")


class NodeStarted(Event, frozen=True):
    stored_name = "NodeStarted"
    is_derived = True

    node_id: str = msgspec.field(name="node")
    parent_path: str = msgspec.field(default="", name="parent")
    rounds: tuple[int, ...] = ()


class NodeEnded(Event, frozen=True):
    stored_name = "NodeEnded"

    node_id: str = msgspec.field(name="node")
    outcome: NodeOutcome
    snapshot: Snapshot


class WorkspaceUpdated(Event, frozen=True):
    """The workspace received commits that were made outside the run."""

    stored_name = "Moved"

    snapshot: Snapshot


class RunSuspended(Event, frozen=True):
    """Applies until the run's next event. `snapshot` includes a commit of the unfinished work."""

    stored_name = "RunSuspended"

    status: Literal["waiting", "paused"]
    reason: str
    snapshot: Snapshot
    # Whether the run can resume on a timer, without an event.
    has_timer: bool = msgspec.field(default=False, name="polls")


class RunEnded(Event, frozen=True):
    stored_name = "RunEnded"

    outcome: NodeOutcome
    snapshot: Snapshot
    has_verdict: bool = msgspec.field(default=False, name="judged")


class UserMessageSent(Event, frozen=True):
    stored_name = "Steered"

    text: str
    author: str = msgspec.field(default="", name="by")


class PauseRequested(Event, frozen=True):
    stored_name = "PauseAsked"

    reason: str


class CancelRequested(Event, frozen=True):
    stored_name = "CancelAsked"

    reason: str


class RunResumed(Event, frozen=True):
    stored_name = "Resumed"


class RunRetried(Event, frozen=True):
    """Starts a new attempt, which executes the failed nodes again."""

    stored_name = "Retried"


def format_user_message_cause(sequence: int) -> str:
    """Return the stored `MessageAdded.cause` that delivers the `UserMessageSent` at `sequence`."""
    return f"steering/{sequence}"
