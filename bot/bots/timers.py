"""Computes the due times of a bot's schedules, check-ins and heartbeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from cronsim import CronSim

from bot.bots.definition import BotDefinition, CheckIns, Schedule

TimerKind = Literal["schedule", "daily", "weekly", "monthly", "heartbeat"]

SECONDS_PER_UNIT = frozendict(m=60, h=3600, d=86_400)


@dataclass(frozen=True)
class Timer:
    kind: TimerKind
    schedule: Schedule

    @property
    def schedule_text(self) -> str:
        schedule = self.schedule
        if schedule.every:
            return f"every {schedule.every}"
        return f"{schedule.cron or schedule.at} ({schedule.timezone})"

    @property
    def key(self) -> str:
        """The stored key. It includes the schedule, so a rescheduled timer counts as new."""
        return f"{self.kind}/{self.schedule.id}/{self.schedule_text}"

    def compute_next_time(self, previous_time: float) -> float | None:
        """Return the first due time after `previous_time`, or None. Missed times fire once."""
        schedule = self.schedule
        if schedule.every:
            return previous_time + int(schedule.every[:-1]) * SECONDS_PER_UNIT[schedule.every[-1]]
        if schedule.cron:
            return compute_next_cron_time(schedule.cron, schedule.timezone, previous_time)
        due_at = parse_iso_timestamp(schedule.at, schedule.timezone)
        return due_at if due_at > previous_time else None


def build_timers(definition: BotDefinition) -> list[Timer]:
    """Return the timers of `definition`. The heartbeat is last, as it has the lowest priority."""
    timers = [Timer("schedule", schedule) for schedule in definition.schedules]
    timers += _build_check_in_timers(definition.check_ins)
    if definition.heartbeat != "off":
        timers.append(Timer("heartbeat", Schedule("heartbeat", "", every=definition.heartbeat)))
    return timers


def compute_next_cron_time(cron: str, timezone: str, previous_time: float) -> float | None:
    """Return the first Unix time after `previous_time` that matches `cron` in `timezone`."""
    start = datetime.fromtimestamp(previous_time, ZoneInfo(timezone))
    timestamps = (occurrence.timestamp() for occurrence in CronSim(cron, start))
    # When daylight saving time ends, the next wall-clock time may already be in the past.
    return next((timestamp for timestamp in timestamps if timestamp > previous_time), None)


def parse_iso_timestamp(text: str, timezone: str) -> float:
    """Parse ISO 8601 `text`, in `timezone` unless it has an offset. Raises ValueError."""
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or ZoneInfo(timezone)).timestamp()


def _build_check_in_timers(check_ins: CheckIns) -> Iterator[Timer]:
    hour, minute = map(int, check_ins.at.split(":"))
    periods: list[tuple[TimerKind, object, str]] = [
        ("daily", check_ins.daily, "* * *"),
        ("weekly", check_ins.weekly, f"* * {check_ins.weekly[:3]}"),
        ("monthly", check_ins.monthly, f"{check_ins.monthly} * *"),
    ]
    for kind, is_enabled, day_fields in periods:
        if is_enabled:
            yield Timer(
                kind,
                Schedule(kind, "", f"{minute} {hour} {day_fields}", timezone=check_ins.timezone),
            )
