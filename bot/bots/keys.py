"""Builds and parses the keys of a bot's journals. Every key contains the bot's name."""

import re

from bot.bots.definition import BOT_NAME_PATTERN


def build_bot_key(bot_name: str) -> str:
    return f"bot-{bot_name}"


def build_conversation_key(bot_name: str, number: int) -> str:
    return f"chat{number}-{bot_name}"


def build_worker_key(bot_name: str, number: int) -> str:
    return f"w{number}-{bot_name}"


def get_run_topic_key(run_id: str) -> str:
    """Return the topic key of `run_id`, which has the form `KEY-DIGEST`."""
    return run_id.rpartition("-")[0]


def parse_bot_key(key: str) -> str | None:
    """Return the bot name in `key`, or None if it is not a bot's key."""
    return _match_bot_name(rf"bot-({BOT_NAME_PATTERN})", key)


def parse_worker_key(key: str) -> str | None:
    """Return the bot name in `key`, or None if it is not a worker's key."""
    return _match_bot_name(rf"w[0-9]+-({BOT_NAME_PATTERN})", key)


def parse_conversation_key(key: str) -> str | None:
    """Return the bot name in `key`, or None if it is not a conversation's key."""
    return _match_bot_name(rf"chat[0-9]+-({BOT_NAME_PATTERN})", key)


def find_owning_bot(run_id: str) -> str | None:
    """Return the name of the bot whose budget `run_id` is charged to, or None."""
    return parse_conversation_key(run_id) or parse_worker_key(get_run_topic_key(run_id))


def _match_bot_name(pattern: str, key: str) -> str | None:
    match = re.fullmatch(pattern, key)
    return match[1] if match else None
