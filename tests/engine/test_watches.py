"""`watch` nodes with the `command` handler."""

import json

import pytest

from tests.support.cli_process import wait_until
from tests.support.fake_model import reply_text
from tests.support.local_runner import get_node_statuses, list_node_outputs
from tests.support.samples import (
    call_send_message,
    make_command,
    make_parallel,
    make_repeat,
    make_step,
)

# Responds with the item of the config's `outcomes` at the cursor's index.
POLL_SCRIPT = """\
import json, sys
request = json.load(sys.stdin)
index = request["cursor"] or 0
outcome = request["config"]["outcomes"][index]
payload = [index, request["config"]["job"]]
print(json.dumps({"outcome": outcome, "cursor": index + 1, "payload": payload}))
"""
IDLE_COMMAND = """echo '{"outcome": "idle", "cursor": null}'"""


def make_watch(script, settings=None, **keys):
    settings = {"command": script, "pollIntervalSec": 0.01} | (settings or {})
    return {"type": "watch", "id": "wait", "handler": "command", "config": settings} | keys


def make_scripted_watch(local_runner, *outcomes, **settings):
    local_runner.commit_files({"poll.py": POLL_SCRIPT})
    return make_watch("python3 -IS poll.py", {"outcomes": outcomes, "job": "{{run_id}}"} | settings)


def test_watch_cursor_persists_across_polls_and_rounds(local_runner, fake_model):
    node = make_scripted_watch(local_runner, "idle", "new-activity", "idle", "terminal-state")
    report = local_runner.run_recipe(make_repeat(node, stopWhen="wait.terminal"), wait=True)
    payloads = list(map(json.loads, list_node_outputs(report, "wait")))
    assert payloads == [[1, report.id], [3, report.id]]
    assert not fake_model.calls


def test_suspended_watch_resumes_from_cursor(local_runner):
    report = local_runner.run_recipe(
        make_scripted_watch(local_runner, "idle", "new-activity", pollIntervalSec=600)
    )
    assert (report.status, get_node_statuses(report)) == ("waiting", {"wait": "waiting"})
    assert json.loads(local_runner.apply_control("resume").summary)[0] == 1


def test_unchanged_idle_poll_appends_no_event(local_runner):
    local_runner.run_recipe(make_watch(IDLE_COMMAND, {"pollIntervalSec": 600}))
    initial_sequence = local_runner.run_state.journal.last_sequence
    assert local_runner.advance_run().status == "waiting"
    assert local_runner.run_state.journal.last_sequence == initial_sequence


@pytest.mark.parametrize(
    ("script", "expected_status"),
    [
        ("exit 1", "waiting"),
        ("sleep 60", "waiting"),
        ("exit 2", "failed"),
        ("./value.txt", "failed"),
        ("no-such-program", "failed"),
        ("echo hello", "failed"),
        ("""echo '{"outcome": "idle"}'""", "failed"),
    ],
)
def test_watch_command_fails_only_on_permanent_error(local_runner, script, expected_status):
    timeout_sec = 0.1 if script.startswith("sleep") else 60
    node = make_watch(script, {"pollIntervalSec": 600, "commandTimeoutSec": timeout_sec})
    assert local_runner.run_recipe(node).status == expected_status


def test_idle_timeout_is_terminal_without_output(local_runner):
    node = make_watch(IDLE_COMMAND, {"pollIntervalSec": 600}, idleTimeoutSec=0.3)
    report = local_runner.run_recipe(make_repeat(node, stopWhen="wait.terminal"), wait=True)
    assert (report.status, list_node_outputs(report, "wait")) == ("completed", [""])


def test_watch_command_changes_are_reverted(local_runner):
    node = make_watch("""echo 9 > value.txt; echo '{"outcome": "new-activity", "cursor": 1}'""")
    assert local_runner.run_recipe(node, make_command("after", "cat value.txt")).summary == "1\n"


def test_watch_keeps_polling_while_another_branch_runs(local_runner, fake_model):
    def reply_after_watch_ends(_call):
        wait_until(lambda: local_runner.run_state.find_node_outcome("wait"))
        return reply_text("Worked.")

    fake_model.set_script("works", [reply_after_watch_ends])
    node = make_scripted_watch(local_runner, "idle", "idle", "new-activity")
    report = local_runner.run_recipe(make_parallel("all", node, make_step("works")))
    assert report.status == "completed"


def test_watch_decides_any_join_despite_open_question(local_runner, fake_model):
    fake_model.set_script("asks", [call_send_message("warning", "Which?")])
    node = make_scripted_watch(local_runner, "idle", "new-activity", pollIntervalSec=600)
    assert local_runner.run_recipe(make_parallel("any", node, make_step("asks"))).status == "paused"
    assert get_node_statuses(local_runner.advance_run()) == {
        "fan": "completed",
        "wait": "completed",
        "asks": "aborted",
    }


def test_pull_request_watch_without_github_names_token(local_runner):
    node = {"type": "watch", "id": "wait", "handler": "github-pr", "config": {"url": "7"}}
    assert "GITHUB_TOKEN" in local_runner.run_recipe(node).error
