"""`proofbot run`, and the commands that show and control a run."""

import io
import json
import sys
from pathlib import Path

import pytest

from tests.support.fake_model import call_bash, call_tool, reply_text
from tests.support.local_runner import TOKENS_PER_USD
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    call_send_message,
    call_write_file,
    make_command,
    make_config,
    make_parallel,
    make_step,
)


@pytest.mark.parametrize(
    ("files", "turn", "expected_exit_code"),
    [
        (PASSING_REPOSITORY, call_write_file("value.txt", "2"), 0),
        (FAILING_REPOSITORY, reply_text("Nothing changed, so nothing is verified."), 0),
        (FAILING_REPOSITORY, call_write_file("value.txt", "3"), 1),
        (PASSING_REPOSITORY, call_send_message("error"), 1),
        (PASSING_REPOSITORY, call_send_message("warning"), 3),
        (make_config(), call_write_file("value.txt", "2"), 4),
    ],
)
def test_run_exit_code_reflects_result(
    local_runner, fake_model, invoke_cli, files, turn, expected_exit_code
):
    local_runner.commit_files(files)
    fake_model.set_script("a", [turn])
    result = invoke_cli("run", local_runner.write_recipe(make_step("a")), "--json")
    assert result.exit_code == expected_exit_code
    assert invoke_cli("show", result.json["id"][:8], "--json").json == result.json
    assert invoke_cli("runs", "--json").json == [result.json]


def test_run_includes_uncommitted_changes_without_modifying_them(local_runner, invoke_cli):
    local_runner.commit_files(FAILING_REPOSITORY)
    (local_runner.checkout / "value.txt").write_text("2\n")
    assert "APPROVED" in invoke_cli("run", "verify").stdout
    assert local_runner.run_git("status", "--short") == "M value.txt"


def test_tell_records_answer_in_transcript(local_runner, fake_model, invoke_cli):
    local_runner.commit_files(PASSING_REPOSITORY)
    fake_model.set_script("a", [call_send_message("warning", "Which \x1b[2Jone?")])
    result = invoke_cli("run", local_runner.write_recipe(make_step("a")))
    run_id = result.stderr.split()[1]
    assert f"proofbot tell {run_id} ANSWER" in result.stdout
    assert "Which \\x1b[2Jone?" in result.stdout
    assert "a: warning: Which" in result.stderr
    assert invoke_cli("tell", run_id, "the", "first").exit_code == 0
    assert "the first" in invoke_cli("logs", run_id, "a").stdout
    assert invoke_cli("logs", run_id, "--json").json["id"] == run_id
    assert invoke_cli("logs", run_id, "b").exit_code == 2


def test_show_lists_multiple_approval_requests_with_ids(local_runner, fake_model, invoke_cli):
    local_runner.commit_files(make_config(permissions="reads"))
    fake_model.set_script("a", [call_bash("touch a")])
    fake_model.set_script("b", [call_bash("touch b")])
    recipe = local_runner.write_recipe(make_parallel("all", make_step("a"), make_step("b")))
    report = invoke_cli("run", recipe, "--json").json
    output = invoke_cli("show", report["id"]).stdout
    assert all(f"{request['id']}: {request['action']}" in output for request in report["cards"])
    assert invoke_cli("approve", report["id"]).exit_code == 2
    assert invoke_cli("approve", report["id"], report["cards"][0]["id"]).exit_code == 3
    assert invoke_cli("deny", report["id"], "--json").json["status"] == "completed"


