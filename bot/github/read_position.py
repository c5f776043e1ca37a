"""A hidden last line in Proofbot's comments that identifies the last executed command.

It is stored outside the state ref, so it reveals a rollback of that ref to an older commit.
"""

import re
from typing import NamedTuple

from bot.github.models import Comment

_READ_POSITION_PATTERN = re.compile(
    r"\n<!-- proofbot-read:(\d{1,12}):(\w{1,10}):(\d{1,20}) -->\s*\Z"
)


class ReadPosition(NamedTuple):
    written_at: int
    id: int
    kind: str

    @classmethod
    def from_comment(cls, comment: Comment) -> ReadPosition:
        return cls(int(comment.created_at), comment.id, comment.kind)

    @classmethod
    def from_body(cls, body: str) -> ReadPosition | None:
        match = _READ_POSITION_PATTERN.search(body[-100:])
        return cls(int(match[1]), int(match[3]), match[2]) if match else None

    @property
    def comment_key(self) -> str:
        return f"{self.kind}:{self.id}"

    def append_to_body(self, body: str) -> str:
        return f"{body}\n\n<!-- proofbot-read:{self.written_at}:{self.comment_key} -->"
