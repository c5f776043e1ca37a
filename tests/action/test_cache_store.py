import os
import time
from copy import replace

import pytest

from bot.action.cache_store import CachedDirectory, CacheStore
from bot.action.job_cache import JobCache
from bot.action.job_setup import open_state_directory
from bot.cancellation import CancellationToken
from bot.github.actions_cache import ActionsCacheClient
from bot.runtime.resources import HostResources
from bot.workspace.checkout import remove_directory
from tests.support.github import FakeEvent
from tests.support.github.actions_cache import FakeActionsCache


@pytest.fixture
def cache(fake_github):
    return FakeActionsCache(fake_github)


@pytest.fixture
def store(cache, tmp_path):
    client = ActionsCacheClient.from_environment(cache.make_job_env(FakeEvent("schedule", {})))
    return CacheStore(client, b"root key", "1", tmp_path, "ubuntu24", CancellationToken())


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source/item").mkdir(parents=True)
    (tmp_path / "source/item/file").write_text("content")
    return CachedDirectory("setup-1", tmp_path / "source", ("*",), 3600)


@pytest.fixture
def target(source, tmp_path):
    return replace(source, root=tmp_path / "target")


def test_restore_items_preserves_metadata_and_follows_no_link(store, source, target, tmp_path):
    (tmp_path / "host.txt").write_text("host")
    file = source.root / "item/--file\n"
    file.touch(0o751)
    os.utime(file, ns=(0, 123_456_789))
    (source.root / "item/link").symlink_to(tmp_path / "host.txt")
    store.save_items(source, source.list_items())

    assert store.restore_items(target) == [target.root / "item"]
    restored_stat = (target.root / "item" / file.name).stat()
    assert (restored_stat.st_mode, restored_stat.st_mtime_ns) == (file.stat().st_mode, 123_456_789)
    assert (target.root / "item/link").readlink() == tmp_path / "host.txt"


def test_restore_items_omits_expired_item(store, source, target):
    os.utime(source.root / "item", (0, time.time() - source.max_age_sec))
    store.save_items(source, source.list_items())
    assert store.restore_items(target) == []


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: content[:-1],
        lambda content: content[:99] + bytes([content[99] ^ 1]) + content[100:],
        lambda _: b"",
    ],
    ids=["truncated", "modified", "empty"],
)
def test_restore_items_ignores_corrupt_entry(cache, store, source, target, capsys, corrupt_content):
    store.save_items(source, source.list_items())
    cache.entries[0].content = corrupt_content(cache.entries[0].content)
    assert store.restore_items(target) == []
    assert "The entry is corrupt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("store_fields", "name"),
    [({}, "setup-2"), ({"repository_id": "2"}, "setup-1"), ({"root_key": b"other"}, "setup-1")],
    ids=["scope", "repository", "state key"],
)
def test_restore_items_rejects_content_from_another_context(
    cache, store, source, target, store_fields, name
):
    replace(store, **store_fields).save_items(replace(source, name=name), source.list_items())
    store.save_items(source, source.list_items())
    cache.entries[1].content = cache.entries[0].content
    assert store.restore_items(target) == []
    assert not target.root.exists()


def test_restore_items_does_not_download_entry_of_another_runner_image(
    cache, store, source, target
):
    store.save_items(source, source.list_items())
    replace(store, runner_image="ubuntu26").restore_items(target)
    assert cache.downloaded_keys == []


@pytest.mark.parametrize("failing_path", ["Create", "blobs", "Finalize", "DownloadURL"])
def test_service_error_is_a_warning_without_signed_url(
    cache, store, source, target, capsys, failing_path
):
    cache.failing_path = failing_path
    store.save_items(source, source.list_items())
    assert store.restore_items(target) == []
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith("::warning::Could not")
    assert warning.endswith("failed (HTTP 500).")


def test_save_items_skips_files_over_size_limit(cache, store, source, monkeypatch, capsys):
    monkeypatch.setattr("bot.action.cache_archive.MAX_ARCHIVE_BYTES", 2**20)
    os.truncate(source.root / "item/file", 2**40)
    store.save_items(source, source.list_items())
    assert not cache.entries[0].is_finalized
    assert "The files exceed" in capsys.readouterr().err


def test_job_cache_keeps_tools_but_not_temporary_files(cache, store, tmp_path):
    def start_job():
        remove_directory(tmp_path / "tools")
        job_cache = JobCache(store)
        resources = HostResources(tmp_path, {}, attach_cache=job_cache.attach_topic_cache)
        services = resources.create_services("acme/shop", "1-run", None, None)
        services.remote_cache.restore_downloads()
        return job_cache, services.tools_directory

    job_cache, tools_directory = start_job()
    for name in ("prefixes/a", "staging/b"):
        (tools_directory / name).mkdir(parents=True)
    job_cache.save_new_items()
    job_cache, tools_directory = start_job()
    assert list(tools_directory.glob("*/*")) == [tools_directory / "prefixes/a"]
    job_cache.save_new_items()
    assert len(cache.entries) == 1


def test_open_state_directory_has_stable_path_unless_it_is_in_use(tmp_path):
    environ = {"RUNNER_TEMP": str(tmp_path)}
    with open_state_directory(environ) as first, open_state_directory(environ) as concurrent:
        assert concurrent != first
    with open_state_directory(environ) as later:
        assert later == first