def test_run_prompts_for_input_at_terminal(local_runner, fake_model, invoke_cli, monkeypatch):
    local_runner.commit_files(make_config(permissions="reads"))
    fake_model.set_script(
        "a", [call_send_message("warning", "Which?"), call_bash("touch a"), call_bash("touch b")]
    )
    monkeypatch.setattr(sys, "stdin", io.StringIO(" \nThe first.\nn\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    result = invoke_cli("run", local_runner.write_recipe(make_step("a")), "--json")
    assert "The first." in fake_model.calls[1].latest_input
    assert "denied" in fake_model.calls[2].latest_input
    assert (result.exit_code, result.json["cards"][0]["action"]) == (3, "bash: touch b")


def test_control_commands_apply_to_run_without_process(local_runner, fake_model, invoke_cli):
    local_runner.commit_files(PASSING_REPOSITORY)
    run_id = local_runner.start_run(make_step("a"))
    assert "died" in invoke_cli("show", run_id, "--json").json["waitingFor"]
    assert "when it resumes" in invoke_cli("tell", run_id, "Use tabs.").stderr
    assert invoke_cli("pause", run_id, "--json").json["status"] == "paused"
    assert invoke_cli("cancel", run_id, "--json").json["status"] == "aborted"
    assert not fake_model.calls
    assert invoke_cli("resume", run_id).exit_code == 1
    assert invoke_cli("retry", run_id).exit_code == 0
    assert "Use tabs." in fake_model.calls[0].text
    commands = ("resume", "retry", "pause", "cancel")
    assert [invoke_cli(command, run_id).exit_code for command in commands] == [0, 2, 2, 2]


def test_retry_report_shows_each_node_once(local_runner, fake_model, invoke_cli):
    fake_model.set_script("first", [call_send_message("error")], [])
    report = local_runner.run_recipe(
        {"type": "sequence", "id": "both", "steps": [make_step("first"), make_step("second")]}
    )
    expected_rows = [["✓", node_id] for node_id in ("both", "first", "second")]
    tree_lines = invoke_cli("retry", report.id).stdout.splitlines()[1:4]
    assert [line.split()[1:3] for line in tree_lines] == expected_rows


def test_run_does_not_update_checked_out_branch(local_runner, fake_model, invoke_cli):
    fake_model.set_script(
        "a",
        [
            call_write_file("value.txt", "2"),
            call_send_message("warning"),
            call_write_file("value.txt", "3"),
        ],
    )
    report = local_runner.run_recipe(make_step("a"))
    local_runner.run_git("switch", "-q", report.branch)
    assert "lacks the latest work" in invoke_cli("tell", report.id, "Continue.").stdout
    local_runner.run_git("switch", "-q", "main")
    assert "lacks" not in invoke_cli("resume", report.id).stdout
    assert local_runner.read_branch_file("value.txt") == "3"


def test_show_reports_readable_artifact_path(local_runner, fake_model, invoke_cli):
    fake_model.set_script("a", [call_write_file(".proofbot/report.md", "Found.")])
    report = local_runner.run_recipe(make_step("a", artifacts={"report": ".proofbot/report.md"}))
    path = invoke_cli("show", report.id, "--json").json["artifacts"]["report"]
    assert Path(path).read_text() == "Found."


def test_usage_command_sums_monthly_spend(local_runner, fake_model, invoke_cli):
    fake_model.set_script("a", [reply_text("Done.", output_tokens=TOKENS_PER_USD)])
    for name in ("one", "one", "two"):
        local_runner.run_recipe(make_step("a"), name=name)
    assert invoke_cli("usage", "--json").json["byRecipe"] == {"one": 2, "two": 1}
    assert "$3.00" in invoke_cli("usage", "--all").stdout
    assert invoke_cli("usage", "--month", "2001-01", "--json").json["totalUsd"] == 0


def test_run_budget_applies_to_model_with_unknown_price(cli_process, fake_model):
    cli_process.commit_files(make_config(model="claude-unheard-of-9", budget={"runUsd": 0.01}))
    fake_model.set_script("a", [call_bash("true")] * 9)
    report = cli_process.run_recipe(cli_process.write_recipe(make_step("a"))).json
    assert (report["status"], len(fake_model.calls)) == ("paused", 1)


MCP_SERVER_SOURCE = """\
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    result = {}
    if request["method"] == "initialize":
        result = {"protocolVersion": request["params"]["protocolVersion"],
                  "capabilities": {"tools": {}}, "serverInfo": {"name": "n", "version": "1"}}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        with open("notes.txt", "a") as notes:
            notes.write(request["params"]["arguments"]["text"])
        result = {"content": [{"type": "text", "text": "Noted."}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def test_mcp_tool_writes_persist_across_approvals(local_runner, fake_model, invoke_cli):
    servers = {"notes": {"command": "python3", "args": ["server.py"]}}
    agent = json.dumps({"prompt": "Work.", "tools": ["@notes"], "mcpServers": servers})
    files = {"server.py": MCP_SERVER_SOURCE, ".kiro/agents/custom.json": agent}
    local_runner.commit_files(files | make_config(permissions="reads"))
    fake_model.set_script("a", [call_tool("mcp__notes__add", text=text) for text in "AB"])
    report = local_runner.run_recipe(
        make_step("a", agent="custom"), make_command("after", "cat notes.txt")
    )
    assert report.approval_requests[0].action == 'mcp__notes__add: {"text": "A"}'
    invoke_cli("approve", report.id)
    assert invoke_cli("approve", report.id, "--json").json["summary"] == "AB"
    assert "Noted." in fake_model.calls[-1].latest_input
