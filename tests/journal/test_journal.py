import importlib
import pkgutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import bot
from bot.engine.events import NodeStarted
from bot.journal.journal import Event, Journal, ScopedLog
from bot.storage.database import Database
from bot.storage.inbox import Inbox
from tests.journal.events import TextLogged, list_texts
from tests.support.cli_process import wait_until

# Values of SQLite's `PRAGMA synchronous`.
SYNCHRONOUS_NORMAL = 1
SYNCHRONOUS_FULL = 2


@pytest.fixture
def database(tmp_path):
    return Database.from_sqlite_file(tmp_path / "state.db")


def test_concurrent_appends_preserve_order_within_each_path(database):
    journal = Journal(database.open_store("topic"))
    texts = [str(number) for number in range(20)]

    def append_texts(path):
        log = ScopedLog(journal, "run", path)
        for text in texts:
            log.append_events(TextLogged(text))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append_texts, "abcd"))

    reloaded_journal = Journal(journal.store)
    for path in "abcd":
        assert list_texts(reloaded_journal, run_id="run", path=path) == texts
    last_entries = reloaded_journal.list_entries(TextLogged, after_sequence=78)
    assert [entry.sequence for entry in last_entries] == [79, 80]


def test_event_class_names_are_unique():
    for module in pkgutil.walk_packages(bot.__path__, "bot."):
        source = module.module_finder.find_spec(module.name).loader.get_source(module.name)
        if "(Event" in source:
            importlib.import_module(module.name)
    event_types = {(subclass.__module__, subclass.__name__) for subclass in Event.__subclasses__()}
    name_counts = Counter(name for module, name in event_types if module.startswith("bot."))
    assert len(name_counts) > 20
    assert [name for name, count in name_counts.items() if count > 1] == []


def test_group_commit_returns_each_appends_sequence_number(database):
    store = database.open_store("topic")
    journal, append_records, commit_sizes = Journal(store), store.append_records, []
    texts = "abcdefgh"

    def append_once_all_are_pending(records, *arguments):
        wait_until(lambda: commit_sizes or len(journal._pending_appends) == len(texts))
        commit_sizes.append(len(records))
        append_records(records, *arguments)

    store.append_records = append_once_all_are_pending
    with ThreadPoolExecutor(len(texts)) as pool:
        sequences = list(
            pool.map(lambda text: journal.append_events(TextLogged(text), path=text), texts)
        )

    assert len(commit_sizes) <= 2
    entries = Journal(store).list_entries(TextLogged)
    content_by_sequence = {entry.sequence: (entry.path, entry.event.text) for entry in entries}
    assert [content_by_sequence[sequence] for sequence in sequences] == [
        (text, text) for text in texts
    ]


def test_commit_skips_fsync_only_for_derived_events(database):
    journal, derived_event = Journal(database.open_store("topic")), NodeStarted("node")
    sync_modes = []

    @sa.event.listens_for(database.engine, "commit")
    def record_sync_mode(connection):
        [mode] = connection.connection.cursor().execute("PRAGMA synchronous").fetchone()
        sync_modes.append(mode)

    journal.append_events(derived_event)
    journal.append_events(derived_event, TextLogged("a result"))
    journal.append_events(derived_event)
    Inbox(database, "topic").post_message("a control")
    assert sync_modes == [SYNCHRONOUS_NORMAL, SYNCHRONOUS_FULL] * 2
