"""The database inbox for bot commands from the command line and the dashboard."""

import copy
from collections.abc import Sequence

from bot.bots.commands import BotCommand, build_command_events
from bot.bots.events import ControlSent, MessageQueued
from bot.bots.state import Bot
from bot.errors import InputError
from bot.journal.journal import Event, Journal
from bot.masking import mask_secrets
from bot.runtime.inbox_consumer import InboxConsumer
from bot.storage.database import Database
from bot.storage.inbox import Inbox


class BotCommandInbox(InboxConsumer[BotCommand]):
    def __init__(self, database: Database, topic: str, bot_name: str) -> None:
        super().__init__(Inbox(database, f"orders/{topic}"), BotCommand)
        self._bot_name = bot_name

    def post_command(self, journal: Journal, command: BotCommand) -> None:
        """Enqueue `command` for the lease holder. Raises InputError if it does not apply now."""
        command = copy.replace(command, text=mask_secrets(command.text))
        for _, event in build_command_events(Bot(self._bot_name, journal), command, ""):
            if isinstance(event, ControlSent) and command.verb in ("approve", "deny"):
                # Pin the request id: by the time the command is read, the only open request
                # may be one that the user has not seen.
                command = copy.replace(command, text=event.control.text)
        self.enqueue_message(command)

    def build_events(
        self, journal: Journal, message: BotCommand, message_id: int
    ) -> Sequence[tuple[str, Event]]:
        try:
            return build_command_events(
                Bot(self._bot_name, journal), message, f"order/{message_id}"
            )
        except InputError as error:  # the bot's state changed while the command waited
            return [("", MessageQueued(str(error)))]
