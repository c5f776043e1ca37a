"""The name under which a database stores a topic's journal."""

from dataclasses import dataclass
from enum import StrEnum


class TopicKind(StrEnum):
    """The values are stored, as the first component of a topic's name."""

    LOCAL_RUN = "local"
    LOCAL_BOT = "checkout"
    GITHUB = "github"
    LEDGER = "ledger"


@dataclass(frozen=True)
class TopicName:
    """`KIND/REPOSITORY/KEY`, or `local/RUN_ID`. `repository` is the App's key for it, or a path."""

    kind: TopicKind
    key: str
    repository: str = ""

    @classmethod
    def from_string(cls, name: str) -> TopicName:
        kind, _, remainder = name.partition("/")
        repository, _, key = remainder.rpartition("/")
        return cls(TopicKind(kind), key, repository)

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.repository, self.key)))
