"""A defect that a reviewer reported, and its status."""

from typing import Literal

import msgspec
from msgspec import Struct

from bot.verification.results import CommandRecord

type Severity = Literal["blocking", "minor"]
type FindingStatus = Literal[
    "reproduced", "not-reproduced", "opinion", "fixed", "withdrawn", "dismissed"
]

OPEN_STATUSES: tuple[FindingStatus, ...] = ("reproduced", "not-reproduced", "opinion")


class Finding(Struct, frozen=True, rename="camel"):
    """`line` refers to `tree`, where it was last reported. `note` is the reason for closing it."""

    id: str
    title: str
    detail: str
    path: str
    line: int
    severity: Severity
    status: FindingStatus
    tree: str = ""
    suggestion: str | None = None
    reproduction_script: str | None = msgspec.field(default=None, name="reproduce")
    expected_output: str | None = msgspec.field(default=None, name="expect")
    # The latest result of the reproduction, and whether it failed on the base too.
    record: CommandRecord | None = msgspec.field(default=None, name="receipt")
    fails_on_base: bool = False
    note: str = ""
    # Why the reproduction's failure is an error of the script, if it is.
    script_error: str = ""
    # Whether the reproduction passes, and no check newly fails, with the suggestion applied.
    is_suggestion_verified: bool = False

    @property
    def is_open(self) -> bool:
        return self.status in OPEN_STATUSES

    @property
    def is_blocking(self) -> bool:
        return self.is_open and self.severity == "blocking"
