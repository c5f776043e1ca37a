"""Runs the App in the test process with short timings. As a script, runs one worker."""

import copy
import hmac
import json
import os

import sqlalchemy as sa

from bot.cancellation import CancellationToken, spawn_thread
from bot.runtime.signals import cancel_on_signals
from bot.server.context import ServerContext
from bot.server.job_keys import MAINTENANCE_JOB
from bot.server.jobs.thread_executor import ThreadJobExecutor
from bot.server.jobs.worker import JobWorker
from bot.server.settings import ServerTimings
from bot.server.web import create_web_app
from bot.storage import tables
from tests.support.cli_process import wait_until
lazy from bot.server.jobs.procrastinate_executor import ProcrastinateJobExecutor

SHORT_TIMINGS = ServerTimings(
    queue_poll_interval_sec=0.05, heartbeat_interval_sec=0.2, worker_timeout_sec=3
)


def make_kiro_recipe_file(name, *steps):
    return {f".kiro/workflows/{name}.workflow.json": json.dumps({"name": name, "steps": steps})}


def create_executor(worker):
    if not worker.server_context.settings.database_url:
        return ThreadJobExecutor(worker)
    return ProcrastinateJobExecutor(worker)


class InProcessApp:
    def __init__(self, fake_github, environ, **timings):
        self.fake_github = fake_github
        self.server_context = ServerContext(environ, copy.replace(SHORT_TIMINGS, **timings))
        self.web_client = create_web_app(
            self.server_context, fake_github.app.webhook_secret, lambda: None
        ).test_client()
        self._executor_future = None

    def start_worker(self):
        self._cancel = CancellationToken()
        self.worker = JobWorker(self.server_context, self._cancel)
        self._executor_future = spawn_thread(create_executor(self.worker).run_jobs)
        return self

    def stop_worker(self):
        if self._executor_future:
            self._cancel.request_cancellation()
            self._executor_future.result(60)
            self._executor_future = None
        self.server_context.database.engine.dispose()

    def post_signed_webhook(self, event_name, body, delivery_id="1"):
        digest = hmac.digest(self.fake_github.app.webhook_secret.encode(), body, "sha256").hex()
        headers = {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Delivery": delivery_id}
        return self.web_client.post(
            "/webhook", data=body, headers=headers | {"X-GitHub-Event": event_name}
        )

    def deliver_event(self, event, delivery_id="1"):
        body = json.dumps(event.build_app_payload(self.fake_github.app.installation_id)).encode()
        return self.post_signed_webhook(event.name, body, delivery_id).json["fate"]

    def list_table_rows(self, table_name):
        with self.server_context.database.begin_transaction() as connection:
            return connection.execute(sa.select(tables.metadata.tables[table_name])).all()

    @property
    def queued_jobs(self):
        """The job rows by name, excluding the periodic maintenance and polling jobs."""
        rows = self.list_table_rows("agenda")
        return {
            row.name: row
            for row in rows
            if not row.name.startswith((MAINTENANCE_JOB.name, "survey/"))
        }

    @property
    def run_statuses(self):
        return [
            run.status for run in self.server_context.topic_database.run_index.list_recent_runs(100)
        ]

    def wait_until_idle(self):
        list_stats = self.server_context.job_queue.list_queue_stats
        wait_until(
            lambda: not any(stats.working_count or stats.due_count for stats in list_stats())
        )


if __name__ == "__main__":
    with cancel_on_signals() as cancel:
        create_executor(JobWorker(ServerContext(os.environ, SHORT_TIMINGS), cancel)).run_jobs()
