"""Bot definition files, and a driver for a local bot in the test's process."""

import json

from bot.bots.commands import BotCommand
from bot.bots.events import MessageQueued
from bot.bots.timers import parse_iso_timestamp
from bot.cancellation import CancellationToken, spawn_thread
from bot.runtime.processor import process_topic
from bot.topics.local import open_local_bot_host
from tests.support.fake_model import call_tool

MILESTONE = {"id": "value", "measure": "cat value.txt", "target": ">= 2"}
GOAL = {"id": "grow", "text": "The value reaches two", "milestones": [MILESTONE]}


def make_bot_file(name="ada", **fields):
    return {f".github/proofbot/bots/{name}.yml": json.dumps({"description": "Helps"} | fields)}


def call_delegate(task="Make it two", recipe="implement"):
    return call_tool("delegate", recipe=recipe, inputs={"task": task} if task else {})


def parse_utc_time(text):
    return parse_iso_timestamp(text, "UTC")


class LocalBotDriver:
    """Drives a local bot. Methods that process its topic return the text that it posted."""

    def __init__(self, local_runner, name="ada"):
        self.host = open_local_bot_host(
            local_runner.topic_database, local_runner.checkout.resolve()
        )
        self.name = name

    @property
    def bot_state(self):
        return self.host.load_bot(self.name)

    def post_bot_command(self, verb, text=""):
        self.host.open_inbox(self.name).post_command(self.bot_state.journal, BotCommand(verb, text))

    def execute_bot_command(self, verb, text=""):
        self.post_bot_command(verb, text)
        return self.process_bot_topic()

    def send_user_message(self, text):
        return self.execute_bot_command("say", text)

    def process_bot_topic(self, now=None, cancel=None):
        initial_sequence = self.bot_state.journal.last_sequence
        clock = now and (lambda: parse_utc_time(now))
        process_topic(self.host.create_topic(self.name, clock), cancel or CancellationToken())
        messages = (
            entry.event
            for entry in self.bot_state.journal.list_entries(
                MessageQueued, after_sequence=initial_sequence
            )
        )
        return "\n".join(f"{message.text} {message.quoted_text}".strip() for message in messages)

    def start_processing(self, cancel=None):
        return spawn_thread(lambda: self.process_bot_topic(cancel=cancel))
