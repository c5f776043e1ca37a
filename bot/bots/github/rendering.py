"""Renders a bot's comments as Markdown, with all untrusted text escaped."""

from collections.abc import Iterable, Iterator

from bot.bots.events import MessageQueued
from bot.bots.memory import BotMemory
from bot.bots.prompts import format_due_time, format_measurement, format_utc_time
from bot.bots.status_report import BotStatusReport, GoalSummary
from bot.document.diagnostics import find_closest_match
from bot.github.markdown import (
    escape_inline_markdown,
    escape_markdown,
    escape_table_cell,
    format_code_block,
    format_code_span,
    join_paragraphs,
    truncate_end,
)

MAX_TEXT_CHARS = 15_000
MAX_TABLE_ROWS = 20
MAX_MEMORY_ENTRIES = 25
MAX_MEMORY_ENTRY_CHARS = 400
MAX_TREND_MEASUREMENTS = 5
ISSUE_BODY = (
    "This is the thread of a Proofbot bot. Each comment by a user with write access is a "
    "message to it. `/proofbot help` lists its commands."
)
COMMAND_HELP = frozendict(
    {
        "status": "Shows the bot's status",
        "memory [WORDS]": "Shows the newest memories, or searches them",
        "remember TEXT": "Adds a memory",
        "correct ID TEXT": "Rewrites a memory",
        "forget ID": "Deletes a memory",
        "fresh": "Stops the turn and clears the context; keeps memory, notes and workers",
        "pause [WORKER]": "Stops the schedules, or one worker",
        "resume [WORKER]": "Resumes them, and renews an exhausted daily budget",
        "approve [ID]": "Allows the action in an approval request",
        "deny [ID]": "Denies the action in an approval request",
        "tell [WORKER] TEXT": "Answers or steers a worker",
        "cancel [WORKER]": "Cancels a worker",
        "retry [WORKER]": "Runs a failed worker again",
    }
)


def render_message(message: MessageQueued) -> str:
    commands = " or ".join(
        format_code_span(f"/proofbot {command}") for command in message.suggested_commands
    )
    return join_paragraphs(
        message.markdown or escape_markdown(truncate_end(message.text, MAX_TEXT_CHARS)),
        message.quoted_text
        and format_code_block(truncate_end(message.quoted_text, MAX_TEXT_CHARS)),
        "**The text above is truncated.**" if len(message.quoted_text) > MAX_TEXT_CHARS else "",
        commands and f"Answer with {commands}.",
    )


def render_help(command_name: str) -> str:
    """Render the command list, after an error message unless `command_name` is `help`."""
    error_text = ""
    if command_name != "help":
        quoted_name = format_code_span(truncate_end(command_name, 80))
        error_text = f"A bot's thread has no command {quoted_name}."
        command_names = (usage.partition(" ")[0] for usage in COMMAND_HELP)
        if suggestion := find_closest_match(command_name, command_names):
            error_text += f" Did you mean {format_code_span(f'/proofbot {suggestion}')}?"
    rows = (
        [format_code_span(f"/proofbot {usage}"), description]
        for usage, description in COMMAND_HELP.items()
    )
    footer = "Any other comment is a message to the bot. To run a recipe, ask the bot."
    return join_paragraphs(error_text, _render_table(["Command", "Description"], rows), footer)


def render_memory(memory: BotMemory, query: str) -> str:
    entries = memory.search_entries(query, MAX_MEMORY_ENTRIES)
    lines = (
        f"- {format_code_span(entry.id)} "
        f"{escape_inline_markdown(truncate_end(entry.text, MAX_MEMORY_ENTRY_CHARS))}"
        for entry in entries
    )
    order = "best match" if query else "newest"
    return join_paragraphs(
        f"Memory: {len(entries)} of {len(memory.entries):,} entries, {order} first.",
        "\n".join(lines),
        "`/proofbot memory WORDS` searches; `correct ID TEXT` and `forget ID` change an entry.",
    )


def render_status_report(report: BotStatusReport) -> str:
    worker_rows = (
        [
            format_code_span(worker.id),
            _render_inline_text(f"{worker.recipe}: {worker.task}"),
            worker.status,
            worker.verdict or "",
            worker.pull_request_url,
        ]
        for worker in report.workers
    )
    timer_rows = (
        [
            format_code_span(timer.id),
            format_code_span(timer.schedule_text),
            format_due_time(timer.due_at),
        ]
        for timer in report.timers
    )
    last_day_text = "".join(
        f", ${cost_usd:.2f} of it on {day}" for day, cost_usd in [*report.spend_by_day.items()][-1:]
    )
    return join_paragraphs(
        f"### {format_code_span(report.name)} is {report.status}",
        _render_inline_text(report.description),
        report.detail and f"**{_render_inline_text(report.detail)}**",
        report.definition_error and "Its definition is not valid:",
        report.definition_error and format_code_block(truncate_end(report.definition_error, 3000)),
        _render_table(
            ["Goal", "Target", "Latest", "Previous"],
            (row for goal in report.goals for row in _render_goal_rows(goal)),
        ),
        _render_table(["Worker", "Task", "Status", "Verdict", "Pull request"], worker_rows),
        _render_table(["Schedule", "When", "Next"], timer_rows),
        f"Spent ${report.total_usd:.2f}{last_day_text}. Its budget is ${report.day_usd:g} a day. "
        "`/proofbot help` lists its commands.",
    )


def _render_goal_rows(goal: GoalSummary) -> Iterator[list[str]]:
    yield [f"**{_render_inline_text(goal.text)}**", "", "", ""]
    for milestone in goal.milestones:
        previous_measurements = milestone.measurements[-MAX_TREND_MEASUREMENTS - 1 : -1]
        latest = milestone.measurements[-1] if milestone.measurements else None
        latest_text = (
            f"**{format_measurement(latest)}** at {format_utc_time(latest.measured_at)}"
            if latest
            else "none yet"
        )
        trend = ", ".join(map(format_measurement, previous_measurements))
        yield [
            format_code_span(milestone.id),
            format_code_span(milestone.target) + (" met" if milestone.is_met else ""),
            latest_text,
            trend,
        ]


def _render_inline_text(text: str) -> str:
    return escape_inline_markdown(truncate_end(text, 200))


def _render_table(headings: list[str], rows: Iterable[list[str]]) -> str:
    body = list(rows)[:MAX_TABLE_ROWS]
    lines = [headings, ["---"] * len(headings), *body] if body else []
    return "\n".join(f"| {' | '.join(map(escape_table_cell, line))} |" for line in lines)
