"""The result of proving one config."""

from typing import Literal

from msgspec import Struct

from bot.config.settings import Config
from bot.journal.journal import Event
from bot.verification.results import CommandRecord

type CheckStatus = Literal[
    "proved",
    "failing-tests",
    "failed",
    "no-tests",
    "ignores-source",
    "inconclusive",
    "rewrites-files",
]


class CheckProof(Struct, frozen=True):
    """`record` is from the unbroken code. A check that is not a test only has to pass."""

    record: CommandRecord
    is_test: bool
    status: CheckStatus


class Proof(Struct, frozen=True):
    """`checks` has the checks of `config` that ran, in order."""

    config: Config
    setup_sec: float = 0
    setup_failure: CommandRecord | None = None
    checks: tuple[CheckProof, ...] = ()

    @property
    def is_usable(self) -> bool:
        """Whether the config works, although some of the project's tests may fail."""
        return (
            len(self.checks) == len(self.config.checks)
            and any(check.is_test for check in self.checks)
            and all(check.status in ("proved", "failing-tests") for check in self.checks)
        )

    @property
    def is_proved(self) -> bool:
        return self.is_usable and all(check.status == "proved" for check in self.checks)

    @property
    def passed_count(self) -> int:
        return sum(check.record.tests.passed for check in self.checks if check.record.tests)

    @property
    def executed_count(self) -> int:
        return sum(check.record.tests.executed for check in self.checks if check.record.tests)

    def improves_on(self, other: Proof | None) -> bool:
        """Return whether this config is better than `other`. Omitting a failing test is not."""
        if not self.is_usable or other is None or not other.is_usable:
            return self.is_usable
        if other.is_proved:
            return self.is_proved and self.executed_count > other.executed_count
        return self.executed_count >= other.executed_count and (
            self.is_proved or self.passed_count > other.passed_count
        )


class ProofCompleted(Event, frozen=True):
    stored_name = "ProofCompleted"

    proof: Proof
