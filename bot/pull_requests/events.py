"""Journal events about GitHub. They belong to the topic, not to one of its runs."""

import msgspec

from bot.github.check_runs import Conclusion, PublishedCheckRun
from bot.github.models import Comment
from bot.journal.journal import Event
from bot.pull_requests.rendering.summary import CheckOverride


class CommentCursorCreated(Event, frozen=True):
    """Comments on `issue_number` are read from the timestamp `since` onward."""

    stored_name = "Listening"

    issue_number: int = msgspec.field(name="number")
    since: float


class CommentProcessed(Event, frozen=True):
    """`comment`, stored without its body, was executed or permanently skipped."""

    stored_name = "Consumed"

    issue_number: int = msgspec.field(name="number")
    comment: Comment
    executed: bool = msgspec.field(default=True, name="obeyed")


class CommandProcessed(Event, frozen=True):
    """One command of a comment with several commands was executed."""

    stored_name = "PartObeyed"

    comment_key: str = msgspec.field(name="comment")
    command_index: int = msgspec.field(name="index")


class TriggerRecorded(Event, frozen=True):
    """The trigger of a run: `command`, `dispatch`, `button`, `label`, `push`, `ci` or `queue`."""

    stored_name = "Caused"

    run_id: str = msgspec.field(name="run")
    trigger: str = msgspec.field(name="cause")


class CheckOverridden(Event, frozen=True):
    stored_name = "Overridden"

    override: CheckOverride


class PullRequestPending(Event, frozen=True):
    """Recorded before a pull request is created, so that its webhooks are routed to this topic."""

    stored_name = "Proposing"

    branch: str


class PullRequestOpened(Event, frozen=True):
    stored_name = "PullOpened"

    issue_number: int = msgspec.field(name="number")
    draft: bool = False


class HeadSynced(Event, frozen=True):
    """`commit` was the pull request's head, and the run continues from it."""

    stored_name = "Synced"

    run_id: str = msgspec.field(name="run")
    commit: str
    pushed: bool = False


class WorkDiscarded(Event, frozen=True):
    """The run's unpushed commits and unposted replies were discarded after a conflicting push."""

    stored_name = "SetAside"

    run_id: str = msgspec.field(name="run")


class PushApproved(Event, frozen=True):
    """A collaborator approved pushing `commit` to a branch."""

    stored_name = "Cleared"

    commit: str


class BackupBranchPushed(Event, frozen=True):
    """`commit` was pushed to `branch`, or `branch` is empty and `skip_reason` explains why."""

    stored_name = "Kept"

    run_id: str = msgspec.field(name="run")
    commit: str
    branch: str = ""
    # The new head of `branch`. If GitHub signed it, it differs from `commit` but has the same tree.
    pushed_commit: str = msgspec.field(default="", name="head")
    skip_reason: str = msgspec.field(default="", name="why_not")
    needs_push_approval: bool = msgspec.field(default=False, name="awaits_clearance")


class CommentQueued(Event, frozen=True):
    """A comment to post exactly once, in the thread of `reply_to` if that is set."""

    stored_name = "Queued"

    marker: str
    issue_number: int = msgspec.field(name="number")
    body: str
    reply_to: Comment | None = msgspec.field(default=None, name="to")
    resolve_thread: bool = msgspec.field(default=False, name="resolve")


class StartRejected(Event, frozen=True):
    """A review of `commit` could not start. Its check run reports `reason`."""

    stored_name = "Refusal"

    commit: str
    reason: str


class WriteCompleted(Event, frozen=True):
    """The one-time write identified by `marker` succeeded."""

    stored_name = "Sent"

    marker: str


class CommentPublished(Event, frozen=True):
    stored_name = "CommentPut"

    issue_number: int = msgspec.field(name="number")
    comment_id: int = msgspec.field(name="id")
    digest: str


class CheckRunPublished(Event, frozen=True):
    """A check run was written. `source_id` is a run id, "override" or "refusal"."""

    stored_name = "CheckPut"

    source_id: str = msgspec.field(name="owner")
    check_run: PublishedCheckRun = msgspec.field(name="published")
    conclusion: Conclusion | None
    title: str
    digest: str


class WriteRejected(Event, frozen=True):
    """GitHub permanently rejected a write. Later sessions retry it without reporting the error."""

    stored_name = "WriteRefused"

    write_name: str = msgspec.field(name="name")


class PublishCompleted(Event, frozen=True):
    """GitHub matched the journal at this point."""

    stored_name = "CaughtUp"


class LabelUpdated(Event, frozen=True):
    stored_name = "Labelled"

    issue_number: int = msgspec.field(name="number")
    present: bool
