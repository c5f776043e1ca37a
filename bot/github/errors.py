"""GitHub API errors, with hints on how to resolve them."""

import re

import msgspec
from msgspec import Struct

from bot.errors import ProofbotError

# The first pattern that matches a request path determines the required permission.
PERMISSION_BY_PATH_PATTERN = (
    (r"/check-runs", "checks"),
    (r"/status(es)?\b", "statuses"),
    (r"/actions/", "actions"),
    (r"/git/", "contents"),
    (r"/pulls\b", "pull-requests"),
    (r"/issues\b", "issues: {level}` or `pull-requests"),
)
HINT_BY_MESSAGE = frozendict(
    {
        "not permitted to create or approve pull requests": (
            'Enable "Allow GitHub Actions to create and approve pull requests" under Settings > '
            "Actions > General, or use an App's token."
        ),
        "bad credentials": "The token is invalid or has expired.",
        "json web token": "Check PROOFBOT_APP_ID and the App's private key.",
        "claim (": "Check the system clock.",
    }
)


class GitHubError(ProofbotError):
    """A failed request. `status` is the HTTP status, or 0 if there was no response."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_permanent(self) -> bool:
        """Whether the same request would fail again, even with a new token."""
        return not isinstance(self, GitHubUnavailable) and self.status != 401

    @property
    def is_not_found(self) -> bool:
        """Whether the resource does not exist, was deleted, or is hidden from the token."""
        return self.status in (404, 410)

    def has_message_text(self, text: str) -> bool:
        """Return whether the message contains `text`, ignoring case."""
        return text.lower() in str(self).lower()


class GitHubUnavailable(GitHubError):
    """GitHub is down or unreachable. A later retry may succeed."""


class AmbiguousWriteError(GitHubUnavailable):
    """The write may have taken effect. Check for its result before retrying."""


class ErrorDetailPayload(Struct):
    message: str = ""
    type: str = ""
    field: str = ""
    code: str = ""

    def __str__(self) -> str:
        return self.message or f"{self.field} {self.code}".strip()


class _ErrorPayload(Struct):
    message: str = ""
    errors: list[ErrorDetailPayload | str] | str = []


def build_response_error(method: str, path: str, status: int, body: str) -> GitHubError:
    reason = _parse_error_reason(body)
    message = f"GitHub returned {status} for {method} {path.partition('?')[0]}: {reason}."
    return GitHubError(f"{message} {_get_error_hint(method, path, status, reason)}".strip(), status)


def _parse_error_reason(body: str) -> str:
    try:
        payload = msgspec.json.decode(body, type=_ErrorPayload)
    except msgspec.DecodeError:
        return "the response is not a GitHub JSON error; check GITHUB_API_URL and any proxy"
    details = [payload.errors] if isinstance(payload.errors, str) else payload.errors
    reasons = (" ".join(str(detail).split()) for detail in (payload.message, *details))
    return "; ".join(reason.rstrip(".") for reason in reasons)


def _get_error_hint(method: str, path: str, status: int, reason: str) -> str:
    for message_text, hint in HINT_BY_MESSAGE.items():
        if message_text in reason.lower():
            return hint
    if status == 404:
        return "The resource does not exist, or the token cannot access it."
    if "not accessible by" not in reason:
        return ""
    level = "read" if method == "GET" else "write"
    relative_path = re.sub(r"^/repos/[^/]+/[^/]+", "", path)
    permissions = (
        name for pattern, name in PERMISSION_BY_PATH_PATTERN if re.search(pattern, relative_path)
    )
    permission = next(permissions, "metadata").format(level=level)
    return f"The token needs the permission `{permission}: {level}`."
