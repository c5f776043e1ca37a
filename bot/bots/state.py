"""A bot's current state, derived from its journal."""

from dataclasses import dataclass

from bot.bots.definition import BotDefinition
from bot.bots.events import (
    BotPaused,
    BotResumed,
    ControlSent,
    ConversationReplaced,
    DefinitionLoaded,
    MessageReceived,
    MilestoneMeasured,
    TimerRecorded,
    TurnEnded,
    TurnStarted,
    TurnSuspended,
    WorkerReported,
    WorkerStarted,
)
from bot.bots.keys import build_conversation_key
from bot.bots.timers import Timer, build_timers
from bot.engine.report import TERMINAL_STATUSES, ApprovalRequest, RunStatus
from bot.errors import InputError
from bot.journal.journal import Journal, JournalEntry, ScopedLog


@dataclass(frozen=True)
class BotWorker:
    """A worker's state. `last_control_seq` is the sequence number of its latest control."""

    id: str
    started: WorkerStarted
    report: WorkerReported | None
    last_control_seq: int

    @property
    def is_due(self) -> bool:
        return self.report is None or self.report.imported_seq < self.last_control_seq

    @property
    def status(self) -> RunStatus:
        return "running" if self.report is None or self.is_due else self.report.status


class Bot:
    def __init__(
        self, name: str, journal: Journal, definition_event: DefinitionLoaded | None = None
    ) -> None:
        self._definition_event = definition_event
        self.name = name
        self.journal = journal
        self.log = ScopedLog(journal, "")

    @property
    def definition_event(self) -> DefinitionLoaded:
        return (
            self._definition_event
            or self.log.find_last_event(DefinitionLoaded)
            or DefinitionLoaded(None)
        )

    @property
    def definition(self) -> BotDefinition:
        if self.definition_event.definition is None:
            raise InputError(self.definition_event.error or f"The bot {self.name} has no file.")
        return self.definition_event.definition

    @property
    def conversation_key(self) -> str:
        """The key of the current conversation's journal, which is also its run id."""
        return build_conversation_key(
            self.name, len(self.log.list_entries(ConversationReplaced)) + 1
        )

    @property
    def pending_messages(self) -> list[JournalEntry[MessageReceived]]:
        last_turn = self.log.find_last_event(TurnStarted)
        return self.journal.list_entries(
            MessageReceived, after_sequence=last_turn.through_seq if last_turn else 0
        )

    @property
    def active_turn(self) -> JournalEntry[TurnStarted] | None:
        """The turn that has started, and has neither ended nor been reset."""
        start_entry = self.log.find_last_entry(TurnStarted)
        if start_entry is None or self.log.get_last_sequence(TurnEnded) > start_entry.sequence:
            return None
        replacements = self.journal.list_entries(
            ConversationReplaced, after_sequence=start_entry.sequence
        )
        return None if any(entry.event.is_reset for entry in replacements) else start_entry

    @property
    def turn_suspension(self) -> TurnSuspended | None:
        """The active turn's suspension, unless a user has sent a control since."""
        turn = self.active_turn
        entry = self.log.find_last_entry(TurnSuspended)
        if turn is None or entry is None or entry.sequence < turn.sequence:
            return None
        control = self.journal.find_last_entry(
            ControlSent, self.conversation_key, after_sequence=entry.sequence
        )
        return None if control else entry.event

    @property
    def is_busy(self) -> bool:
        return bool(self.active_turn or self.pending_messages)

    @property
    def active_pause(self) -> BotPaused | None:
        return ScopedLog(
            self.journal, "", after_sequence=self.log.get_last_sequence(BotResumed)
        ).find_last_event(BotPaused)

    @property
    def workers(self) -> list[BotWorker]:
        """All workers, oldest first."""
        return [self._build_worker(entry) for entry in self.journal.list_entries(WorkerStarted)]

    @property
    def active_workers(self) -> list[BotWorker]:
        return [worker for worker in self.workers if worker.status not in TERMINAL_STATUSES]

    @property
    def approval_requests(self) -> list[tuple[str, ApprovalRequest]]:
        """The open approval requests, each with the id of the run that waits for it."""
        requests = []
        if (suspension := self.turn_suspension) and suspension.approval_request:
            requests.append((self.conversation_key, suspension.approval_request))
        for worker in self.active_workers:
            if worker.report and not worker.is_due:
                requests += [(worker.id, request) for request in worker.report.approval_requests]
        return requests

    @property
    def timers(self) -> list[Timer]:
        return build_timers(definition) if (definition := self.definition_event.definition) else []

    def list_turn_messages(self, turn: TurnStarted) -> list[MessageReceived]:
        entries = self.journal.list_entries(MessageReceived, after_sequence=turn.after_seq)
        return [entry.event for entry in entries if entry.sequence <= turn.through_seq]

    def get_worker(self, worker_id: str) -> BotWorker:
        """Return this bot's worker by its full id or its prefix, such as `w1`.

        Raises InputError if there is none.
        """
        for worker in self.workers:
            if worker_id in (worker.id, worker.id.partition("-")[0]):
                return worker
        active_ids = ", ".join(worker.id for worker in self.active_workers) or "none"
        raise InputError(f"{self.name} has no worker {worker_id!r}. Active workers: {active_ids}.")

    def compute_due_time(self, timer: Timer) -> float | None:
        """Return when `timer` is next due, or None if it is unregistered or will not fire again.

        A heartbeat that has never fired is due immediately.
        """
        if record := ScopedLog(self.journal, "", timer.key).find_last_event(TimerRecorded):
            return timer.compute_next_time(record.recorded_at)
        return 0 if timer.kind == "heartbeat" else None

    def list_measurements(self, milestone_key: str) -> list[MilestoneMeasured]:
        """Return the measurements made with the milestone's current command, oldest first."""
        command = self.definition.milestones[milestone_key].measure
        return [
            measurement
            for measurement in ScopedLog(self.journal, "", milestone_key).list_events(
                MilestoneMeasured
            )
            if measurement.command == command
        ]

    def _build_worker(self, entry: JournalEntry[WorkerStarted]) -> BotWorker:
        log = ScopedLog(self.journal, entry.run_id)
        return BotWorker(
            entry.run_id,
            entry.event,
            log.find_last_event(WorkerReported),
            log.get_last_sequence(ControlSent),
        )
