"""Masks registered secrets in the text that this process stores, displays and posts."""

import json
import math
import threading
import time
from typing import Any
from urllib.parse import quote

# Masking a shorter value would also mask ordinary words.
MIN_SECRET_CHARS = 6
MASK = "***"
# Twice the lifetime of a GitHub App's installation token.
TOKEN_MASK_TTL_SEC = 2 * 3600

# The Unix time until which each secret is masked.
_expiry_by_secret: dict[str, float] = {}
_lock = threading.Lock()


def register_secret(secret: str, ttl_sec: float = math.inf) -> None:
    """Mask `secret`, its lines, and its forms in JSON and in a URL, for `ttl_sec`.

    A server outlives its tokens.
    """
    if len(secret := secret.strip()) < MIN_SECRET_CHARS:
        return
    encodings = (json.dumps(secret)[1:-1], quote(secret, safe="", errors="surrogateescape"))
    parts = (part.strip() for part in (secret, *secret.splitlines(), *encodings))
    now = time.time()
    with _lock:
        for registered_secret, expires_at in list(_expiry_by_secret.items()):
            if expires_at < now:
                del _expiry_by_secret[registered_secret]
        for part in parts:
            if len(part) >= MIN_SECRET_CHARS:
                _expiry_by_secret[part] = max(now + ttl_sec, _expiry_by_secret.get(part, 0))


def mask_secrets(text: str) -> str:
    for secret in _list_secrets():
        text = text.replace(secret, MASK)
    return text


def mask_cut_secrets(head: str, tail: str) -> tuple[str, str]:
    """Mask the part of a secret at the end of `head` or the start of `tail`, which were cut."""
    for secret in _list_secrets():
        for length in range(len(secret), MIN_SECRET_CHARS - 1, -1):
            if head.endswith(secret[:length]):
                head = head[:-length] + MASK
            if tail.startswith(secret[-length:]):
                tail = MASK + tail[length:]
    return head, tail


def mask_json_secrets(value: Any) -> Any:
    """Return the decoded JSON `value` with the secrets in its string values masked."""
    if isinstance(value, dict):
        return {key: mask_json_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_json_secrets(item) for item in value]
    return mask_secrets(value) if isinstance(value, str) else value


def _list_secrets() -> list[str]:
    """Return the longest first, since it may contain another."""
    with _lock:
        return sorted(_expiry_by_secret, key=len, reverse=True)
