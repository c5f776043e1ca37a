"""Formats a bot's messages and status report for a terminal."""

from collections.abc import Iterator

from bot.bots.events import MessageQueued
from bot.bots.prompts import format_due_time, format_measurement
from bot.bots.status_report import BotStatusReport

MAX_MEASUREMENTS = 5


def format_bot_message(bot_name: str, message: MessageQueued) -> str:
    """Return the text of `message`, followed by its suggested commands as command lines."""
    command_parts = (command.partition(" ") for command in message.suggested_commands)
    command_lines = " or ".join(
        f"`proofbot bot {verb} {bot_name}{separator}{arguments}`"
        for verb, separator, arguments in command_parts
    )
    hint = command_lines and f"Run {command_lines}."
    return "\n".join(filter(None, (message.text, message.quoted_text, hint))) + "\n"


def format_status_row(report: BotStatusReport) -> str:
    summary = (report.definition_error or report.description).splitlines()[0]
    return f"{report.name:16}  {report.status:8}  {summary}"


def format_status_report(report: BotStatusReport) -> str:
    return "\n".join(_iter_status_lines(report))


def _iter_status_lines(report: BotStatusReport) -> Iterator[str]:
    yield f"{report.name} is {report.status}. {report.detail}"
    yield from filter(None, (report.description, report.definition_error))
    for request in report.approval_requests:
        yield f"\nApproval request {request.id}: {request.action}"
    for goal in report.goals:
        yield f"\nGoal {goal.id}: {goal.text}"
        for milestone in goal.milestones:
            recent_measurements = milestone.measurements[-MAX_MEASUREMENTS:]
            values = ", ".join(map(format_measurement, recent_measurements)) or "no measurement"
            suffix = " (met)" if milestone.is_met else ""
            yield f"  {milestone.id} {milestone.target}: {values}{suffix}"
    if report.workers:
        yield "\nWorkers"
    for worker in report.workers:
        yield f"  {worker.id}  {worker.status:9}  {worker.verdict or '':17}  {worker.task}"
    if report.timers:
        yield "\nSchedules"
    for timer in report.timers:
        yield f"  {timer.id:16}  {timer.schedule_text}, next: {format_due_time(timer.due_at)}"
    yield f"\nSpent ${report.total_usd:.2f}. The budget is ${report.day_usd:g} per day."
