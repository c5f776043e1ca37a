"""Fires a bot's due timers, by measuring its milestones and queueing a message."""

from collections.abc import Callable

from bot.agents.prompts import render_prompt
from bot.bots.events import MessageReceived, TimerRecorded
from bot.bots.prompts import format_goals_and_workers
from bot.bots.state import Bot
from bot.bots.timers import Timer
from bot.journal.journal import Event, ScopedLog

# The replies to these timers are not posted.
QUIET_TIMER_KINDS = ("heartbeat", "daily")


def register_new_timers(bot: Bot, now: float) -> None:
    """Record `now` as the start time of each new timer, except the heartbeat."""
    for timer in bot.timers:
        log = ScopedLog(bot.journal, "", timer.key)
        if timer.kind != "heartbeat" and log.find_last_event(TimerRecorded) is None:
            log.append_events(TimerRecorded(now))


def list_due_timers(bot: Bot, now: float) -> list[Timer]:
    return [
        timer
        for timer in _list_enabled_timers(bot)
        if (due_at := bot.compute_due_time(timer)) is not None and due_at <= now
    ]


def compute_next_due_time(bot: Bot) -> float | None:
    """Return the earliest time at which a timer is due or the suspended turn can resume."""
    due_times = [bot.compute_due_time(timer) for timer in _list_enabled_timers(bot)]
    if (suspension := bot.turn_suspension) and bot.definition_event.definition:
        due_times.append(suspension.until)
    return min((due_at for due_at in due_times if due_at is not None), default=None)


def fire_due_timers(bot: Bot, now: float, record_measurements: Callable[[], None]) -> None:
    """Fire the timers that are due at `now`, calling `record_measurements` at most once."""
    is_measured = False
    for timer in list_due_timers(bot, now):
        events: list[Event] = [TimerRecorded(now)]
        if not _should_skip_timer(bot, timer):
            if timer.kind != "schedule" and not is_measured:
                record_measurements()
                is_measured = True
            if timer.kind != "heartbeat" or not _has_met_all_milestones(bot):
                events.append(_build_timer_message(bot, timer, now))
        bot.journal.append_events(*events, path=timer.key)


def _list_enabled_timers(bot: Bot) -> list[Timer]:
    return [] if bot.active_pause else bot.timers


def _should_skip_timer(bot: Bot, timer: Timer) -> bool:
    """Return whether `timer` still has a queued message, or is a heartbeat during other work."""
    if timer.kind == "heartbeat":
        return bot.is_busy or any(worker.status == "waiting" for worker in bot.active_workers)
    return any(entry.path == timer.key for entry in bot.pending_messages)


def _has_met_all_milestones(bot: Bot) -> bool:
    """Return whether `bot` has at least one milestone, and all of them are met."""
    definition = bot.definition
    return bool(definition.milestones) and all(
        (value := bot.list_measurements(key)[-1].value) is not None and milestone.is_met_by(value)
        for key, milestone in definition.milestones.items()
    )


def _build_timer_message(bot: Bot, timer: Timer, now: float) -> MessageReceived:
    schedule = timer.schedule
    text = render_prompt(
        f"bot-{timer.kind}",
        id=schedule.id,
        prompt=schedule.prompt,
        status=format_goals_and_workers(bot),
    )
    return MessageReceived(
        f"{timer.key}/{now}", timer.kind, text, schedule.id, timer.kind in QUIET_TIMER_KINDS
    )
