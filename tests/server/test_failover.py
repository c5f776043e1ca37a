import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import sqlalchemy as sa

from bot.engine.user_input import InputRequested
from bot.journal.journal import Journal
from bot.journal.store import WriteConflict
from bot.server.jobs.lease import JobLeaseGuard
from bot.server.jobs.procrastinate_executor import migrate_procrastinate_schema
from bot.server.jobs.tenant import build_repository_context
from bot.storage.database import Database
from bot.storage.job_queue import Job
from tests.support.cli_process import kill_process_group, wait_until
from tests.support.fake_model import call_bash
from tests.support.samples import PASSING_REPOSITORY, get_check_conclusion, submit_approval

PROJECT_ROOT = Path(__file__).parents[2]


@pytest.fixture
def repo(fake_github):
    return fake_github.create_repo("acme/shop", PASSING_REPOSITORY)


@pytest.fixture
def pull(repo):
    return repo.open_pull("feature", {"value.txt": "2\n"})


@pytest.fixture
def app(postgres_url, make_app_server):
    return make_app_server(PROOFBOT_DATABASE_URL=postgres_url)


@pytest.fixture
def worker_process(app, cli_process):
    """Start a worker in a separate process with its own PROOFBOT_HOME."""
    env = dict(app.server_context.resources.environ) | {
        "PROOFBOT_HOME": str(cli_process.root / "worker-home")
    }
    with (cli_process.root / "log").open("w") as log_file:
        command = [sys.executable, "-m", "tests.server.in_process_app"]
        process = subprocess.Popen(
            command, cwd=PROJECT_ROOT, env=env, stderr=log_file, start_new_session=True
        )
    yield process
    kill_process_group(process)


class BlockingReply:
    """A model reply whose first call sets `is_requested`, then blocks until `is_released`."""

    def __init__(self, reply):
        self.is_requested = threading.Event()
        self.is_released = threading.Event()
        self._reply = reply

    def __call__(self, _call):
        if not self.is_requested.is_set():
            self.is_requested.set()
            self.is_released.wait(120)
        return self._reply


def make_pg_ctl_runner(app):
    """Return a function that runs a pg_ctl subcommand on the test database of `app`."""
    with app.server_context.database.begin_transaction() as connection:
        data_directory = Path(connection.scalar(sa.text("SHOW data_directory")))
    program = Path((data_directory / "postmaster.opts").read_text().split()[0]).with_name("pg_ctl")
    options = {
        "user": data_directory.stat().st_uid if os.geteuid() == 0 else None,
        "cwd": data_directory,
    }
    command = [program, "-D", data_directory, "-w", "-l", data_directory / "log"]
    return lambda subcommand: subprocess.run([*command, subcommand], check=True, **options)


def test_frozen_worker_loses_its_run_and_writes_nothing_after_resuming(
    app, worker_process, fake_github, fake_model, cli_process, repo, pull
):
    blocking_reply = BlockingReply(call_bash("true"))
    fake_model.set_script("reviewer", [call_bash("true"), blocking_reply, submit_approval()])
    app.deliver_event(pull.make_opened_event())
    assert blocking_reply.is_requested.wait(90)
    wait_until(lambda: pull.bot_comments and repo.list_check_runs(pull.head))
    worker_process.send_signal(signal.SIGSTOP)
    blocking_reply.is_released.set()
    app.start_worker()
    wait_until(lambda: get_check_conclusion(repo, pull.head) == "success")
    app.wait_until_idle()
    request_count = len(fake_github.requests)
    model_call_count = len(fake_model.calls)
    event_count = len(app.list_table_rows("events"))

    worker_process.send_signal(signal.SIGCONT)
    wait_until(lambda: "Lost the lease" in (cli_process.root / "log").read_text())
    worker_process.terminate()
    assert worker_process.wait(60) == 0
    assert len(fake_github.requests) == request_count
    assert len(fake_model.calls) == model_call_count
    assert len(app.list_table_rows("events")) == event_count
    assert [call.turn_index for call in fake_model.calls] == [0, 1, 1, 2]
    assert len(pull.bot_comments) == 1


def test_terminated_worker_suspends_its_run_for_another_worker(
    app, worker_process, fake_model, repo, pull, caplog
):
    blocking_reply = BlockingReply(submit_approval())
    fake_model.set_script("reviewer", [call_bash("true"), blocking_reply])
    app.deliver_event(pull.make_opened_event())
    assert blocking_reply.is_requested.wait(90)
    worker_process.terminate()
    assert worker_process.wait(60) == 0
    assert app.run_statuses == ["waiting"]
    blocking_reply.is_released.set()

    app.start_worker().wait_until_idle()
    assert get_check_conclusion(repo, pull.head) == "success"
    assert len(fake_model.list_first_calls("reviewer")) == 1
    assert "Recovering a stalled job" not in caplog.text


def test_run_survives_database_restart(app, fake_model, repo, pull, caplog):
    blocking_reply, run_pg_ctl = BlockingReply(submit_approval()), make_pg_ctl_runner(app)
    fake_model.set_script("reviewer", [call_bash("true"), blocking_reply])
    app.start_worker().deliver_event(pull.make_opened_event())
    assert blocking_reply.is_requested.wait(90)

    run_pg_ctl("stop")
    assert app.web_client.get("/healthz").status_code == 503
    blocking_reply.is_released.set()
    wait_until(lambda: any(getattr(record, "item", "").endswith("/1") for record in caplog.records))
    run_pg_ctl("restart")

    wait_until(lambda: get_check_conclusion(repo, pull.head) == "success")
    assert len(fake_model.list_first_calls("reviewer")) == 1
    assert len(pull.bot_comments) == 1


def test_migrate_procrastinate_schema_applies_each_migration_once(
    postgres_url, tmp_path, monkeypatch
):
    database = Database.from_postgresql_url(postgres_url)
    migrate_procrastinate_schema(database)
    (tmp_path / "99.sql").write_text("CREATE TABLE added AS SELECT '100%' AS percentage; SELECT 1;")
    monkeypatch.setattr("procrastinate.schema.migrations_path", tmp_path)
    migrate_procrastinate_schema(database)
    migrate_procrastinate_schema(database)
    with database.begin_transaction() as connection:
        assert connection.scalar(sa.text("SELECT percentage FROM added")) == "100%"
    database.engine.dispose()


def test_lost_lease_blocks_journal_writes_and_github_requests(
    make_app_server, fake_github, repo, tmp_path
):
    server_context, loss_event = make_app_server().server_context, threading.Event()
    server_context.job_queue.schedule_job(Job("topic", "default", "acme/shop"))
    [job_lease] = server_context.job_queue.lease_due_jobs("default", 1, 1)
    lease_guard = JobLeaseGuard(server_context.job_queue, job_lease)
    journal = Journal(lease_guard.open_store())
    repository = server_context.open_repository("acme/shop")
    repository_context = build_repository_context(server_context, repository, lease_guard, tmp_path)
    lease_guard.acquire_or_verify(loss_event.set)
    repository_context.fetch_refs("refs/heads/main")
    server_context.job_queue.record_failure(job_lease)

    for operation in (
        lambda: journal.append_events(InputRequested("deploy", "approval", "Deploy?")),
        lambda: repository_context.repository.get_issue(1),
        lambda: repository_context.remote.push_refs(
            {"refs/heads/new": repo.get_branch_head("main")}
        ),
    ):
        with pytest.raises(WriteConflict):
            operation()
    assert loss_event.is_set()
    assert journal.store.load_records() == []
    assert fake_github.pushes == []
