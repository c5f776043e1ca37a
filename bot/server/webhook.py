"""Verifies and stores an incoming webhook, without any request to GitHub."""

import copy
import hmac
from typing import Any, Literal

import msgspec

from bot.digests import compute_short_digest
from bot.errors import InputError
from bot.github.webhooks import WebhookPayload, parse_webhook_event
from bot.server.context import ServerContext
from bot.server.repositories import IdentityPayload

type WebhookOutcome = Literal["stored", "repeated", "ignored", "unlisted", "malformed", "unsigned"]

# Only the Action handles these events. The App would receive them for unrelated workflows.
ACTION_ONLY_EVENTS = ("schedule", "workflow_dispatch")


def has_valid_signature(secret: str, body: bytes, signature: str) -> bool:
    expected = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    return hmac.compare_digest(expected.encode(), signature.encode())


def receive_webhook(server_context: ServerContext, event_name: str, body: bytes) -> WebhookOutcome:
    """Parse and store `body`, which the caller must have authenticated, and return the outcome."""
    try:
        payload = msgspec.json.decode(body, type=dict[str, Any])
        webhook_event = parse_webhook_event(event_name, payload)
        if webhook_event is None or event_name in ACTION_ONLY_EVENTS:
            return "ignored"
        if not server_context.is_repository_allowed(webhook_event.repository):
            return "unlisted"
        source = msgspec.convert(payload["repository"], IdentityPayload)
    except msgspec.DecodeError, UnicodeDecodeError, InputError:
        return "malformed"
    identity = source.convert_to_identity(webhook_event.installation_id)
    webhook_event = copy.replace(
        webhook_event,
        id=_compute_payload_digest(payload),
        repository=server_context.repository_registry.register_webhook_source(identity),
    )
    is_new = server_context.webhook_store.store_event(webhook_event)
    return "stored" if is_new else "repeated"


def _compute_payload_digest(payload: WebhookPayload) -> str:
    """Return an id for deduplication, from the canonical JSON of `payload`.

    The delivery id is not signed, and GitHub's delivery log reformats the raw body.
    """
    return compute_short_digest(msgspec.json.encode(payload, order="sorted"), 32)
