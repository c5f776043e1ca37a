"""Serves the App's HTTP endpoints: /webhook, /healthz, /metrics and the dashboard."""

import logging
from collections.abc import Callable, Mapping

from flask import Flask, request
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from waitress.server import create_server

from bot.bots.index import BotRecord
from bot.cancellation import spawn_thread
from bot.dashboard.app import mount_dashboard
from bot.dashboard.github_auth import create_authenticator
from bot.errors import InputError
from bot.journal.store import DatabaseError
from bot.server.context import ServerContext
from bot.server.job_keys import MAINTENANCE_JOB, TOPIC_QUEUE
from bot.server.webhook import WebhookOutcome, has_valid_signature, receive_webhook
from bot.storage.job_queue import Job
from bot.storage.run_index import RunRecord

# GitHub's limit on the size of a webhook payload.
MAX_BODY_BYTES = 25 * 2**20
HTTP_THREAD_COUNT = 16
HTTP_STATUS_BY_OUTCOME: Mapping[WebhookOutcome, int] = frozendict(
    {"stored": 202, "malformed": 400, "unsigned": 401}
)

log = logging.getLogger(__name__)


def create_monitoring_app(server_context: ServerContext) -> Flask:
    app = Flask(__name__, static_folder=None)

    @app.get("/healthz")
    def check_health() -> ResponseReturnValue:
        # The result is irrelevant: the query raises DatabaseError during an outage.
        server_context.job_queue.has_job(MAINTENANCE_JOB)
        return {"status": "ok"}

    @app.get("/metrics")
    def get_metrics() -> ResponseReturnValue:
        body = generate_latest(server_context.metrics.registry)
        return body, {"Content-Type": CONTENT_TYPE_LATEST}

    @app.errorhandler(DatabaseError)
    def handle_database_error(error: DatabaseError) -> ResponseReturnValue:
        log.error("%s", error)
        return {"status": "The database is unavailable."}, 503

    return app


def create_web_app(
    server_context: ServerContext, webhook_secret: str, notify_executor: Callable[[], None]
) -> Flask:
    """Create the full app. `notify_executor` is called whenever a job becomes due."""
    app = create_monitoring_app(server_context)

    @app.post("/webhook")
    def handle_webhook() -> ResponseReturnValue:
        body, headers = request.get_data(), request.headers
        outcome: WebhookOutcome = "unsigned"
        if has_valid_signature(webhook_secret, body, headers.get("X-Hub-Signature-256", "")):
            outcome = receive_webhook(server_context, headers.get("X-GitHub-Event", ""), body)
        server_context.metrics.webhook_counter.labels(outcome).inc()
        if outcome == "stored":
            notify_executor()
        elif outcome in ("malformed", "unlisted"):
            log.warning(
                "Rejected a webhook as %s.",
                outcome,
                extra={"delivery": headers.get("X-GitHub-Delivery")},
            )
        return {"fate": outcome}, HTTP_STATUS_BY_OUTCOME.get(outcome, 200)

    def schedule_topic(record: RunRecord | BotRecord) -> None:
        server_context.job_queue.schedule_job(Job(record.topic, TOPIC_QUEUE, record.repository))
        notify_executor()

    authenticator = create_authenticator(
        server_context.resources.environ, server_context.has_write_access
    )
    mount_dashboard(
        app, server_context.topic_database, authenticator, schedule_topic, schedule_topic
    )
    return app


def start_http_server(app: Flask, host: str, port: int) -> None:
    """Serve `app` in a background thread until the process exits."""
    try:
        server = create_server(
            app,
            host=host,
            port=port,
            threads=HTTP_THREAD_COUNT,
            max_request_body_size=MAX_BODY_BYTES + 1,
            connection_limit=500,
            asyncore_use_poll=True,  # select() fails on file descriptors above 1023
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}") from error
    spawn_thread(server.run)
