"""Approval requests for tool calls, and blocked commands."""

import json

import pytest

from bot.agents.tools.base import find_blocking_pattern
from bot.errors import InputError
from bot.storage.inbox import Inbox
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import call_send_message, make_config, make_parallel, make_step

READ_CALL = call_tool("read_file", path="value.txt")
WRITE_CALL = call_tool("write_file", path="a.txt", content="A")


def make_agent_file(**keys):
    return {".kiro/agents/custom.json": json.dumps({"prompt": "Work.", "tools": ["*"]} | keys)}


def approve_all_requests(local_runner, report):
    """Approve requests until the run completes, and return the name of each approved tool."""
    actions = []
    while report.approval_requests:
        actions.append(report.approval_requests[0].action)
        report = local_runner.apply_control("approve")
    assert report.status == "completed"
    return [action.partition(":")[0] for action in actions]


@pytest.mark.parametrize(
    ("mode", "expected_tools"),
    [
        ("normal", ["read_file", "write_file", "bash", "bash"]),
        ("reads", ["write_file", "bash", "bash"]),
        ("trust", []),
    ],
)
def test_permission_mode_requests_approval_for_each_matching_call(
    local_runner, fake_model, mode, expected_tools
):
    local_runner.commit_files({"value.txt": "1"} | make_config(permissions=mode))
    fake_model.set_script(
        "a",
        [READ_CALL, WRITE_CALL, *[call_bash("echo x >> a.txt")] * 2, call_send_message("success")],
    )
    assert (
        approve_all_requests(local_runner, local_runner.run_recipe(make_step("a")))
        == expected_tools
    )
    assert (local_runner.read_branch_file("a.txt"), len(fake_model.calls)) == ("Ax\nx", 5)


def test_denied_call_is_reported_to_agent_without_running(local_runner, fake_model):
    local_runner.commit_files(make_config(permissions="reads"))
    fake_model.set_script("a", [call_bash("touch made")])
    assert local_runner.run_recipe(make_step("a")).approval_requests[0].action == "bash: touch made"
    assert local_runner.apply_control("deny").branch is None
    assert "denied" in fake_model.calls[-1].latest_input


def test_approve_requires_id_when_several_requests_are_open(local_runner, fake_model):
    local_runner.commit_files(make_config(permissions="reads"))
    fake_model.set_script("a", [call_bash("touch a")])
    fake_model.set_script("b", [call_bash("touch b")])
    report = local_runner.run_recipe(make_parallel("all", make_step("a"), make_step("b")))
    request_ids = {request.action[-1]: request.id for request in report.approval_requests}
    with pytest.raises(InputError, match=request_ids["a"]):
        local_runner.post_control("approve")
    report = local_runner.apply_control("approve", request_ids["b"])
    assert [request.id for request in report.approval_requests] == [request_ids["a"]]
    report = local_runner.apply_control("deny")
    assert local_runner.run_git("diff", "--name-only", "main", report.branch) == "b"


def test_duplicate_approval_does_not_apply_to_next_request(local_runner, fake_model):
    local_runner.commit_files(make_config(permissions="reads"))
    fake_model.set_script("a", [call_bash("touch a"), call_bash("touch b")])
    local_runner.run_recipe(make_step("a"))
    local_runner.post_control("approve")
    inbox = Inbox(local_runner.topic_database.database, local_runner.run_record.topic)
    ((_, body),) = inbox.list_messages()
    local_runner.advance_run()
    inbox.post_message(body)
    report = local_runner.advance_run()
    assert [request.action for request in report.approval_requests] == ["bash: touch b"]


def test_allowed_tools_need_no_approval(local_runner, fake_model):
    local_runner.commit_files(
        {"value.txt": "1"}
        | make_config(permissions="normal")
        | make_agent_file(allowedTools=["read"])
    )
    fake_model.set_script("a", [READ_CALL, WRITE_CALL])
    report = local_runner.run_recipe(make_step("a", agent="custom"))
    assert approve_all_requests(local_runner, report) == ["write_file"]


def test_blocked_command_is_rejected_without_approval_request(local_runner, fake_model):
    local_runner.commit_files(make_config(permissions="reads", blockedCommands=["touch *"]))
    fake_model.set_script("a", [call_bash("true && touch made")])
    report = local_runner.run_recipe(make_step("a"))
    assert (report.status, report.branch) == ("completed", None)
    assert "`touch *`" in fake_model.calls[-1].latest_input


@pytest.mark.parametrize(
    ("script", "is_blocked"),
    [
        ("terraform  apply -auto-approve", True),
        ("cd infra\nTF_LOG=1 sudo terraform apply", True),
        ("echo $(/usr/bin/terraform apply)", True),
        ("until terraform apply; do sleep 1; done", True),
        ("terraform plan", False),
        ("grep 'terraform apply' README", False),
    ],
)
def test_find_blocking_pattern_matches_only_at_command_start(script, is_blocked):
    assert bool(find_blocking_pattern(script, ["terraform apply*"])) is is_blocked
