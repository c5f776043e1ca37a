"""Reads comments after the stored cursors, and records each one atomically with its effects."""

import time
from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from typing import NamedTuple

from bot.engine.budget.ledger import Ledger
from bot.engine.events import CancelRequested
from bot.engine.run import list_runs
from bot.github.models import Comment, CommentCursor
from bot.github.read_position import ReadPosition
from bot.github.slash_commands import parse_slash_commands
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Journal
from bot.masking import mask_secrets
from bot.pull_requests.commands.handlers import CommandHandler
from bot.pull_requests.event_batch import EventBatch
from bot.pull_requests.events import CommandProcessed, CommentCursorCreated, CommentProcessed
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.rendering.replies import render_rejection
from bot.pull_requests.state import PullRequestState

# A higher rate indicates a loop with another bot that posts from a user account.
MAX_COMMANDS_PER_HOUR = 40
MAX_COMMANDS_PER_COMMENT = 10
RATE_LIMIT_MESSAGE = (
    f"This thread has received {MAX_COMMANDS_PER_HOUR} commands within an hour, which looks like "
    "a loop. Further commands are temporarily ignored: repeat yours later."
)
ROLLBACK_MESSAGE = (
    "This thread's state is older than Proofbot's own comments, so it was deleted or rolled back. "
    "Earlier commands are not executed again, and unfinished runs are cancelled. Repeat any "
    "command that you still need, including dismissals."
)


class LocatedComment(NamedTuple):
    issue_number: int
    comment: Comment

    @property
    def position(self) -> ReadPosition:
        return ReadPosition.from_comment(self.comment)


def process_new_commands(
    batch: EventBatch, ledger: Ledger, webhook_events: Sequence[WebhookEvent]
) -> None:
    """Execute the unread commands of collaborators, committing `batch` after each comment."""
    issue_context, journal = batch.issue_context, batch.journal
    new_comments = list(_iter_new_comments(issue_context, journal, webhook_events))
    commands = list(filter(_has_command, _filter_user_comments(new_comments, webhook_events)))
    if position := _find_rollback_position(issue_context, journal, new_comments):
        executed_commands = [command for command in commands if command.position <= position]
        commands = commands[len(executed_commands) :]
        _recover_from_rollback(batch, position, executed_commands)
    for issue_number, comment in commands:
        if issue_context.repository.has_write_access(comment.author):
            _execute_commands(batch, ledger, issue_number, comment)
        elif journal.last_sequence:  # A user without write access must not create a journal.
            _mark_comment_processed(batch, issue_number, comment, executed=False)
        batch.commit_events()


def ensure_comment_cursor(batch: EventBatch, issue_number: int, since: float) -> None:
    """Create a cursor at the timestamp `since`, unless `issue_number` already has one."""
    if PullRequestState.from_journal(batch.journal).get_comment_cursor(issue_number) is None:
        batch.add_events(CommentCursorCreated(issue_number, since))


def iter_unread_comments(
    issue_context: IssueContext, journal: Journal, webhook_events: Sequence[WebhookEvent]
) -> Iterator[LocatedComment]:
    """Yield the unprocessed comments of users with their original text, oldest first."""
    new_comments = _iter_new_comments(issue_context, journal, webhook_events)
    yield from _filter_user_comments(new_comments, webhook_events)


def iter_unread_commands(issue_context: IssueContext, journal: Journal) -> Iterator[LocatedComment]:
    return filter(_has_command, iter_unread_comments(issue_context, journal, ()))


