"""Names and digests that released versions stored. No expected value here may change."""

import json
from collections import Counter

import pytest

from bot.engine.advance import INTERRUPTED_REASON
from bot.engine.user_input import InputRequested, request_input
from bot.errors import PauseSuspension
from bot.git.diff import FileChange
from bot.journal.journal import Journal, ScopedLog
from bot.storage.database import Database
from tests.faults.stored_samples import SAMPLES_DIRECTORY
from tests.faults.stored_schema import describe_stored_types, list_event_types

RELEASED_PATHS = json.loads((SAMPLES_DIRECTORY / "paths.json").read_text())


def test_event_types_declare_unique_stored_names():
    name_counts = Counter(vars(event_type)["stored_name"] for event_type in list_event_types())
    assert [name for name, count in name_counts.items() if count > 1] == []


def test_released_json_paths_and_literal_values_still_exist():
    assert RELEASED_PATHS.keys() - describe_stored_types().keys() == set()


def test_released_events_keep_their_fields():
    released_fields = json.loads((SAMPLES_DIRECTORY / "fields.json").read_text())
    for event_type in list_event_types():
        expected_fields = set(released_fields.get(event_type.stored_name, ()))
        assert expected_fields <= set(event_type.__struct_encode_fields__), event_type.stored_name


def test_released_types_have_no_new_required_field():
    # A union's member has no path of its own. A new member may have required fields.
    released_owners = {*RELEASED_PATHS, *(path.rpartition(".")[0] for path in RELEASED_PATHS)}
    new_required_paths = [
        path
        for path, requirement in describe_stored_types().items()
        if requirement == "required"
        and RELEASED_PATHS.get(path) != "required"
        and path.rpartition(".")[0] in released_owners
    ]
    assert new_required_paths == []


def test_change_key_matches_the_released_digest():
    change = FileChange("é'.py".encode(), "old.py", "100644 " + "1" * 40, "100755 " + "2" * 40)
    assert change.digest == "5c583b3ca1899866d0e9588f"


def test_input_request_id_matches_the_released_digest(tmp_path):
    journal = Journal(Database.from_sqlite_file(tmp_path / "journal").open_store("topic"))
    with pytest.raises(PauseSuspension):
        request_input(ScopedLog(journal, "run", "loop", 7), "cap/3", "allowance", "Continue?")
    assert journal.find_last_entry(InputRequested).event.id == "c7895fcb"


def test_interruption_reason_matches_the_released_text():
    assert INTERRUPTED_REASON == "A process to take it up: its own was stopped."
