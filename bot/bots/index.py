"""Lists the bots that are stored in a database."""

from typing import NamedTuple

from bot.bots.keys import build_bot_key, parse_bot_key
from bot.journal.topic_name import TopicKind, TopicName
from bot.storage.database import Database


class BotRecord(NamedTuple):
    repository: str
    name: str
    topic: str

    @property
    def is_local(self) -> bool:
        return TopicName.from_string(self.topic).kind is TopicKind.LOCAL_BOT


def list_bots(database: Database) -> list[BotRecord]:
    return sorted(
        BotRecord(topic.repository, name, str(topic))
        for topic in database.list_topics(key_prefix=build_bot_key(""))
        if (name := parse_bot_key(topic.key))
    )
