"""`proofbot worker`: executes the App's jobs from a shared PostgreSQL queue."""

import logging
import os

import click

from bot.errors import InputError
from bot.runtime.signals import cancel_on_signals
from bot.server.context import ServerContext
from bot.server.credentials import merge_stored_credentials
from bot.server.jobs.worker import JobWorker
from bot.server.telemetry import configure_json_logging
from bot.server.web import create_monitoring_app, start_http_server

# Needs the `postgres` extra, so it must load after `ServerContext` has checked for that.
lazy from bot.server.jobs.procrastinate_executor import ProcrastinateJobExecutor

logger = logging.getLogger(__name__)


@click.command("worker")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Serve /healthz and /metrics on this port."
)
def run_worker(host: str, port: int | None) -> None:
    """Execute the jobs that `proofbot serve` has queued. Any number of workers can run at once."""
    environ = merge_stored_credentials(os.environ)
    if not environ.get("PROOFBOT_DATABASE_URL", "").strip():
        raise InputError(
            "A worker needs PostgreSQL: set PROOFBOT_DATABASE_URL. With SQLite, `proofbot serve` "
            "executes the runs itself."
        )
    configure_json_logging()
    server_context = ServerContext(environ)
    with cancel_on_signals() as cancel:
        worker = JobWorker(server_context, cancel)
        # A worker with no sandbox would reject runs that another worker could execute.
        if sandbox_error := worker.diagnose_sandbox():
            raise InputError(sandbox_error)
        executor = ProcrastinateJobExecutor(worker)
        if port:
            start_http_server(create_monitoring_app(server_context), host, port)
        logger.info("Processing up to %d topics at once.", server_context.settings.concurrency)
        executor.run_jobs()
