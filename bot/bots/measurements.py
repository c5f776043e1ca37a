"""Measures a bot's milestones in a clean checkout, which contains no agent's files."""

import math
import re

from bot.bots.definition import Milestone
from bot.bots.events import MilestoneMeasured
from bot.bots.state import Bot
from bot.cancellation import CancellationToken
from bot.git.snapshot import Snapshot
from bot.masking import mask_secrets
from bot.sandbox.command import SandboxCommand
from bot.workspace.checkout import WorkspaceError
from bot.workspace.setup import SetupRunner

NUMBER_PATTERN = re.compile(
    r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?"
)
MAX_ERROR_CHARS = 500


def measure_milestones(
    bot: Bot, setup_runner: SetupRunner, snapshot: Snapshot, now: float, cancel: CancellationToken
) -> None:
    for key, milestone in bot.definition.milestones.items():
        try:
            value = _measure_milestone(milestone, setup_runner, snapshot, cancel)
            error = ""
        except WorkspaceError as failure:
            value = None
            error = mask_secrets(str(failure))
        measurement = MilestoneMeasured(now, snapshot.commit, milestone.measure, value, error)
        bot.journal.append_events(measurement, path=key)


def parse_last_number(output: str) -> float | None:
    """Return the last number on the last non-blank line of `output`, or None.

    Earlier lines are ignored, so that a number in a log is not mistaken for the measurement.
    """
    numbers = NUMBER_PATTERN.findall(output.strip().rpartition("\n")[2])
    value = float(numbers[-1].replace(",", "")) if numbers else math.nan
    return value if math.isfinite(value) else None


def _measure_milestone(
    milestone: Milestone, setup_runner: SetupRunner, snapshot: Snapshot, cancel: CancellationToken
) -> float:
    command = SandboxCommand(
        milestone.measure, timeout_sec=milestone.timeout_sec, split_stderr=True
    )
    prepared = setup_runner.prepare_checkout(snapshot, cancel)
    try:
        if failure := prepared.failure:
            summary = failure.summary or "Setup failed"
            raise WorkspaceError(f"{summary}: {failure.result.output[-MAX_ERROR_CHARS:]}")
        result = prepared.checkout.run_command(command, cancel)
    finally:
        prepared.checkout.stop_services()
    output_tail = f"{result.output}{result.stderr}"[-MAX_ERROR_CHARS:].strip()
    if result.exit_code:
        outcome = "timed out" if result.timed_out else f"exited with {result.exit_code}"
        raise WorkspaceError(f"The command {outcome}. {output_tail}".strip())
    if (value := parse_last_number(result.output)) is None:
        raise WorkspaceError(f"The command's last line contains no number. {output_tail}".strip())
    return value
