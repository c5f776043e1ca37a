"""Records what a repository's runs have reserved and spent in each month."""

import random
import threading
import time
from collections.abc import Callable, Iterable
from copy import replace
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from bot.errors import Suspension
from bot.journal.journal import Event, Journal
from bot.journal.store import Store, WriteConflict

# How long a finished month's ledger is stored.
LEDGER_RETENTION_SEC = 400 * 24 * 3600

MAX_ATTEMPTS = 20


class BudgetReserved(Event, frozen=True):
    """A run's reservation for one UTC day. It replaces the run's earlier ones for that day."""

    stored_name = "Claimed"

    day: str
    reserved_usd: float = msgspec.field(name="held_usd")
    spent_usd: float
    recipe: str
    issue_number: int | None = msgspec.field(default=None, name="number")


@dataclass(frozen=True)
class Commitment:
    """An amount that is taken from a budget. `reserved_usd` includes `spent_usd`."""

    reserved_usd: float
    spent_usd: float

    @classmethod
    def from_reservations(cls, reservations: Iterable[BudgetReserved]) -> Commitment:
        amounts = (cls(item.reserved_usd, item.spent_usd) for item in reservations)
        return sum(amounts, cls(0, 0))

    def __add__(self, other: Commitment) -> Commitment:
        return Commitment(self.reserved_usd + other.reserved_usd, self.spent_usd + other.spent_usd)

    def mark_as_spent(self) -> Commitment:
        return Commitment(self.reserved_usd, self.reserved_usd)


@dataclass(frozen=True)
class GroupLimit:
    """A daily limit on a group of runs, such as a bot's. `others` excludes the reserving run."""

    limit_usd: float
    others: Commitment
    create_suspension: Callable[[], Suspension]

    def compute_remaining_usd(self, own: Commitment) -> float:
        """Return what is neither spent nor reserved. Raise a Suspension if the limit is spent."""
        used = self.others + own
        if used.spent_usd >= self.limit_usd:
            raise self.create_suspension()
        return self.limit_usd - used.reserved_usd


@dataclass(frozen=True)
class ReservationTotals:
    """The sums of all other reservations in the day and the month of a new reservation."""

    day: Commitment
    month: Commitment
    group_limits: tuple[GroupLimit, ...] = ()

    def mark_as_spent(self) -> ReservationTotals:
        limits = (replace(item, others=item.others.mark_as_spent()) for item in self.group_limits)
        return ReservationTotals(
            self.day.mark_as_spent(), self.month.mark_as_spent(), tuple(limits)
        )


class Ledger:
    """Keeps one journal per month. It has no lease: a writer retries after a conflict."""

    def __init__(self, open_month_store: Callable[[str], Store]) -> None:
        self._open_month_store = open_month_store
        self._journals_by_month: dict[str, Journal] = {}
        self._lock = threading.RLock()  # A topic's runs share one ledger.

    def get_reservations(self, month: str) -> dict[tuple[str, str], BudgetReserved]:
        """Return the reservations of `month` (YYYY-MM), by run id and day."""
        with self._lock:
            if month not in self._journals_by_month:
                self._journals_by_month[month] = Journal(self._open_month_store(month))
            return {
                (entry.run_id, entry.event.day): entry.event
                for entry in self._journals_by_month[month].list_entries(BudgetReserved)
            }

    def reserve_budget(
        self,
        run_id: str,
        day: str,
        compute_reservation: Callable[[ReservationTotals], BudgetReserved],
    ) -> BudgetReserved:
        """Record and return the result of `compute_reservation` for the current totals.

        Retry if the totals change before the write. Raise WriteConflict after MAX_ATTEMPTS.
        """
        month = day[:7]
        for attempt in range(MAX_ATTEMPTS):
            with self._lock:
                reservations = self.get_reservations(month)
                journal = self._journals_by_month.pop(month)
            reservations.pop((run_id, day), None)
            others = reservations.values()
            totals = ReservationTotals(
                day=Commitment.from_reservations(other for other in others if other.day == day),
                month=Commitment.from_reservations(others),
            )
            reservation = compute_reservation(totals)
            try:
                journal.append_events(reservation, run_id=run_id)
                journal.store.flush_writes()
            except WriteConflict:
                time.sleep(random.uniform(0, 0.05 * attempt))
            else:
                with self._lock:
                    self._journals_by_month[month] = journal
                return reservation
        raise WriteConflict(
            f"Could not reserve budget for run {run_id} on {day}: "
            f"{MAX_ATTEMPTS} ledger writes conflicted."
        )


class MonthlySpend(Struct, frozen=True, rename="camel"):
    month: str
    total_usd: float
    by_day: dict[str, float]
    by_recipe: dict[str, float]
    by_pull_request: dict[str, float]

    @classmethod
    def from_reservations(cls, month: str, reservations: Iterable[BudgetReserved]) -> MonthlySpend:
        charges = [reservation for reservation in reservations if reservation.spent_usd]
        charges.sort(key=lambda charge: charge.day)

        def sum_by_key(get_key: Callable[[BudgetReserved], str]) -> dict[str, float]:
            totals: dict[str, float] = {}
            for charge in charges:
                if key := get_key(charge):
                    totals[key] = totals.get(key, 0) + charge.spent_usd
            return totals

        return cls(
            month,
            sum(charge.spent_usd for charge in charges),
            sum_by_key(lambda charge: charge.day),
            sum_by_key(lambda charge: charge.recipe),
            sum_by_key(lambda charge: f"#{charge.issue_number}" if charge.issue_number else ""),
        )

    @property
    def breakdowns(self) -> dict[str, dict[str, float]]:
        """The non-empty breakdowns, by column title."""
        tables = {"Day": self.by_day, "Recipe": self.by_recipe, "Thread": self.by_pull_request}
        return {title: amounts for title, amounts in tables.items() if amounts}
