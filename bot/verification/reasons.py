"""The reasons against approving a tree."""

from dataclasses import dataclass, field
from enum import Enum

from bot.verification.results import CommandRecord


class ReasonKind(Enum):
    FAILURE = "a check or a reproduction fails"
    OBJECTION = "a reviewer objects"
    NO_CHECK = "there is nothing to run"
    NO_CHANGE = "an agent's task changed nothing"
    PROTECTED_PATH = "a protected path was changed"
    CHANGED_TEST = "no reviewer has accepted a changed test"
    MISSING_EVIDENCE = "some evidence is missing"


@dataclass(frozen=True)
class VerdictReason:
    """`record` is the command that caused it. `is_inherited` if that fails on the base too."""

    kind: ReasonKind
    text: str
    record: CommandRecord | None = field(default=None, hash=False)
    is_inherited: bool = False
