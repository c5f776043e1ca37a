"""Admits one run's model calls, each after it has reserved its cost in every budget."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bot.agents.transcript import ConversationStarted, ConversationSummarized, ModelReplied
from bot.cancellation import CancellationToken
from bot.config.settings import BudgetConfig
from bot.engine.budget.estimate import estimate_call
from bot.engine.budget.ledger import Commitment, Ledger
from bot.engine.budget.limits import BudgetLimits
from bot.engine.budget.reservations import Demand, RunReservations
from bot.journal.dates import format_utc_date
from bot.journal.journal import Event, Journal, JournalEntry, ScopedLog
from bot.model.protocol import (
    CallCancelled,
    Model,
    ModelReply,
    ModelRequest,
    ModelUnavailable,
    Usage,
)

CANCELLATION_POLL_INTERVAL_SEC = 0.2


class FailedCallBilled(Event, frozen=True):
    """The usage of model calls that were billed but returned no reply."""

    stored_name = "Wasted"

    usage: Usage


def list_billed_usage(journal: Journal, run_id: str) -> Iterator[tuple[JournalEntry[Event], Usage]]:
    entries: list[JournalEntry[ModelReplied | FailedCallBilled]]
    entries = journal.list_entries(
        ModelReplied, ConversationSummarized, FailedCallBilled, run_id=run_id
    )
    for entry in entries:
        event = entry.event
        yield entry, event.usage if isinstance(event, FailedCallBilled) else event.reply.usage


class BudgetTracker:
    """Tracks one run's cost. `resume` extends `budget`, but never `operator_limit`.

    A call starts while part of each budget is neither spent nor reserved, so a budget is exceeded
    by at most one call. `label` has the recipe name and the issue number for `ledger`.
    """

    def __init__(
        self,
        log: ScopedLog,
        budget: BudgetConfig,
        ledger: Ledger,
        label: tuple[str, int | None],
        operator_limit: BudgetConfig | None = None,
    ) -> None:
        self._log = log
        self._limits = BudgetLimits(log, budget, operator_limit)
        self._reservations = RunReservations(ledger, self._limits, label)
        self._condition = threading.Condition()
        # The estimated cost of each call in progress.
        self._estimates_usd: list[float] = []
        self._expected_call_count = 1
        for entry, usage in list_billed_usage(log.journal, log.run_id):
            self._record_cost(usage, entry.timestamp)

    @property
    def remaining_usd(self) -> float:
        """The amount that the run can spend before it next needs a budget extension."""
        limit_usd = self._limits.budget.run_usd
        return limit_usd - self._spent_usd % (limit_usd or 1)

    @contextmanager
    def expect_concurrent_calls(self, call_count: int) -> Iterator[None]:
        """Divide the caller's share of the run budget among `call_count` conversations."""
        added_count = max(call_count - 1, 0)
        with self._condition:
            self._expected_call_count += added_count
        try:
            yield
        finally:
            with self._condition:
                self._expected_call_count -= added_count

    def request_reply(
        self, model: Model, request: ModelRequest, log: ScopedLog, cancel: CancellationToken
    ) -> ModelReply:
        """Call `model` and record the cost. Raise a Suspension first if a budget is spent."""
        call_count = self._expected_call_count
        share_usd = self.remaining_usd / call_count if call_count > 1 else math.inf
        estimate = estimate_call(model, request, share_usd)
        with self._reserve_call(estimate.max_cost_usd, cancel):
            try:
                reply = model.generate_reply(estimate.request, cancel)
            except (ModelUnavailable, CallCancelled) as error:
                if error.usage.cost_usd:
                    self._record_cost(error.usage, time.time())
                    log.append_events(FailedCallBilled(error.usage))
                raise
            self._record_cost(reply.usage, time.time())
        return reply

    def release_reservations(self) -> None:
        """Release the unspent part of each reservation that this tracker made."""
        with self._condition:
            self._reservations.release_reservations()

    def reconcile_ledger(self) -> None:
        """Correct the reservations that a killed process left. Call this when the run ends."""
        conversation_days = (
            format_utc_date(entry.timestamp)
            for entry in self._log.journal.list_entries(
                ConversationStarted, run_id=self._log.run_id
            )
        )
        for day in sorted({*conversation_days, *self._reservations.spent_usd_by_day}):
            self._reservations.reconcile_day(day)

    @property
    def _spent_usd(self) -> float:
        with self._condition:
            return sum(self._reservations.spent_usd_by_day.values())

    @contextmanager
    def _reserve_call(self, cost_usd: float, cancel: CancellationToken) -> Iterator[None]:
        """Wait until every budget admits a call, and hold `cost_usd` for it during the block."""
        with self._condition:
            cancel.raise_if_cancelled()
            while not self._try_reserve_call(cost_usd):
                self._condition.wait(CANCELLATION_POLL_INTERVAL_SEC)
                cancel.raise_if_cancelled()
            self._estimates_usd.append(cost_usd)
        try:
            yield
        finally:
            with self._condition:
                self._estimates_usd.remove(cost_usd)
                self._condition.notify_all()

    def _try_reserve_call(self, cost_usd: float) -> bool:
        spent_usd, in_progress_usd = self._spent_usd, sum(self._estimates_usd)
        used = Commitment(spent_usd + in_progress_usd, spent_usd)
        remaining_usd = self._limits.compute_remaining_usd("run", "run", used)
        expected_usd = min(cost_usd * self._expected_call_count, remaining_usd)
        return remaining_usd > 0 and self._reservations.try_reserve_call(
            format_utc_date(time.time()), Demand(in_progress_usd, cost_usd, expected_usd)
        )

    def _record_cost(self, usage: Usage, timestamp: float) -> None:
        with self._condition:
            self._reservations.spent_usd_by_day[format_utc_date(timestamp)] += usage.cost_usd