def _execute_commands(
    batch: EventBatch, ledger: Ledger, issue_number: int, comment: Comment
) -> None:
    one_hour_ago = time.time() - 3600
    recent_entries = [
        entry
        for entry in batch.journal.list_entries(CommentProcessed)
        if entry.event.executed and entry.timestamp > one_hour_ago
    ]
    if len(recent_entries) >= MAX_COMMANDS_PER_HOUR:
        marker = f"too-many:{recent_entries[-1].sequence}"
        batch.queue_comment(marker, issue_number, render_rejection(RATE_LIMIT_MESSAGE))
        _mark_comment_processed(batch, issue_number, comment, executed=False)
        return
    processed_commands = {entry.event for entry in batch.journal.list_entries(CommandProcessed)}
    # A webhook's comment was parsed before the config's secrets were known.
    commands = parse_slash_commands(mask_secrets(comment.body))[:MAX_COMMANDS_PER_COMMENT]
    for index, command in enumerate(commands):
        if CommandProcessed(comment.key, index) in processed_commands:
            continue
        CommandHandler(batch, ledger, issue_number, comment, index, command).execute_command()
        if index + 1 < len(commands):  # The next command may target a run that this one started.
            batch.add_events(CommandProcessed(comment.key, index))
            batch.commit_events()
    _mark_comment_processed(batch, issue_number, comment, executed=True)


def _mark_comment_processed(
    batch: EventBatch, issue_number: int, comment: Comment, *, executed: bool
) -> None:
    ensure_comment_cursor(batch, issue_number, comment.created_at)
    stored_comment = replace(comment, body="", diff_hunk="")
    batch.add_events(CommentProcessed(issue_number, stored_comment, executed))


def _iter_new_comments(
    issue_context: IssueContext, journal: Journal, webhook_events: Sequence[WebhookEvent]
) -> Iterator[LocatedComment]:
    """Yield the comments after each cursor, then those of `webhook_events`, which may be older."""
    state = PullRequestState.from_journal(journal)
    for issue_number in issue_context.list_issue_numbers(journal):
        webhook_comments = [
            event.comment
            for event in webhook_events
            if event.comment and issue_number in event.issue_numbers
        ]
        cursor = state.get_comment_cursor(issue_number)
        if cursor is None:
            if not webhook_comments:
                continue
            since = min(comment.created_at for comment in webhook_comments)
            cursor = CommentCursor.from_timestamp(since)
        api_comments = issue_context.get_comments_api(issue_number).list_unprocessed_comments(
            issue_context.get_issue(issue_number), cursor
        )
        for comment in (*api_comments, *webhook_comments):
            if comment.key not in cursor.processed_keys:
                yield LocatedComment(issue_number, comment)


def _filter_user_comments(
    comments: Iterable[LocatedComment], webhook_events: Sequence[WebhookEvent]
) -> list[LocatedComment]:
    """Return the distinct, unedited `comments` that users wrote, oldest first.

    The API does not report edits to a review, so a review is accepted only from its webhook.
    """
    webhook_comments = [event.comment for event in webhook_events]
    comments_by_key = {
        comment.key: LocatedComment(issue_number, comment)
        for issue_number, comment in comments
        if comment in webhook_comments or not (comment.is_edited or comment.kind == "review")
        if not comment.is_bot and comment.marker is None
    }
    return sorted(comments_by_key.values(), key=lambda located_comment: located_comment.position)


def _has_command(located_comment: LocatedComment) -> bool:
    return bool(parse_slash_commands(located_comment.comment.body))


def _find_rollback_position(
    issue_context: IssueContext, journal: Journal, new_comments: list[LocatedComment]
) -> ReadPosition | None:
    """Return the latest read position that Proofbot posted and `journal` does not contain.

    Such a position proves that the state was rolled back.
    """
    processed_keys = {entry.event.comment.key for entry in journal.list_entries(CommentProcessed)}
    positions = (
        position
        for _, comment in new_comments
        if (position := ReadPosition.from_body(comment.body))
        and position.comment_key not in processed_keys
        and issue_context.repository.is_own_comment(comment)
    )
    return max(positions, default=None)


def _recover_from_rollback(
    batch: EventBatch, position: ReadPosition, executed_commands: list[LocatedComment]
) -> None:
    """Skip `executed_commands`, which a newer state already handled, and cancel active runs."""
    if not executed_commands:
        return
    for issue_number, comment in executed_commands:
        _mark_comment_processed(batch, issue_number, comment, executed=False)
    for run in list_runs(batch.journal):
        if not run.end_entry:
            batch.add_events(CancelRequested("The run's state was rolled back."), run_id=run.id)
    marker = f"rolled-back:{position.comment_key}"
    batch.queue_comment(marker, executed_commands[-1].issue_number, ROLLBACK_MESSAGE)
    batch.commit_events()
