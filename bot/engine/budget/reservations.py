"""Holds one run's reservations in the ledger, which it shares with the repository's other runs."""

import time
from collections import defaultdict
from dataclasses import dataclass

from bot.engine.budget.ledger import BudgetReserved, Commitment, Ledger, ReservationTotals
from bot.engine.budget.limits import BudgetLimits

# A larger margin would starve other runs, and a smaller one would cause more ledger writes.
MAX_MARGIN_USD = 1.0
LEDGER_POLL_INTERVAL_SEC = 2
# After this long, other runs' reservations count as spent: a killed run does not release its own.
CONTENTION_TIMEOUT_SEC = 120


@dataclass(frozen=True)
class Demand:
    """The estimated cost of a run's calls in progress, of its next call, and of all it expects."""

    in_progress_usd: float
    call_usd: float
    expected_usd: float


class _BudgetContended(Exception):
    """All of a budget is reserved, but not all of it is spent."""


class RunReservations:
    """Not thread-safe. `label` has the recipe name and the issue number for the ledger."""

    def __init__(self, ledger: Ledger, limits: BudgetLimits, label: tuple[str, int | None]) -> None:
        self.spent_usd_by_day: defaultdict[str, float] = defaultdict(float)
        self._ledger = ledger
        self._limits = limits
        self._label = label
        self._run_id = limits.log.run_id
        self._reserved_usd_by_day: dict[str, float] = {}
        self._contended_since: float | None = None
        # The ledger is not read again before this time, unless the run's own demand has changed.
        self._next_poll_at = 0.0
        self._rejected_usd = 0.0

    def try_reserve_call(self, day: str, demand: Demand) -> bool:
        """Return whether the next call is covered. Raise a Suspension if a budget is spent."""
        committed_usd = self.spent_usd_by_day[day] + demand.in_progress_usd
        reserved_usd = self._reserved_usd_by_day.get(day, 0)
        if committed_usd < reserved_usd and committed_usd + demand.call_usd <= reserved_usd:
            return True
        now = time.monotonic()
        if committed_usd == self._rejected_usd and now < self._next_poll_at:
            return False
        if demand.in_progress_usd or self._contended_since is None:
            self._contended_since = now
        has_timed_out = now - self._contended_since >= CONTENTION_TIMEOUT_SEC
        try:
            self._reserved_usd_by_day[day] = self._ledger.reserve_budget(
                self._run_id,
                day,
                lambda totals: self._compute_reservation(
                    day, totals.mark_as_spent() if has_timed_out else totals, demand
                ),
            ).reserved_usd
        except _BudgetContended:
            if reserved_usd:
                # Otherwise two runs could each wait for the other's unused reservation.
                self._reserved_usd_by_day[day] = min(reserved_usd, committed_usd)
                self._shrink_reservation(day, self._reserved_usd_by_day[day])
            self._next_poll_at, self._rejected_usd = now + LEDGER_POLL_INTERVAL_SEC, committed_usd
            return False
        self._contended_since = None
        return True

    def release_reservations(self) -> None:
        """Release the unspent part of each reservation that this object made."""
        while self._reserved_usd_by_day:
            day, _ = self._reserved_usd_by_day.popitem()
            self._shrink_reservation(day)

    def reconcile_day(self, day: str) -> None:
        """Correct the reservation for `day` if it differs from the amount that was spent."""
        reservation = self._ledger.get_reservations(day[:7]).get((self._run_id, day))
        if reservation and not (
            reservation.reserved_usd == reservation.spent_usd == self.spent_usd_by_day[day]
        ):
            self._shrink_reservation(day)

    def _shrink_reservation(self, day: str, reserved_usd: float = 0) -> None:
        spent_usd = self.spent_usd_by_day[day]
        reservation = BudgetReserved(day, max(reserved_usd, spent_usd), spent_usd, *self._label)
        if self._ledger.get_reservations(day[:7]).get((self._run_id, day)) != reservation:
            self._ledger.reserve_budget(self._run_id, day, lambda _: reservation)

    def _compute_reservation(
        self, day: str, totals: ReservationTotals, demand: Demand
    ) -> BudgetReserved:
        spent_usd = self.spent_usd_by_day[day]
        own = Commitment(spent_usd + demand.in_progress_usd, spent_usd)
        remaining_usd = min(
            self._limits.compute_remaining_usd("day", day, totals.day + own),
            self._limits.compute_remaining_usd("month", day[:7], totals.month + own),
            *(limit.compute_remaining_usd(own) for limit in totals.group_limits),
        )
        if remaining_usd <= 0:
            raise _BudgetContended
        # Beyond the call itself, reserve only a fraction, so that other runs can also reserve.
        spare_usd = max(remaining_usd - demand.call_usd, 0) / 4 + 0.001
        margin_usd = min(max(demand.expected_usd - demand.call_usd, MAX_MARGIN_USD), spare_usd)
        reserved_usd = own.reserved_usd + demand.call_usd + margin_usd
        return BudgetReserved(day, reserved_usd, spent_usd, *self._label)
