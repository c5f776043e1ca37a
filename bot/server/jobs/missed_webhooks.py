"""Recovers failed webhook deliveries from GitHub's delivery log."""

import logging
import time
from datetime import datetime
from itertools import takewhile

from msgspec import Raw, Struct

from bot.cancellation import CancellationToken
from bot.github.errors import GitHubError
from bot.server.context import ServerContext
from bot.server.webhook import receive_webhook

DELIVERIES_PATH = "/app/hook/deliveries"
CURSOR_TIMESTAMP_KEY = "deliveries"
# Prevents a server with a new database from executing old commands.
INITIAL_LOOKBACK_SEC = 3600
# A delivery can appear in the log some time after the attempt.
OVERLAP_SEC = 600

log = logging.getLogger(__name__)


class _DeliveryPayload(Struct):
    """One delivery attempt. All attempts for a webhook share a `guid`."""

    id: int
    guid: str
    event: str
    delivered_at: datetime
    status_code: int


class _DeliveryRequestPayload(Struct):
    payload: Raw


class _DeliveryDetailsPayload(Struct):
    request: _DeliveryRequestPayload


def recover_missed_webhooks(server_context: ServerContext, cancel: CancellationToken) -> None:
    """Store the webhooks whose delivery has failed since the previous call.

    This costs one request per 100 deliveries, plus one per failed webhook.
    """
    timestamp_store, now = server_context.timestamp_store, time.time()
    cursor = timestamp_store.get_timestamp(CURSOR_TIMESTAMP_KEY) or now - INITIAL_LOOKBACK_SEC
    since = cursor - OVERLAP_SEC
    newest_first = server_context.github_app.client.iter_linked_resources(
        DELIVERIES_PATH, _DeliveryPayload
    )
    deliveries = list(
        takewhile(lambda delivery: delivery.delivered_at.timestamp() > since, newest_first)
    )
    delivered_guids = {
        delivery.guid for delivery in deliveries if 200 <= delivery.status_code < 300
    }
    for delivery in reversed(deliveries):
        cancel.raise_if_cancelled()
        timestamp_key = f"delivery/{delivery.guid}"
        if (
            delivery.guid not in delivered_guids
            and timestamp_store.get_timestamp(timestamp_key) is None
        ):
            _recover_delivery(server_context, delivery)
            timestamp_store.add_timestamp(timestamp_key)
    timestamp_store.set_timestamp(CURSOR_TIMESTAMP_KEY, now)


def _recover_delivery(server_context: ServerContext, delivery: _DeliveryPayload) -> None:
    try:
        details = server_context.github_app.client.get_resource(
            f"{DELIVERIES_PATH}/{delivery.id}", _DeliveryDetailsPayload
        )
    except GitHubError as error:
        if error.status != 404:
            raise
        log.warning("Webhook %s is no longer in GitHub's delivery log.", delivery.guid)
        return
    body = bytes(details.request.payload)
    if receive_webhook(server_context, delivery.event, body) == "stored":
        server_context.metrics.webhook_counter.labels("recovered").inc()
        log.info("Recovered the %s webhook %s.", delivery.event, delivery.guid)
