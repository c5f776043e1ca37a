"""Runs each host, and restarts it after every kill until its work is complete."""

import itertools
import random
import secrets
import time

import sqlalchemy as sa

from bot.github.auth import StaticTokenProvider
from bot.github.remote import GitHubRemote
from bot.github.site import GitHubEndpoints
from bot.runtime.resources import HostResources
from bot.storage import tables
from bot.storage.database import Database
from bot.storage.encrypted_refs import EncryptedRefs, StateCipher
from bot.storage.ref_store import RefStore
from tests.server.in_process_app import InProcessApp
from tests.support.cli_process import STATE_KEY, wait_until

MAX_PROCESS_STARTS = 200


def list_stored_events(database):
    with database.begin_transaction() as connection:
        return connection.scalars(sa.select(tables.events.c.body)).all()


def open_encrypted_state(scenario, repository, key="1"):
    """Open the encrypted state of the thread `key`, as an Actions job does."""
    endpoints = GitHubEndpoints.from_environment({"GITHUB_SERVER_URL": scenario.fake_github.url})
    mirror = HostResources(scenario.root / "reader", scenario.cli_process.env).open_mirror("state")
    remote = GitHubRemote(
        endpoints,
        StaticTokenProvider(scenario.fake_github.actions_token),
        repository["full_name"],
        mirror,
    )
    refs = EncryptedRefs(remote, StateCipher(STATE_KEY), str(repository["id"]))
    return RefStore(refs, key, refs.fetch_refs(key))


class RestartingActionHost:
    """Calls `after_attempt` after each job, with a function that lists the stored events."""

    def __init__(self, scenario, after_attempt=lambda _list_events: None):
        self._scenario, self._after_attempt = scenario, after_attempt
        self._random = random.Random(0)

    def run_job_attempt(self, event):
        scenario = self._scenario
        env = scenario.cli_process.make_runner_env(scenario.fake_github, event)
        exit_code = scenario.run_child("action", env=env)
        # Unless a killed job is reported as completed, the next job waits for its lease to expire.
        if exit_code >= 0 or self._random.random() < 0.9:
            scenario.completed_job_ids.add(env["GITHUB_RUN_ID"])
        repository = event.payload["repository"]
        self._after_attempt(
            lambda: [
                record.body for record in open_encrypted_state(scenario, repository).load_records()
            ]
        )
        return exit_code

    def handle_event(self, event):
        """Run a job for `event`, and rerun it whenever it is killed."""
        for _ in range(MAX_PROCESS_STARTS):
            if (exit_code := self.run_job_attempt(event)) >= 0:
                assert exit_code == 0
                return
        raise AssertionError(f"the event was not handled in {MAX_PROCESS_STARTS} process starts")


class RestartingAppHost:
    """Receives webhooks in this process, and executes the runs in a worker process."""

    def __init__(self, scenario, after_attempt=lambda _list_events: None, postgres_url=None):
        self._scenario, self._after_attempt = scenario, after_attempt
        self._env = scenario.cli_process.env | scenario.cli_process.make_app_env(
            scenario.fake_github
        )
        if postgres_url:
            self._env["PROOFBOT_DATABASE_URL"] = _create_database(postgres_url)
        self.app_server = InProcessApp(scenario.fake_github, self._env)
        self._delivery_ids = map(str, itertools.count())

    def handle_event(self, event):
        scenario, server_context = self._scenario, self.app_server.server_context
        self.app_server.deliver_event(event, next(self._delivery_ids))
        for _ in range(MAX_PROCESS_STARTS):
            if not (scenario.process and scenario.process.is_alive()):
                scenario.start_child(env=self._env)
            wait_until(self._is_exited_or_idle, 300)
            self._after_attempt(lambda: list_stored_events(server_context.database))
            if scenario.process.is_alive():
                return
        raise AssertionError(f"the event was not handled in {MAX_PROCESS_STARTS} process starts")

    def _is_exited_or_idle(self):
        time.sleep(0.1)
        queue_stats = self.app_server.server_context.job_queue.list_queue_stats()
        is_busy = any(
            stats.working_count or stats.due_count or stats.failing_count for stats in queue_stats
        )
        return not (is_busy and self._scenario.process.is_alive())


def run_cli_to_completion(scenario, recipe, after_attempt=lambda _list_events: None):
    """Run `recipe` from the command line, resuming after each kill. Return the run's branch."""
    database_path = scenario.root / "state" / "proofbot.db"
    exit_code = scenario.run_child("run", recipe)
    database = Database.from_sqlite_file(database_path)
    with database.begin_transaction() as connection:
        run_id = connection.scalars(sa.select(tables.runs.c.id)).one()
    for _ in range(MAX_PROCESS_STARTS):
        after_attempt(lambda: list_stored_events(database))
        if exit_code >= 0:
            break
        exit_code = scenario.run_child("resume", run_id)
    assert exit_code == 0
    return f"proofbot/{run_id}"


def _create_database(url):
    name = f"db{secrets.token_hex(4)}"
    engine = sa.create_engine(url.replace("://", "+psycopg://"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(sa.text(f"CREATE DATABASE {name}"))
    engine.dispose()
    return f"{url.rpartition('/')[0]}/{name}"
