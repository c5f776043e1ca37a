"""The channel that reads collaborators' comments on a bot's issue and posts the bot's output."""

import copy
import time
from contextlib import suppress

import msgspec

from bot.bots.channel import BotChannel
from bot.bots.commands import BOT_VERBS, BotCommand, ScopedEvents, build_command_events
from bot.bots.events import MessageQueued
from bot.bots.github import rendering
from bot.bots.github.labels import BOT_LABEL_PREFIX, parse_bot_labels
from bot.bots.memory import BotMemory
from bot.bots.state import Bot
from bot.bots.status_report import build_status_report
from bot.errors import InputError, WaitSuspension
from bot.github.comments import CommentsApi
from bot.github.errors import GitHubError
from bot.github.models import Comment
from bot.github.slash_commands import SlashCommand, get_text_before_commands, parse_slash_commands
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Event, Journal, JournalEntry, compute_blob_digest
from bot.pull_requests.channel import WebhookInbox
from bot.pull_requests.commands.reader import MAX_COMMANDS_PER_COMMENT, iter_unread_comments
from bot.pull_requests.events import CommentCursorCreated, CommentProcessed, CommentPublished
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.rendering.replies import render_rejection
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState
from bot.runtime.channels import (
    EventSource,
    Poller,
    Publisher,
)

STATUS_COMMENT_MARKER = "profile"


class IssueLinked(Event, frozen=True):
    """The bot's issue changed. `issue_number` is 0 if it was deleted or lost its label."""

    stored_name = "Threaded"

    issue_number: int = msgspec.field(name="number")


class MessagePosted(Event, frozen=True):
    """The queued messages up to the sequence number `seq` were posted."""

    stored_name = "Posted"

    seq: int


def get_linked_issue_number(journal: Journal) -> int:
    entry = journal.find_last_entry(IssueLinked)
    return entry.event.issue_number if entry else 0


