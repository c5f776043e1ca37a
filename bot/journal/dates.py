"""UTC calendar days, by which budgets and cost reports are grouped."""

import time

DAY_SEC = 86_400


def format_utc_date(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(timestamp))
