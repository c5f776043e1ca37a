"""Throttles writes, and parses GitHub's rate limit responses."""

import re
import threading
from collections.abc import Mapping

# The delay before each retry of an API request or a git command.
RETRY_DELAYS_SEC = (0.3, 1, 3)
# Together, these stay within GitHub's limit of 80 content-creating requests per minute.
MAX_BURST_WRITES = 20
WRITE_INTERVAL_SEC = 1
# GitHub's documented delay for a response that specifies none.
DEFAULT_RETRY_AFTER_SEC = 60


class WriteRateLimiter:
    """A leaky bucket that allows MAX_BURST_WRITES at once, then one per WRITE_INTERVAL_SEC."""

    def __init__(self) -> None:
        self._bucket_empty_at = 0.0
        self._lock = threading.Lock()

    def reserve_write(self, now: float) -> float:
        """Reserve a slot for one write at time `now`, and return the seconds to wait for it."""
        with self._lock:
            self._bucket_empty_at = max(self._bucket_empty_at, now) + WRITE_INTERVAL_SEC
            return max(0, self._bucket_empty_at - now - MAX_BURST_WRITES * WRITE_INTERVAL_SEC)


def parse_rate_limit_delay(
    status: int, headers: Mapping[str, str], body: str, now: float
) -> float | None:
    """Return the seconds to wait if the response reports a rate limit, and otherwise None."""
    retry_after = headers.get("retry-after", "")
    reset_at = headers.get("x-ratelimit-reset", "")
    is_quota_exhausted = headers.get("x-ratelimit-remaining") == "0"
    is_rate_limit_403 = status == 403 and (
        retry_after or is_quota_exhausted or re.search("rate limit|abuse", body, re.I)
    )
    if status != 429 and not is_rate_limit_403:
        return None
    if retry_after.isdecimal():
        return int(retry_after)
    if is_quota_exhausted and reset_at.isdecimal():
        return max(int(reset_at) - now, 0) + 1
    return DEFAULT_RETRY_AFTER_SEC
