"""Classifies model API errors as retryable or permanent."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

import anthropic
import httpx2

from bot.masking import mask_secrets
from bot.model.protocol import ContextWindowExceeded, ModelError

# A mid-stream error arrives with HTTP 200, so its status is inferred from its type.
STATUS_BY_ERROR_TYPE: Mapping[str | None, int] = frozendict(
    {
        "invalid_request_error": 400,
        "authentication_error": 401,
        "billing_error": 402,
        "permission_error": 403,
        "not_found_error": 404,
        "request_too_large": 413,
        "rate_limit_error": 429,
    }
)
CONTEXT_OVERFLOW_PATTERN = (
    r"(prompt|input) is too long|exceeds? (the )?context|context.(window|length)"
)
BILLING_HINT = (
    "Add credit, or raise the spend limit, in the provider's console; then retry the run."
)
HINTS_BY_PATTERN = frozendict(
    {
        r"retention": "Enable 30-day data retention for the organization, or set another `model`.",
        r"credit balance|billing|(spend|usage).limit": BILLING_HINT,
        r"model identifier|inference profile": "Set `model` to the Bedrock id; see docs/models.md.",
    }
)
HINTS_BY_STATUS = frozendict(
    {
        401: "Check whether the credential (ANTHROPIC_API_KEY, or your provider's) was revoked.",
        402: BILLING_HINT,
        403: "Check that this credential may use this model, from this region.",
        404: "Check the model's id: `model` in .github/proofbot.yml, or the recipe's `modelId`.",
    }
)
MAX_ERROR_CHARS = 500


@dataclass(frozen=True)
class RetryableError:
    """A transient failure. `retry_after_sec` is the delay that the API requested."""

    reason: str
    retry_after_sec: float = 0


def classify_error(error: Exception, model: str) -> RetryableError:
    """Return a RetryableError if `error` is transient, and raise ModelError if it is permanent."""
    match error:
        case anthropic.APIStatusError():
            return _classify_status_error(error, model)
        case anthropic.APITimeoutError():
            return RetryableError("the request timed out")
        case anthropic.APIConnectionError():
            cause = _sanitize_error_text(error.__cause__ or error)
            return RetryableError(f"the connection failed: {cause}")
        case anthropic.WorkloadIdentityError(status_code=int(code)) if _is_retryable_status(code):
            return RetryableError(f"the identity token exchange returned HTTP {code}")
        case anthropic.AnthropicError():
            raise build_authentication_error(error) from error
        case _:
            return RetryableError(_sanitize_error_text(error))


def build_authentication_error(error: Exception) -> ModelError:
    return ModelError(f"Authentication with the model API failed: {_sanitize_error_text(error)}")


def _classify_status_error(error: anthropic.APIStatusError, model: str) -> RetryableError:
    status = error.status_code
    if status == 200:
        status = STATUS_BY_ERROR_TYPE.get(error.type, 500)
    api_message = _sanitize_error_text(error.api_message or error.message).rstrip(".")
    # The monthly spend limit also returns 429, but a retry would not succeed.
    if _is_retryable_status(status) and "spend_limit" not in (error.error_code or ""):
        reason = "rate limit exceeded" if status == 429 else f"HTTP {status}"
        return RetryableError(
            f"{reason}: {api_message}", _parse_retry_after(error.response.headers)
        )
    cause = f"{error.error_code} {api_message}".lower()
    if status == 413 or (status == 400 and re.search(CONTEXT_OVERFLOW_PATTERN, cause)):
        raise ContextWindowExceeded(
            f"The prompt is too long for {model}: {api_message}."
        ) from error
    matching_hints = (
        hint for pattern, hint in HINTS_BY_PATTERN.items() if re.search(pattern, cause)
    )
    hint = next(matching_hints, HINTS_BY_STATUS.get(status, ""))
    message = f"The API rejected a request to {model} (HTTP {status}): {api_message}. {hint}"
    raise ModelError(message.strip()) from error


def _is_retryable_status(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _parse_retry_after(headers: httpx2.Headers) -> float:
    """Return the delay in seconds from `Retry-After`, which is a number or an HTTP date."""
    value = headers.get("retry-after", "")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
        return float(value)
    date = parsedate_tz(value)
    return mktime_tz(date) - time.time() if date else 0


def _sanitize_error_text(error: object) -> str:
    """Mask and truncate `error`: a gateway can return a whole HTML page, or echo the API key."""
    return " ".join(mask_secrets(str(error)).split())[:MAX_ERROR_CHARS]
