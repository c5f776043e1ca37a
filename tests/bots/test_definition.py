import json
from pathlib import Path

import pytest

from bot.bots.load import load_definition_event, validate_bot_file
from bot.bots.measurements import parse_last_number
from bot.bots.timers import build_timers
from bot.document.file_source import DirectoryFiles
from tests.bots.samples import GOAL, make_bot_file, parse_utc_time
from tests.support.samples import PASSING_REPOSITORY

DEFINITION_PATH = ".github/proofbot/bots/ada.yml"
PROJECT_ROOT = Path(__file__).parents[2]


def write_definition(root, text, path=DEFINITION_PATH):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_bytes(text.encode())
    return DirectoryFiles(root)


def load_first_timer(root, **fields):
    files = write_definition(root, json.dumps({"description": "Helps", "goals": [GOAL]} | fields))
    return build_timers(load_definition_event("ada", files, None).definition)[0]


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ("heartbeet: 1h", "did you mean 'heartbeat'"),
        ("heartbeat: 1h", "needs at least one goal"),
        ("heartbeat: 5m", "must be one of"),
        ("checkIns: {weekly: monday}", "needs at least one goal"),
        ("checkIns: {timezone: ../etc}", "is not a time zone"),
        ("checkIns: {timezone: Europe}", "is not a time zone"),
        ("recipes: [implemnt]", "did you mean 'implement'"),
        ("model: gpt-5", "needs an entry"),
        ("budget: {dayUsd: 0}", "more than 0"),
        ("goals: [{id: a, text: b}, {id: a, text: c}]", "is already used"),
        ("goals: [{id: a, text: b, milestones: [{id: c, measure: d, target: 6}]}]", "and a number"),
        ("schedules: [{id: a, prompt: b}]", "exactly one"),
        ("schedules: [{id: a, prompt: b, cron: '61 * * * *'}]", "bad minute"),
        ("schedules: [{id: a, prompt: b, cron: '0 0 30 2 *'}]", "'cron'"),
        ("schedules: [{id: a, prompt: b, at: soon}]", "must be like"),
        ("schedules: [{id: a, prompt: b, every: 0h}]", "such as 6h"),
        ("schedules: [7]", "must be a mapping"),
        ("rules:", "must be a list"),
    ],
)
def test_invalid_definition_reports_error_with_line_number(tmp_path, line, expected_error):
    event = load_definition_event(
        "ada", write_definition(tmp_path, f"description: Helps\n{line}\n"), None
    )
    assert event.definition is None
    assert event.error.startswith(f"{DEFINITION_PATH}:2: ")
    assert expected_error in event.error


def test_load_definition_ignores_bom_and_crlf(tmp_path):
    text = "description: Helps\nrules: [7]\nheartbeat: off\ncheckIns: {at: 09:30}\n"
    expected_event = load_definition_event("ada", write_definition(tmp_path, text), None)
    assert (
        load_definition_event(
            "ada", write_definition(tmp_path, "\ufeff" + text.replace("\n", "\r\n")), None
        )
        == expected_event
    )
    assert expected_event.definition.rules == ("7",)
    assert expected_event.definition.check_ins.at == "09:30"


@pytest.mark.parametrize("name", ["test-keeper", "build-watcher"])
def test_example_bot_definition_is_valid(tmp_path, name):
    text = (PROJECT_ROOT / f"docs/examples/bots/{name}.yml").read_text()
    assert validate_bot_file(DEFINITION_PATH, write_definition(tmp_path, text)) == []


def test_invalid_definition_falls_back_to_last_valid_one(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file(rules=["Be brief"]))
    local_bot.send_user_message("Hello")
    local_runner.commit_files({DEFINITION_PATH: "description: Helps\nheartbeat: often\n"})
    assert f"{DEFINITION_PATH}:2: " in local_bot.process_bot_topic()
    assert local_bot.send_user_message("Again") == "Done."
    assert "Be brief" in fake_model.calls[-1].text


@pytest.mark.parametrize(
    ("previous_time", "expected_time"),
    [
        ("2027-03-26T12:00", "2027-03-27T01:30"),
        ("2027-03-27T12:00", "2027-03-28T01:00"),  # Paris has no 02:30 that night
        ("2027-10-30T12:00", "2027-10-31T00:30"),
        ("2027-10-31T00:30", "2027-11-01T01:30"),  # and has two on this one
        ("2027-10-31T01:10", "2027-11-01T01:30"),
    ],
)
def test_cron_timer_fires_once_across_daylight_saving_change(
    tmp_path, previous_time, expected_time
):
    nightly = {"id": "n", "prompt": "Go", "cron": "30 2 * * *", "timezone": "Europe/Paris"}
    cron_timer = load_first_timer(tmp_path, schedules=[nightly])
    assert cron_timer.compute_next_time(parse_utc_time(previous_time)) == parse_utc_time(
        expected_time
    )


def test_one_time_timer_fires_once_in_its_timezone(tmp_path):
    once = {"id": "n", "prompt": "Go", "at": "2027-03-01T09:00", "timezone": "Asia/Tokyo"}
    one_time_timer = load_first_timer(tmp_path, schedules=[once])
    due_at = parse_utc_time("2027-03-01T00:00")
    assert one_time_timer.compute_next_time(0) == due_at
    assert one_time_timer.compute_next_time(due_at) is None


@pytest.mark.parametrize(
    ("output", "expected_value"),
    [
        ("-4817\n", -4817),
        ("12 passed in 61.5s\r\n\n", 61.5),
        ("1,204 warnings", 1204),
        ("7\nfailed to start", None),
        ("1e999", None),
        ("", None),
    ],
)
def test_parse_last_number_reads_only_last_line(output, expected_value):
    assert parse_last_number(output) == expected_value
