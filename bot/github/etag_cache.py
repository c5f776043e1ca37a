"""The cache for conditional requests, whose 304 responses do not count against the rate limit.

It is not persisted, because an ETag is specific to a token and each Actions job has a new token.
"""

import threading

from cachetools import LRUCache
from msgspec import Struct

MAX_CACHE_CHARS = 100_000
# A larger response would evict most of the others.
MAX_ENTRY_CHARS = MAX_CACHE_CHARS // 2


class CachedResponse(Struct, frozen=True):
    """`body` is JSON that contains only the fields that the caller decodes."""

    etag: str
    body: str


class ETagCache:
    """A thread-safe LRU cache of responses, limited to MAX_CACHE_CHARS in total."""

    def __init__(self) -> None:
        self._responses: LRUCache[str, CachedResponse] = LRUCache(
            MAX_CACHE_CHARS, getsizeof=_count_response_chars
        )
        self._lock = threading.Lock()

    def get_response(self, key: str) -> CachedResponse | None:
        with self._lock:
            return self._responses.get(key)

    def store_response(self, key: str, response: CachedResponse) -> None:
        """Cache `response` under `key`. If it is too large, only remove the outdated entry."""
        with self._lock:
            if _count_response_chars(response) <= MAX_ENTRY_CHARS:
                self._responses[key] = response
            else:
                self._responses.pop(key, None)


def _count_response_chars(response: CachedResponse) -> int:
    return len(response.etag) + len(response.body)
