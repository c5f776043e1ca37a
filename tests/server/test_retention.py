import threading
import time

from bot import masking
from bot.journal.store import JournalRecord
from bot.runtime.resources import HostResources
from bot.server.cache_directories import CacheDirectories
from bot.server.jobs.retention import delete_expired_records
from bot.storage.tables import events
from tests.support.cli_process import wait_until
from tests.support.samples import PASSING_REPOSITORY

HALF_SECOND_IN_DAYS = str(0.5 / 24 / 3600)


def test_retention_deletes_state_of_closed_pull_request_only(make_app_server, fake_github):
    repo = fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
    pulls = [repo.open_pull(f"feature-{index}", {"value.txt": f"{index}\n"}) for index in (2, 3)]
    app = make_app_server(PROOFBOT_RETENTION_DAYS=HALF_SECOND_IN_DAYS)
    for pull in pulls:
        app.deliver_event(pull.post_comment("/proofbot verify"))
    initial_threads = set(threading.enumerate())
    app.start_worker()
    wait_until(lambda: app.run_statuses == ["completed"] * 2)
    pulls[0].close_pull()

    wait_until(lambda: list(app.queued_jobs) == ["github/acme/shop/2"])
    for table in ("events", "blobs", "runs"):
        assert {row.topic for row in app.list_table_rows(table)} == {"github/acme/shop/2"}
    app.stop_worker()
    wait_until(
        lambda: all(
            "process_request" in thread.name
            for thread in set(threading.enumerate()) - initial_threads
        )
    )


def test_job_failing_for_whole_retention_period_is_deleted(make_app_server, fake_github, caplog):
    pull = fake_github.create_repo("acme/shop", PASSING_REPOSITORY).open_pull(
        "feature", {"value.txt": "2\n"}
    )
    fake_github.inject_fault("GET", "/installation$", 404, times=999)
    fake_github.inject_fault("POST", "/access_tokens$", 404, times=999)
    app = make_app_server(PROOFBOT_RETENTION_DAYS=HALF_SECOND_IN_DAYS)
    app.deliver_event(pull.make_opened_event())
    app.start_worker()
    wait_until(lambda: not app.queued_jobs)
    assert app.list_table_rows("inbox") == []
    assert "not installed" in caplog.text


def test_delete_expired_records_deletes_old_timestamps_and_ledgers(make_app_server):
    app = make_app_server()
    for name, timestamp in (("ledger/a/old", 1), ("ledger/a/new", time.time()), ("local/old", 1)):
        app.server_context.timestamp_store.set_timestamp(name, timestamp)
        record = JournalRecord(1, timestamp, "", "", "Claimed", "{}")
        with app.server_context.database.begin_transaction() as connection:
            connection.execute(events.insert(), record._asdict() | {"topic": name})
    delete_expired_records(app.server_context)
    assert [row.name for row in app.list_table_rows("marks")] == ["ledger/a/new"]
    assert {row.topic for row in app.list_table_rows("events")} == {"ledger/a/new", "local/old"}


def test_expired_cache_directory_is_evicted_once_unused(tmp_path):
    cache_directories = CacheDirectories(HostResources(tmp_path), cache_ttl_sec=1e-6)
    with cache_directories.acquire_directory("acme/shop") as directory:
        (directory / "mirror").mkdir(parents=True)
        cache_directories.evict_directories()
        assert directory.exists()
    cache_directories.evict_directories()
    assert list(cache_directories.root.iterdir()) == []


def test_current_cache_directory_is_evicted_only_when_disk_is_low(tmp_path, monkeypatch):
    cache_directories = CacheDirectories(HostResources(tmp_path), cache_ttl_sec=1e15)
    with cache_directories.acquire_directory("acme/shop") as directory:
        directory.mkdir()
    for min_free_ratio, should_exist in ((0, True), (1.1, False)):
        monkeypatch.setattr("bot.server.cache_directories.MIN_FREE_DISK_RATIO", min_free_ratio)
        cache_directories.evict_directories()
        assert directory.exists() == should_exist


def test_workers_sharing_state_directory_get_separate_cache_roots(tmp_path):
    first = CacheDirectories(HostResources(tmp_path), 1)
    second = CacheDirectories(HostResources(tmp_path), 1)
    assert first.root != second.root


def test_mask_secrets_drops_expired_token():
    masking.register_secret("a-lasting-secret")
    masking.register_secret("a-lasting-secret", -1)
    masking.register_secret("an-expired-token", -1)
    masking.register_secret("its-successor", 999)
    assert masking.mask_secrets("a-lasting-secret an-expired-token its-successor") == (
        "*** an-expired-token ***"
    )
