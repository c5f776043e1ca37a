"""Enforces a bot's daily budget, which its coordinator and its workers share."""

import copy
import time
from collections.abc import Callable

from bot.bots.events import BotResumed
from bot.bots.keys import find_owning_bot
from bot.bots.state import Bot
from bot.engine.budget.ledger import (
    BudgetReserved,
    Commitment,
    GroupLimit,
    Ledger,
    ReservationTotals,
)
from bot.errors import WaitSuspension
from bot.journal.dates import DAY_SEC

# Stored in workers' reports and compared on import, so this text must not change.
BUDGET_WAIT_REASON = "Tomorrow, or a `resume` of the bot: its budget for the day is spent."


class BotBudgetExhausted(WaitSuspension):
    def __init__(self) -> None:
        super().__init__(BUDGET_WAIT_REASON, compute_next_midnight())


def compute_next_midnight() -> float:
    """Return the Unix time of the next midnight in UTC."""
    return (time.time() // DAY_SEC + 1) * DAY_SEC


class BotBudget(Ledger):
    """A ledger that also applies a bot's daily budget.

    `get_bot` returns the bot's current state. The budget does not apply to other runs in a worker's
    topic.
    """

    def __init__(self, ledger: Ledger, get_bot: Callable[[], Bot]) -> None:
        self._ledger = ledger
        self._get_bot = get_bot

    def get_reservations(self, month: str) -> dict[tuple[str, str], BudgetReserved]:
        return self._ledger.get_reservations(month)

    def reserve_budget(
        self,
        run_id: str,
        day: str,
        compute_reservation: Callable[[ReservationTotals], BudgetReserved],
    ) -> BudgetReserved:
        def compute_limited_reservation(totals: ReservationTotals) -> BudgetReserved:
            limits = (self._build_limit(run_id, day),) if find_owning_bot(run_id) else ()
            return compute_reservation(copy.replace(totals, group_limits=limits))

        return self._ledger.reserve_budget(run_id, day, compute_limited_reservation)

    def _build_limit(self, run_id: str, day: str) -> GroupLimit:
        """Return the budget for `day`, with the reservations of the bot's other runs."""
        bot = self._get_bot()
        others = Commitment.from_reservations(
            reservation
            for (other_run_id, _), reservation in self.get_reservations(day[:7]).items()
            if reservation.day == day
            and other_run_id != run_id
            and find_owning_bot(other_run_id) == bot.name
        )
        definition = bot.definition_event.definition
        grant_count = 1 + bot.log.list_events(BotResumed).count(BotResumed(day))
        limit_usd = definition.budget.day_usd * grant_count if definition else 0
        return GroupLimit(limit_usd, others, BotBudgetExhausted)
