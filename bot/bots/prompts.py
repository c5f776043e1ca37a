"""Formats a bot's state as text for its coordinator's prompts."""

import time
from collections.abc import Iterable, Mapping

from bot.agents.prompts import render_prompt
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.bots.events import MessageReceived, MilestoneMeasured
from bot.bots.files import BotWorkspace
from bot.bots.memory import BotMemory
from bot.bots.state import Bot
from bot.engine.prompts import format_files_section

MAX_PROMPT_MEASUREMENTS = 8
MAX_PROMPT_WORKERS = 10
MAX_PROMPT_MEMORY_ENTRIES = 15
MAX_PROMPT_FILES = 40


def build_system_prompt(
    bot: Bot, definition_path: str, recipes: Mapping[str, str], guidance: Mapping[str, str]
) -> str:
    """Render the coordinator's system prompt.

    It contains nothing that varies between turns, because a change starts a new conversation.
    """
    definition = bot.definition
    text = render_prompt(
        "bot-coordinator",
        bot=bot.name,
        description=definition.description,
        rules=format_bullet_list(definition.rules) or "None beyond this prompt.",
        goals=format_bullet_list(f"{goal.id}: {goal.text}" for goal in definition.goals)
        or "None yet.",
        recipes=format_bullet_list(
            f"{name}: {description}" for name, description in recipes.items()
        )
        or "None.",
        max_workers=definition.max_workers,
        file=definition_path,
    )
    return "\n\n".join(
        filter(None, [text, format_files_section("The repository's guidance", guidance)])
    )


def build_initial_messages(bot: Bot, summary: str) -> list[str]:
    """Return the sections that open a conversation. A section with no content is empty."""
    memory = BotMemory.from_journal(bot.journal)
    files = BotWorkspace(bot.journal).files
    newest_entries = format_bullet_list(
        f"{entry.id}: {entry.text}"
        for entry in memory.search_entries("", MAX_PROMPT_MEMORY_ENTRIES)
    )
    paths = format_bullet_list(file.path for file in files[:MAX_PROMPT_FILES])
    return [
        _format_section("Summary of the conversation so far", "summary", summary),
        format_goals_and_workers(bot),
        _format_section(f"The newest of {len(memory.entries)} memories", "memory", newest_entries),
        _format_section(f"Files in your workspace ({len(files)} in total)", "paths", paths),
    ]


def _format_section(heading: str, label: str, untrusted_text: str) -> str:
    return f"{heading}:\n{wrap_untrusted_text(label, untrusted_text)}" if untrusted_text else ""


def format_received_message(message: MessageReceived) -> str:
    sender = message.author or "Your maintainer" if message.kind == "person" else "The runtime"
    return f"{sender} writes, at {format_utc_time(time.time())}:\n\n{message.text}"


def format_goals_and_workers(bot: Bot) -> str:
    """Format the goals of `bot` with their measurements, and its active and recent workers."""
    lines = []
    for goal in bot.definition.goals:
        lines.append(f"Goal {goal.id}: {goal.text}")
        for milestone in goal.milestones:
            measurements = bot.list_measurements(f"{goal.id}/{milestone.id}")[
                -MAX_PROMPT_MEASUREMENTS:
            ]
            history = "; ".join(
                f"{format_measurement(measurement)} at {format_utc_time(measurement.measured_at)}"
                for measurement in reversed(measurements)
            )
            lines.append(
                f"- {milestone.id}, target {milestone.target}: {history or 'not measured'}"
            )
            if measurements and measurements[-1].error:
                lines.append(wrap_untrusted_text("last measurement error", measurements[-1].error))
    recent_workers = bot.workers[-MAX_PROMPT_WORKERS:]
    older_workers = [worker for worker in bot.active_workers if worker not in recent_workers]
    for worker in (*older_workers, *recent_workers):
        details = (
            worker.status,
            *((worker.report.verdict, worker.report.pull_request_url) if worker.report else ()),
        )
        state = ", ".join(filter(None, details))
        lines.append(
            f"Worker {worker.id} ({worker.started.recipe}; {state}): {worker.started.task}"
        )
    return "\n".join(lines) or "You have no goals and no workers."


def format_measurement(measurement: MilestoneMeasured) -> str:
    return "failed" if measurement.value is None else f"{measurement.value:.12g}"


def format_utc_time(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(timestamp))


def format_due_time(due_at: float | None) -> str:
    return "none set" if due_at is None else format_utc_time(due_at) if due_at else "now"


def format_bullet_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
