"""Parses and selects the versions of tools."""

import re
from collections.abc import Callable, Iterable

STABLE_VERSION_PATTERN = re.compile(r"(?:[v^~]|ruby-)?(\d{1,9}(?:\.\d{1,9}){0,3})(?:\.[x*])*")


def parse_version(text: str) -> tuple[int, ...]:
    """Return the numbers of a stable version such as "3.14" or "v22.x", or () for other text."""
    match = STABLE_VERSION_PATTERN.fullmatch(text.strip())
    return tuple(map(int, match[1].split("."))) if match else ()


def format_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def select_newest_version(
    texts: Iterable[str], is_allowed: Callable[[str], bool] = lambda _: True
) -> str:
    """Return the newest stable version in `texts` that `is_allowed`, normalized, or ""."""
    versions = sorted(filter(None, map(parse_version, texts)), reverse=True)
    return next(filter(is_allowed, map(format_version, versions)), "")
