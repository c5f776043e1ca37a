"""`proofbot serve`: runs the GitHub App's server."""

import logging
import os
import threading
from contextlib import suppress

import click

from bot.cancellation import CancellationError
from bot.masking import register_secret
from bot.runtime.signals import cancel_on_signals
from bot.server.context import ServerContext
from bot.server.credentials import merge_stored_credentials
from bot.server.jobs.thread_executor import ThreadJobExecutor
from bot.server.jobs.worker import JobWorker
from bot.server.settings import read_required_variable
from bot.server.telemetry import configure_json_logging
from bot.server.web import create_web_app, start_http_server

logger = logging.getLogger(__name__)


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=8080, show_default=True)
def serve_app(host: str, port: int) -> None:
    """Receive GitHub's webhooks and serve the dashboard. With SQLite, also execute the runs."""
    environ = merge_stored_credentials(os.environ)
    webhook_secret = read_required_variable(environ, "PROOFBOT_WEBHOOK_SECRET")
    register_secret(webhook_secret)
    configure_json_logging()
    server_context = ServerContext(environ)
    with cancel_on_signals() as cancel:
        uses_sqlite = not server_context.settings.database_url
        executor = _create_executor(JobWorker(server_context, cancel)) if uses_sqlite else None
        notify_executor = executor.notify_job_available if executor else lambda: None
        web_app = create_web_app(server_context, webhook_secret, notify_executor)
        start_http_server(web_app, host, port)
        accounts = ", ".join(sorted(server_context.allowed_accounts))
        logger.info("Serving %s on %s, port %d.", accounts, host, port)
        if executor:
            executor.run_jobs()
        else:
            with suppress(CancellationError):
                cancel.sleep_unless_cancelled(threading.TIMEOUT_MAX)


def _create_executor(worker: JobWorker) -> ThreadJobExecutor:
    # With no sandbox the server still starts, so that it can reject each run with the reason.
    if sandbox_error := worker.diagnose_sandbox():
        logger.error("No run can start. %s", sandbox_error)
    return ThreadJobExecutor(worker)
