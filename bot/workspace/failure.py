"""The reason why a checkout cannot run checks."""

from dataclasses import dataclass

from bot.sandbox.command import CommandResult


@dataclass(frozen=True)
class SetupFailure:
    """`summary` names a tool or a service that failed. It is empty for a setup command."""

    command: str
    result: CommandResult
    summary: str = ""


class SetupError(Exception):
    def __init__(self, failure: SetupFailure) -> None:
        super().__init__(failure.summary)
        self.failure = failure
