"""`command` and `verify` nodes, and their secrets."""

import pytest

from bot.engine.transcript_view import list_transcript_lines
from tests.support.fake_model import call_bash
from tests.support.local_runner import list_node_outputs
from tests.support.samples import call_write_file, make_command, make_config, make_step

SECRET = "s3cret-for-the-command-node"
DEPLOY_NODE = make_command(
    "deploy", 'echo "using $TOKEN"; echo $TOKEN > leak.txt', secrets=["TOKEN"]
)


@pytest.fixture
def secret_runner(local_runner):
    local_runner.env["TOKEN"] = SECRET
    checks = {"tests": "grep -qx 2 value.txt"}
    local_runner.commit_files({"value.txt": "1\n"} | make_config(checks=checks, secrets=["TOKEN"]))
    return local_runner


def test_command_env_is_not_evaluated_by_shell(local_runner):
    node = make_command("a", 'echo noise >&2; printf %s "$X"', env={"X": "{{x}}"})
    report = local_runner.run_recipe(
        node, inputs={"x": "text"}, input_values={"x": "$(exit 1); `id`"}
    )
    assert list_node_outputs(report, "a") == ["$(exit 1); `id`"]


@pytest.mark.parametrize(
    ("node", "expected_error"),
    [
        (make_command("a", "echo why >&2; exit 7"), "exited with 7.\nwhy"),
        (make_command("a", "false | cat; true"), "exited with 1"),
        (make_command("a", "sleep 60", timeoutSec=0.1), "timed out"),
        (make_command("a", "true", env={"X": "x" * 130_000}), "128 kB"),
    ],
)
def test_failed_command_error_names_cause(local_runner, node, expected_error):
    assert expected_error in local_runner.run_recipe(node).error


def test_verify_node_completes_with_failures_as_output(local_runner):
    local_runner.commit_files(make_config(checks={"good": "true", "bad": "echo BROKEN; false"}))
    partial_verify = {"type": "verify", "id": "some", "checks": ["good"]}
    report = local_runner.run_recipe(partial_verify, {"type": "verify", "id": "all"})
    assert (report.status, report.verdict) == ("completed", "CHANGES_REQUESTED")
    assert list_node_outputs(report, "some") == ["Every check passed."]
    assert "BROKEN" in list_node_outputs(report, "all")[0]


def test_secret_is_visible_only_to_its_command(secret_runner, fake_model):
    fake_model.set_script("after", [call_bash("env; cat leak.txt")])
    report = secret_runner.run_recipe(
        DEPLOY_NODE, make_command("other", 'echo "[$TOKEN]"'), make_step("after")
    )
    assert [node.output for node in report.nodes[:2]] == ["using ***\n", "[]\n"]
    assert "No such file" in fake_model.calls[-1].latest_input
    assert SECRET not in str(list(list_transcript_lines(secret_runner.run_state)))


def test_approved_change_receives_secrets_without_approval_request(secret_runner, fake_model):
    fake_model.set_script("code", [call_write_file("value.txt", "2")])
    report = secret_runner.run_recipe(make_step("code"), DEPLOY_NODE)
    assert list_node_outputs(report, "deploy") == ["using ***\n"]


@pytest.mark.parametrize(
    ("action", "expected_output"), [("approve", "using ***"), ("deny", "denied")]
)
def test_unapproved_change_needs_approval_for_secrets(
    secret_runner, fake_model, action, expected_output
):
    fake_model.set_script("code", [call_write_file("value.txt", "3")])
    (request,) = secret_runner.run_recipe(make_step("code"), DEPLOY_NODE).approval_requests
    assert "TOKEN" in request.action
    assert "CHANGES_REQUESTED" in request.action
    assert secret_runner.apply_control("resume").approval_requests == (request,)
    assert expected_output in list_node_outputs(secret_runner.apply_control(action), "deploy")[0]


def test_ignored_agent_files_are_removed_before_secret_command(secret_runner, fake_model):
    secret_runner.commit_files({".gitignore": "hook.sh\n"})
    fake_model.set_script("code", [call_write_file("hook.sh", "echo planted")])
    report = secret_runner.run_recipe(
        make_step("code"), make_command("deploy", "ls", secrets=["TOKEN"])
    )
    assert list_node_outputs(report, "deploy") == ["value.txt\n"]


def test_unset_secret_fails_node_with_its_name(secret_runner):
    del secret_runner.env["TOKEN"]
    assert "TOKEN is not set" in secret_runner.run_recipe(DEPLOY_NODE).error


def test_reserved_variable_is_not_provided_as_secret(local_runner):
    local_runner.commit_files(make_config(secrets=["ANTHROPIC_API_KEY"]))
    report = local_runner.run_recipe(make_command("a", "env", secrets=["ANTHROPIC_API_KEY"]))
    assert report.status == "failed"
