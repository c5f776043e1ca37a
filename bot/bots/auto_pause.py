"""Pauses a bot automatically after repeated failures or when its budget is exhausted."""

from bot.bots.events import BotPaused, BotResumed, MessageQueued, TurnEnded, WorkerReported
from bot.bots.state import Bot
from bot.journal.journal import Event

MAX_CONSECUTIVE_FAILURES = 3
# Stored in journals and compared on `resume`, so this text must not change.
BUDGET_PAUSE_REASON = "Its budget for the day is spent."


def build_pause_events(bot: Bot, reason: str) -> list[Event]:
    """Return the events that pause `bot` and announce it, or none if it is already auto-paused."""
    if (pause := bot.active_pause) and pause.is_automatic:
        return []
    text = f"{bot.name} has paused its schedules. {reason}"
    return [
        BotPaused(reason, is_automatic=True),
        MessageQueued(text, suggested_commands=("resume",)),
    ]


def build_turn_failure_events(bot: Bot, error: str) -> list[Event]:
    """Return pause events if the turn that failed with `error` reaches the failure limit."""
    resumed_sequence = bot.log.get_last_sequence(BotResumed)
    entries = bot.journal.list_entries(TurnEnded, after_sequence=resumed_sequence)
    if not _has_reached_failure_limit([bool(entry.event.error) for entry in entries]):
        return []
    reason = f"{MAX_CONSECUTIVE_FAILURES} consecutive turns failed. The last error was: {error}"
    return build_pause_events(bot, reason)


def build_worker_failure_events(bot: Bot) -> list[Event]:
    """Return pause events if one more failed worker reaches the failure limit."""
    resumed_sequence = bot.log.get_last_sequence(BotResumed)
    entries = bot.journal.list_entries(WorkerReported, after_sequence=resumed_sequence)
    statuses = (entry.event.status for entry in entries)
    failure_flags = [status == "failed" for status in statuses if status in ("completed", "failed")]
    if not _has_reached_failure_limit(failure_flags):
        return []
    return build_pause_events(bot, f"{MAX_CONSECUTIVE_FAILURES} consecutive workers failed.")


def _has_reached_failure_limit(failure_flags: list[bool]) -> bool:
    """Return whether one more failure after `failure_flags` reaches MAX_CONSECUTIVE_FAILURES."""
    return sum(failure_flags[1 - MAX_CONSECUTIVE_FAILURES :]) == MAX_CONSECUTIVE_FAILURES - 1
