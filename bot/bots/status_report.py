"""The status of a bot, as shown in the terminal, its status comment and the dashboard."""

from typing import Literal

import msgspec
from msgspec import Struct

from bot.bots.definition import BotDefinition, Goal
from bot.bots.events import (
    ConversationReplaced,
    DefinitionProposed,
    MilestoneMeasured,
    TurnEnded,
    WorkerReported,
)
from bot.bots.state import Bot, BotWorker
from bot.engine.report import TERMINAL_STATUSES, ApprovalRequest, RunStatus
from bot.journal.dates import format_utc_date
from bot.journal.journal import JournalEntry

MAX_ENDED_WORKERS = 10
MAX_MEASUREMENTS = 60
MAX_SPEND_DAYS = 30
MAX_PROPOSALS = 3


type BotStatus = Literal["idle", "working", "waiting", "paused", "stopped"]


class _StatusStruct(Struct, frozen=True, rename="camel"):
    pass


class WorkerSummary(_StatusStruct, frozen=True):
    id: str
    recipe: str
    task: str
    status: RunStatus
    verdict: str | None = None
    pull_request_url: str = msgspec.field(default="", name="pull")
    cost_usd: float = msgspec.field(default=0, name="usd")


class TimerSummary(_StatusStruct, frozen=True):
    """A timer's status. `due_at` is None if it is unregistered or will not fire again."""

    id: str
    schedule_text: str = msgspec.field(name="when")
    due_at: float | None


class MilestoneSummary(_StatusStruct, frozen=True):
    id: str
    target: str
    threshold: float = msgspec.field(name="bound")
    is_met: bool
    measurements: list[MilestoneMeasured] = msgspec.field(name="readings")


class GoalSummary(_StatusStruct, frozen=True):
    id: str
    text: str
    milestones: list[MilestoneSummary]


class BotStatusReport(_StatusStruct, frozen=True):
    """A bot's status. It depends only on the journal, so a posted comment never goes stale."""

    name: str
    description: str
    status: BotStatus
    detail: str
    definition_error: str = msgspec.field(name="fault")
    pending_message_count: int = msgspec.field(name="queued")
    approval_requests: list[ApprovalRequest] = msgspec.field(name="cards")
    goals: list[GoalSummary]
    timers: list[TimerSummary]
    workers: list[WorkerSummary]
    proposals: list[str]
    day_usd: float
    total_usd: float
    spend_by_day: dict[str, float]


def build_status_report(bot: Bot) -> BotStatusReport:
    definition = bot.definition_event.definition or BotDefinition("")
    spend_by_day = _compute_spend_by_day(bot)
    recent_workers = bot.workers[-MAX_ENDED_WORKERS:]
    workers = (
        worker
        for worker in reversed(bot.workers)
        if worker.status not in TERMINAL_STATUSES or worker in recent_workers
    )
    return BotStatusReport(
        bot.name,
        definition.description,
        *_compute_status(bot),
        definition_error=bot.definition_event.error,
        pending_message_count=len(bot.pending_messages),
        approval_requests=[request for _, request in bot.approval_requests],
        goals=[_build_goal_summary(bot, goal) for goal in definition.goals],
        timers=[
            TimerSummary(timer.schedule.id, timer.schedule_text, bot.compute_due_time(timer))
            for timer in bot.timers
        ],
        workers=list(map(_build_worker_summary, workers)),
        proposals=[
            proposal.location
            for proposal in bot.log.list_events(DefinitionProposed)[-MAX_PROPOSALS:]
        ],
        day_usd=definition.budget.day_usd,
        total_usd=sum(spend_by_day.values()),
        spend_by_day=dict(sorted(spend_by_day.items())[-MAX_SPEND_DAYS:]),
    )


def _compute_status(bot: Bot) -> tuple[BotStatus, str]:
    """Return the status of `bot` and the reason for it."""
    if bot.definition_event.definition is None:
        return "stopped", "It has no valid definition file."
    if pause := bot.active_pause:
        return "paused", pause.reason
    if suspension := bot.turn_suspension:
        return "waiting", suspension.reason
    is_working = bot.is_busy or any(worker.status == "running" for worker in bot.workers)
    return "working" if is_working else "idle", ""


def _build_goal_summary(bot: Bot, goal: Goal) -> GoalSummary:
    milestones = []
    for milestone in goal.milestones:
        measurements = bot.list_measurements(f"{goal.id}/{milestone.id}")[-MAX_MEASUREMENTS:]
        value = measurements[-1].value if measurements else None
        is_met = value is not None and milestone.is_met_by(value)
        milestones.append(
            MilestoneSummary(
                milestone.id, milestone.target, milestone.threshold, is_met, measurements
            )
        )
    return GoalSummary(goal.id, goal.text, milestones)


def _build_worker_summary(worker: BotWorker) -> WorkerSummary:
    report_fields = (
        (worker.report.verdict, worker.report.pull_request_url, worker.report.cost_usd)
        if worker.report
        else ()
    )
    return WorkerSummary(
        worker.id, worker.started.recipe, worker.started.task, worker.status, *report_fields
    )


def _compute_spend_by_day(bot: Bot) -> dict[str, float]:
    """Return the cost by UTC date. A turn or worker is counted on the day that it stopped."""
    usd_by_day: dict[str, float] = {}
    reported_usd_by_worker: dict[str, float] = {}
    entries: list[JournalEntry[TurnEnded | ConversationReplaced | WorkerReported]]
    entries = bot.journal.list_entries(TurnEnded, ConversationReplaced, WorkerReported)
    for entry in entries:
        cost_usd = entry.event.cost_usd - reported_usd_by_worker.get(entry.run_id, 0)
        if entry.run_id:
            reported_usd_by_worker[entry.run_id] = entry.event.cost_usd
        day = format_utc_date(entry.timestamp)
        usd_by_day[day] = usd_by_day.get(day, 0) + cost_usd
    return {day: cost_usd for day, cost_usd in usd_by_day.items() if cost_usd > 0}
