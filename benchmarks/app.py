"""Load-tests `proofbot serve` on SQLite, with its workers running."""

import hmac
import json
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import psutil
import sqlalchemy as sa

from benchmarks.harness import Harness
from benchmarks.results import CountRow, ResultRow
from bot.server.job_keys import build_topic_job
from bot.storage import tables
from bot.storage.database import Database
from bot.storage.job_queue import JobQueue
from tests.support.cli_process import CliProcess, wait_until
from tests.support.github import FakeGitHub
from tests.support.samples import PASSING_REPOSITORY

REPOSITORY = "acme/shop"
SENDER_COUNT = 32
WEBHOOKS_PER_SEC = 200
DURATION_SEC = 20
WAITING_RUN_COUNT = 10_000


class ServerUnderTest:
    """A server with one run that waits at a watch."""

    def __init__(self, cli_process: CliProcess, fake_github: FakeGitHub) -> None:
        self.cli_process = cli_process
        self.fake_github = fake_github
        self.repo = fake_github.create_repo(REPOSITORY, PASSING_REPOSITORY)
        self.pull = self.repo.open_pull("feature", {"value.txt": "2\n"})
        self.process, self.url = cli_process.start_server(fake_github)
        self.database = Database.from_sqlite_file(
            Path(cli_process.env["PROOFBOT_HOME"]) / "proofbot.db"
        )
        self.job_queue = JobQueue(self.database)
        fake_github.deliver_webhook(
            f"{self.url}/webhook", self.pull.post_comment("/proofbot watch")
        )
        self.wait_until_idle()

    def wait_until_idle(self) -> None:
        wait_until(
            lambda: (
                not any(
                    stats.working_count or stats.due_count
                    for stats in self.job_queue.list_queue_stats()
                )
            ),
            600,
        )

    def count_rows(self, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
        with self.database.begin_transaction() as connection:
            query = sa.select(sa.func.count()).select_from(table).where(*conditions)
            return connection.execute(query).scalar_one()


def measure_waiting_runs(server: ServerUnderTest, run_count: int) -> dict[str, float]:
    """Measure the idle cost of `run_count` waiting runs.

    The one real run is copied in the database, because creating each would take hours.
    """
    process = psutil.Process(server.process.pid)
    initial_rss = process.memory_info().rss
    initial_thread_count = process.num_threads()
    source_topic = build_topic_job(REPOSITORY, "1").name
    with server.database.begin_transaction() as connection:
        copied_tables = (tables.events, tables.blobs, tables.runs)
        rows_by_table = {
            table: connection.execute(table.select().where(table.c.topic == source_topic)).all()
            for table in copied_tables
        }
    for number in range(2, run_count + 2):
        job = build_topic_job(REPOSITORY, str(number))
        with server.database.begin_transaction() as connection:
            for table, rows in rows_by_table.items():
                overrides = {"topic": job.name} | (
                    {"id": str(number)} if table is tables.runs else {}
                )
                for row in rows:
                    connection.execute(table.insert(), row._asdict() | overrides)
            server.job_queue.schedule_job(job, time.time() + 3600)
    process.cpu_percent()
    time.sleep(5)
    return {
        "waiting": server.count_rows(tables.runs, tables.runs.c.status == "waiting"),
        "addedMb": round((process.memory_info().rss - initial_rss) / 2**20, 1),
        "addedThreads": process.num_threads() - initial_thread_count,
        "idleCpuPercent": process.cpu_percent(),
    }


def measure_webhooks(server: ServerUnderTest, rate: int, duration_sec: int) -> dict[str, float]:
    """Send `rate` webhooks per second, and return the losses and latencies.

    Latency is measured from each request's scheduled time, to avoid coordinated omission.
    """
    issue = server.repo.open_issue("A busy thread", "")
    payload = issue.post_comment("Just talk.").build_app_payload(
        server.fake_github.app.installation_id
    )
    bodies = [
        json.dumps(payload | {"comment": payload["comment"] | {"id": index}}).encode()
        for index in range(rate * duration_sec)
    ]
    secret = server.fake_github.app.webhook_secret.encode()
    thread_state = threading.local()
    is_webhook = tables.timestamps.c.name.startswith("webhook/")
    initial_count = server.count_rows(tables.timestamps, is_webhook)
    start_time = time.monotonic() + 0.5

    def send_webhook(index: int) -> float:
        if not hasattr(thread_state, "connection"):
            thread_state.connection = HTTPConnection(server.url.removeprefix("http://"))
        signature = f"sha256={hmac.digest(secret, bodies[index], 'sha256').hex()}"
        headers = {"X-GitHub-Event": "issue_comment", "X-Hub-Signature-256": signature}
        due_at = start_time + index / rate
        time.sleep(max(due_at - time.monotonic(), 0))
        thread_state.connection.request("POST", "/webhook", bodies[index], headers)
        thread_state.connection.getresponse().read()
        return (time.monotonic() - due_at) * 1000

    with ThreadPoolExecutor(SENDER_COUNT) as executor:
        percentiles = statistics.quantiles(executor.map(send_webhook, range(len(bodies))), n=100)
    server.wait_until_idle()
    return {
        "sent": len(bodies),
        "lost": len(bodies) - (server.count_rows(tables.timestamps, is_webhook) - initial_count),
        "unrouted": server.count_rows(tables.inbox),
        "p50Ms": round(percentiles[49], 1),
        "p99Ms": round(percentiles[98], 1),
    }


def measure_app_load(harness: Harness) -> Iterator[ResultRow]:
    with harness.create_fixture() as fixture:
        server = ServerUnderTest(fixture.cli_process, fixture.fake_github)
        webhook_stats = measure_webhooks(server, WEBHOOKS_PER_SEC, DURATION_SEC)
        run_stats = measure_waiting_runs(server, WAITING_RUN_COUNT)
    label = f"The App, {WEBHOOKS_PER_SEC} webhooks a second"
    lost_count = webhook_stats["lost"] + webhook_stats["unrouted"]
    yield CountRow(
        f"{label}: lost", f"{lost_count} of {webhook_stats['sent']:,}", "", "none", not lost_count
    )
    yield CountRow(
        f"{label}: median and 99th percentile", "{p50Ms} and {p99Ms} ms".format(**webhook_stats)
    )
    cost_template = "{addedMb} MB and {addedThreads} threads more, {idleCpuPercent}% of a core"
    yield CountRow(
        f"The App, {run_stats['waiting']:,} waiting runs", cost_template.format(**run_stats)
    )