class IssueChannel(EventSource, Publisher, Poller):
    """Links a bot to the labelled issue on which a collaborator commented last."""

    interval_sec = 5
    # Matches CommandChannel. It is always empty, because users start no runs here.
    start_errors: tuple[InputError, ...] = ()

    def __init__(
        self,
        repository_context: RepositoryContext,
        bot_channel: BotChannel,
        webhook_inbox: WebhookInbox,
    ) -> None:
        self._repository_context = repository_context
        self._repository = repository_context.repository
        self._bot_channel = bot_channel
        self._webhook_inbox = webhook_inbox
        self._pending_reactions: list[tuple[int, Comment]] = []
        self._last_polled_at = 0.0
        self._possibly_posted_seq = 0.0

    def ingest_events(self, journal: Journal) -> None:
        self._possibly_posted_seq = journal.last_sequence
        self._bot_channel.host.register_secrets()
        self._poll_issue(journal)

    def sync_state(self, journal: Journal, *, force_read: bool = False) -> None:
        with suppress(GitHubError, WaitSuspension):
            if force_read or time.monotonic() - self._last_polled_at >= self.interval_sec / 2:
                self._poll_issue(journal)
            self.publish_state(journal)

    def has_pending_events(self, journal: Journal) -> bool:
        return bool(self._webhook_inbox.list_messages())

    def needs_publishing(self, journal: Journal) -> bool:
        return bool(_list_unposted_messages(journal) or self._render_status_if_changed(journal))

    def publish_state(self, journal: Journal) -> None:
        self._post_pending_messages(journal)
        if body := self._render_status_if_changed(journal):
            issue_number = get_linked_issue_number(journal)
            comment_id = (
                last_published.comment_id
                if (
                    last_published := PullRequestState.from_journal(journal).find_summary_comment(
                        issue_number
                    )
                )
                else None
            )
            comments_api = CommentsApi(self._repository, issue_number)
            comment = comments_api.upsert_comment(
                STATUS_COMMENT_MARKER, body, comment_id, may_exist=comment_id is None
            )
            journal.append_events(
                CommentPublished(issue_number, comment.id, _compute_body_digest(body))
            )

    def _poll_issue(self, journal: Journal) -> None:
        self._last_polled_at = time.monotonic()
        messages = self._webhook_inbox.list_messages()
        webhook_events = [msgspec.json.decode(body, type=WebhookEvent) for _, body in messages]
        self._read_comments(journal, webhook_events)
        for webhook_event in webhook_events:
            if self._should_link_issue(journal, webhook_event):
                self._link_issue(journal, webhook_event.issue_numbers[0], webhook_event.comment)
                self._read_comments(journal, webhook_events)
        for message_id, _ in messages:
            self._webhook_inbox.delete_messages(message_id)

    def _should_link_issue(self, journal: Journal, webhook_event: WebhookEvent) -> bool:
        """Return whether a collaborator commented on or labelled an issue that is not linked."""
        bot_names = (
            parse_bot_labels((webhook_event.label,)) if webhook_event.action == "labeled" else []
        )
        return bool(
            (webhook_event.comment or self._bot_channel.bot_name in bot_names)
            and webhook_event.issue_numbers
            and webhook_event.issue_numbers[0] != get_linked_issue_number(journal)
            and self._repository.has_write_access(webhook_event.sender)
        )

    def _read_comments(self, journal: Journal, webhook_events: list[WebhookEvent]) -> None:
        issue_number = get_linked_issue_number(journal)
        issue_context = IssueContext(self._repository_context, "", issue_number or None)
        try:
            if issue_number and self._bot_channel.bot_name not in parse_bot_labels(
                issue_context.get_issue(issue_number).labels
            ):
                journal.append_events(IssueLinked(0))
                return
            unread_comments = list(iter_unread_comments(issue_context, journal, webhook_events))
        except GitHubError as error:
            if not error.is_not_found:
                raise
            journal.append_events(IssueLinked(0))
            return
        # An external contributor's comment is not marked as processed, which saves a write.
        for _, comment in unread_comments:
            if self._repository.has_write_access(comment.author):
                self._execute_comment(
                    Bot(self._bot_channel.bot_name, journal), issue_number, comment
                )

    def _link_issue(
        self, journal: Journal, issue_number: int, first_comment: Comment | None
    ) -> None:
        self._bot_channel.reload_definition(journal)
        journal.append_events(
            IssueLinked(issue_number),
            CommentCursorCreated(
                issue_number, first_comment.created_at if first_comment else int(time.time())
            ),
        )

    def _execute_comment(self, bot: Bot, issue_number: int, comment: Comment) -> None:
        """Execute the commands in `comment`, and queue its text as a message.

        The commands come first, so that text beside `fresh` starts the new conversation.
        """
        commands = parse_slash_commands(comment.body)[:MAX_COMMANDS_PER_COMMENT]
        message_text = get_text_before_commands(comment.body)
        events: ScopedEvents = []
        for command in [*commands, *([SlashCommand("say", message_text)] if message_text else ())]:
            try:
                events += _build_slash_command_events(bot, command, comment, len(events))
            except InputError as error:
                events.append(("", MessageQueued(markdown=render_rejection(str(error)))))
        processed_event = CommentProcessed(issue_number, copy.replace(comment, body=""))
        bot.journal.append_batch([*events, ("", processed_event)])
        self._pending_reactions.append((issue_number, comment))

    def _post_pending_messages(self, journal: Journal) -> None:
        while self._pending_reactions:
            issue_number, comment = self._pending_reactions.pop(0)
            CommentsApi(self._repository, issue_number).add_reaction(comment)
        for entry in _list_unposted_messages(journal):
            comments_api = CommentsApi(self._repository, self._find_or_open_issue(journal))
            journal.store.flush_writes()
            may_exist = entry.sequence <= self._possibly_posted_seq
            self._possibly_posted_seq = max(self._possibly_posted_seq, entry.sequence)
            marker = f"said:{self._bot_channel.bot_name}:{entry.sequence}:{int(entry.timestamp)}"
            comments_api.post_comment(
                marker, rendering.render_message(entry.event), may_exist=may_exist
            )
            journal.append_events(MessagePosted(entry.sequence))

    def _find_or_open_issue(self, journal: Journal) -> int:
        """Return the linked issue's number, after finding or opening an issue if there is none."""
        if not get_linked_issue_number(journal):
            bot_name = self._bot_channel.bot_name
            label = BOT_LABEL_PREFIX + bot_name
            candidates = (
                issue
                for issue in self._repository.list_issues_with_label(label)
                if not issue.is_pull_request and parse_bot_labels(issue.labels)[0] == bot_name
            )
            issue = next(candidates, None) or self._repository.create_issue(
                bot_name, rendering.ISSUE_BODY, label
            )
            self._link_issue(journal, issue.number, None)
        return get_linked_issue_number(journal)

    def _render_status_if_changed(self, journal: Journal) -> str:
        if not (issue_number := get_linked_issue_number(journal)):
            return ""
        body = rendering.render_status_report(
            build_status_report(Bot(self._bot_channel.bot_name, journal))
        )
        last_published = PullRequestState.from_journal(journal).find_summary_comment(issue_number)
        return (
            "" if last_published and last_published.digest == _compute_body_digest(body) else body
        )


def _build_slash_command_events(
    bot: Bot, command: SlashCommand, comment: Comment, index: int
) -> ScopedEvents:
    if verb := next((name for name in BOT_VERBS if name == command.name), None):
        bot_command = BotCommand(verb, command.argument_text, comment.author)
        return build_command_events(bot, bot_command, f"{comment.key}/{index}")
    if command.name == "memory":
        markdown = rendering.render_memory(
            BotMemory.from_journal(bot.journal), command.argument_text
        )
    elif command.name in ("status", "usage"):
        markdown = rendering.render_status_report(build_status_report(bot))
    else:
        markdown = rendering.render_help(command.name)
    return [("", MessageQueued(markdown=markdown))]


def _list_unposted_messages(journal: Journal) -> list[JournalEntry[MessageQueued]]:
    last_posted = journal.find_last_entry(MessagePosted)
    return journal.list_entries(
        MessageQueued, after_sequence=last_posted.event.seq if last_posted else 0
    )


def _compute_body_digest(body: str) -> str:
    return compute_blob_digest(body.encode())[:16]
