"""Detects credential files by their name or their content."""

import mmap
import re
from collections.abc import Iterable
from pathlib import Path

from bot.masking import MIN_SECRET_CHARS

CREDENTIAL_PATH = re.compile(
    r"(^|/)(\.env[^/]*|[^/]+\.(env|p12|pfx|jks|keystore|ppk)|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|\.aws/credentials)$"
)
EXAMPLE_PATH = re.compile(r"(^|[./_-])(example|sample|template|dist|defaults)(\.env)?$")
VIRTUAL_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
# The header alone also occurs in source code that parses keys, so a base64 body must follow.
PRIVATE_KEY = re.compile(
    rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----[^\"']{0,200}?[A-Za-z0-9+/]{40}"
)


def find_credential_files(root: Path, paths: Iterable[str], secrets: Iterable[str]) -> list[str]:
    """Return the `paths` that are named like credentials, or contain a private key or a secret."""
    values = [value.strip().encode() for value in secrets if len(value.strip()) >= MIN_SECRET_CHARS]
    return sorted(
        path
        for path in paths
        if _has_credential_name(root, path) or _contains_secret(root / path, values)
    )


def _has_credential_name(root: Path, path: str) -> bool:
    if EXAMPLE_PATH.search(path):
        return False
    return bool(CREDENTIAL_PATH.search(path)) or _is_in_env_directory(root, path)


def _is_in_env_directory(root: Path, path: str) -> bool:
    """Return whether a parent of `path` is named `.env*`, and none is a virtual environment."""
    parents = Path(path).parents[:-1]
    return any(
        parent.name.startswith(".env") and not EXAMPLE_PATH.search(parent.name)
        for parent in parents
    ) and not any(
        (root / parent / marker).exists()
        for parent in parents
        for marker in VIRTUAL_ENVIRONMENT_MARKERS
    )


def _contains_secret(path: Path, values: list[bytes]) -> bool:
    # Git stores only the target of a symbolic link, and skips a file that it cannot read.
    if not path.is_file(follow_symlinks=False):
        return False
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            return bool(PRIVATE_KEY.search(content)) or any(
                content.find(value) >= 0 for value in values
            )
    except PermissionError, ValueError:  # mmap raises ValueError for an empty file
        return False
