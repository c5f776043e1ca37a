"""Schedules concurrent model requests to maximize prompt cache hits.

The API caches a prefix only when its response starts, and bills earlier requests in full. So
requests with the same long prefix wait until the first of them, the leader, gets a response.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

import msgspec

from bot.cancellation import CancellationToken
from bot.model.protocol import ModelRequest

# For a shorter prefix, the added latency outweighs the saving.
MIN_SHARED_PREFIX_CHARS = 8000
# A burst of connections can overflow a gateway's queue, and a dropped one is retried after 1 s.
MIN_REQUEST_INTERVAL_SEC = 0.015


class RequestScheduler:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leaders: dict[bytes, Future[None]] = {}
        self._next_request_at = 0.0

    @contextmanager
    def schedule_request(
        self, request: ModelRequest, cancel: CancellationToken
    ) -> Iterator[Callable[[], None]]:
        """Wait for the leader of `request`, and yield a callback for the start of the response."""
        prefix_hash = _hash_shared_prefix(request)
        response_started: Future[None] = Future()
        with self._lock:
            leader = (
                self._leaders.setdefault(prefix_hash, response_started)
                if prefix_hash
                else response_started
            )

        def release_followers() -> None:
            with self._lock:
                if self._leaders.get(prefix_hash) is response_started:
                    self._leaders.pop(prefix_hash).set_result(None)

        if leader is not response_started:
            cancel.wait_for_result(leader)
        try:
            self._throttle_request()
            yield release_followers
        finally:
            release_followers()

    def _throttle_request(self) -> None:
        with self._lock:
            now = time.monotonic()
            start_at = max(now, self._next_request_at)
            self._next_request_at = start_at + MIN_REQUEST_INTERVAL_SEC
        time.sleep(start_at - now)


def _hash_shared_prefix(request: ModelRequest) -> bytes:
    """Return a hash of the prefix of `request`, or b"" if it is not worth waiting for."""
    first_block = request.messages[0]["content"][0]
    if len(request.messages) > 1 or len(first_block.get("text", "")) < MIN_SHARED_PREFIX_CHARS:
        return b""
    prefix = (request.model, request.effort, request.system, request.tools, first_block)
    return hashlib.sha256(msgspec.json.encode(prefix)).digest()
