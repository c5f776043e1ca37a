"""Computes how much of the run, day and month budgets a run may still reserve."""

import math
from dataclasses import dataclass
from typing import Literal

from bot.config.settings import BudgetConfig
from bot.engine.budget.ledger import Commitment
from bot.engine.user_input import find_input, request_input
from bot.errors import PauseSuspension
from bot.journal.journal import ScopedLog

type Period = Literal["run", "day", "month"]


@dataclass(frozen=True)
class BudgetLimits:
    """`resume` extends `budget`, but never `operator_limit`. `log` records the extensions."""

    log: ScopedLog
    budget: BudgetConfig
    operator_limit: BudgetConfig | None

    def compute_remaining_usd(self, period: Period, period_key: str, used: Commitment) -> float:
        """Return the part of the budget for `period` that is neither spent nor reserved.

        Raise PauseSuspension if the budget is spent.
        """
        operator_limit_usd: float = getattr(self.operator_limit, f"{period}_usd", math.inf)
        if used.spent_usd >= operator_limit_usd:
            raise PauseSuspension(
                f"The operator limit of ${operator_limit_usd:g} per {period} is reached."
            )
        limit_usd: float = getattr(self.budget, f"{period}_usd")
        if not limit_usd:
            raise PauseSuspension(f"A new run: this run's config allows $0 per {period}.")
        # One extension reaches the next multiple of the limit, however large the overshoot is.
        extension_count = int(used.reserved_usd // limit_usd)
        if not find_input(self.log, _format_extension_key(period_key, extension_count)):
            extension_count = int(used.spent_usd // limit_usd)
        if extension_count:
            message = (
                f"A budget extension: the budget of ${limit_usd:g} per {period} is spent. "
                f"Use `resume` to allow up to ${limit_usd:g} more."
            )
            key = _format_extension_key(period_key, extension_count)
            request_input(self.log, key, "allowance", message)
        return min(limit_usd * (extension_count + 1), operator_limit_usd) - used.reserved_usd


def _format_extension_key(period_key: str, extension_count: int) -> str:
    return f"budget/{period_key}/{extension_count}"
