"""Identifies Proofbot's comments by a hidden marker, and its checks by name."""

import re
from urllib.parse import quote, unquote

CHECK_NAME = "proofbot"

# Matched only at the start of a body, where quoted or generated text cannot appear.
_MARKER_PATTERN = re.compile(r"<!-- proofbot:(\S+) -->")


def prepend_marker(marker: str, body: str) -> str:
    return f"<!-- proofbot:{quote(marker, safe=':,/')} -->\n{body}"


def parse_marker(body: str) -> str | None:
    match = _MARKER_PATTERN.match(body)
    return unquote(match[1]) if match else None


def is_proofbot_check_name(name: str) -> bool:
    """Return whether a check, status or workflow `name` is `proofbot` or `proofbot/RECIPE`."""
    return name.partition("/")[0].strip().lower() == CHECK_NAME
