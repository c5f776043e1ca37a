"""Short digests, for ids and cache keys. Many are stored, so the algorithm must not change."""

import hashlib


def compute_short_digest(data: str | bytes, length: int = 16) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 of `data`."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()[:length]
