"""`repeat` nodes: stop conditions, limits and retries."""

import pytest

from tests.support.fake_model import call_bash, reply_text
from tests.support.local_runner import get_node_statuses, list_node_outputs
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    call_send_message,
    call_write_file,
    make_command,
    make_file_condition,
    make_repeat,
    make_review,
    make_step,
    submit_approval,
)

APPROVED_JSON = '{"verdict": "APPROVED"}'
UNTIL_APPROVED = {"stopCondition": {"verdict": "APPROVED"}}


def test_reference_to_later_node_resolves_to_previous_round(local_runner):
    first = make_command("first", 'echo "${X}x"', env={"X": "{{second.output}}"})
    second = make_command("second", 'echo "${X}y"', env={"X": "{{previous.output}}"})
    report = local_runner.run_recipe(
        make_repeat(first, second, stopWhen="{{second.output}} contains xyxy")
    )
    assert list_node_outputs(report, "first") == ["x\n", "xyx\n"]


def test_continue_policy_runs_next_node_at_max_iterations(local_runner):
    report = local_runner.run_recipe(
        make_repeat(make_step("a"), max_iterations=2, on_max_iterations="continue"), make_step("b")
    )
    assert list(get_node_statuses(report)) == ["loop", "a@1", "a@2", "b"]


@pytest.mark.parametrize(
    ("on_max_iterations", "expected_status", "action"),
    [("pause", "paused", "resume"), ("abort", "aborted", "retry")],
)
def test_user_extends_loop_by_max_iterations(
    local_runner, fake_model, on_max_iterations, expected_status, action
):
    loop = make_repeat(make_step("a"), max_iterations=2, on_max_iterations=on_max_iterations)
    assert local_runner.run_recipe(loop).status == expected_status
    assert (local_runner.advance_run().status, len(fake_model.calls)) == (expected_status, 2)
    assert (local_runner.apply_control(action).status, len(fake_model.calls)) == (
        expected_status,
        4,
    )


def test_file_condition_ignores_file_written_before_loop(local_runner, fake_model):
    local_runner.commit_files({"v.json": APPROVED_JSON})
    fake_model.set_script("a", [reply_text("Idle.")], [call_write_file("v.json", APPROVED_JSON)])
    report = local_runner.run_recipe(
        make_repeat(make_step("a"), stopCondition=make_file_condition("v.json"))
    )
    assert (report.status, len(list_node_outputs(report, "a"))) == ("completed", 2)


def test_idle_loop_pauses_for_user_message(local_runner, fake_model):
    fake_model.set_script("a", [], [], [], [call_write_file("v.json", APPROVED_JSON)])
    report = local_runner.run_recipe(
        make_repeat(make_step("a"), max_iterations=9, stopCondition=make_file_condition("v.json"))
    )
    assert "no file for 3 rounds" in report.waiting_for
    local_runner.post_control("tell", "Write the file.")
    assert local_runner.apply_control("resume").status == "completed"
    assert "Write the file." in fake_model.list_first_calls("a")[3].text


@pytest.mark.parametrize(("verify", "expected_rounds"), [(True, 2), (False, 1)])
def test_failing_check_overrides_stop_condition_of_review_loop(
    local_runner, fake_model, verify, expected_rounds
):
    local_runner.commit_files(FAILING_REPOSITORY)
    fake_model.set_script(
        "code", [call_write_file("value.txt", "3")], [call_write_file("value.txt", "2")]
    )
    fake_model.set_script("review", [submit_approval()])
    stop_condition = {"containsText": "APPROVED"}
    local_runner.run_recipe(
        make_repeat(make_step("code"), make_review(), stopCondition=stop_condition, verify=verify)
    )
    calls = fake_model.list_first_calls("code")
    assert ["exit code 1" in call.latest_input for call in calls] == [False, True][:expected_rounds]


def test_loop_until_approved_ends_without_checks(local_runner, fake_model):
    fake_model.set_script("code", [call_write_file("value.txt", "2")])
    fake_model.set_script("review", [submit_approval()])
    report = local_runner.run_recipe(
        make_repeat(make_step("code"), make_review(), **UNTIL_APPROVED)
    )
    assert (report.status, report.verdict, len(report.nodes)) == ("completed", "UNVERIFIED", 3)


def test_loop_ends_when_protected_change_is_kept_after_feedback(local_runner, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY)
    fake_model.set_script(
        "code", [call_write_file(".github/x.yml", "x")], [reply_text("It is needed.")]
    )
    report = local_runner.run_recipe(make_repeat(make_step("code"), **UNTIL_APPROVED))
    assert (report.status, report.verdict) == ("completed", "UNVERIFIED")
    calls = fake_model.list_first_calls("code")
    assert [".github/x.yml" in call.latest_input for call in calls] == [False, True]


@pytest.mark.parametrize("signal", ["success", "error"])
def test_loop_stops_on_configured_signal(local_runner, fake_model, signal):
    fake_model.set_script("a", [reply_text("Not yet.")], [call_send_message(signal)])
    report = local_runner.run_recipe(
        make_repeat(make_step("a"), stopCondition={"completionSignal": signal})
    )
    assert (report.status, len(fake_model.calls)) == ("completed", 2)


def test_retry_keeps_completed_rounds(local_runner, fake_model):
    append_line = call_bash("echo x >> count")
    fake_model.set_script(
        "a", [append_line], [append_line, call_send_message("error")], [append_line]
    )
    loop = make_repeat(make_step("a"), max_iterations=2, on_max_iterations="continue")
    assert local_runner.run_recipe(loop).status == "failed"
    assert local_runner.apply_control("retry").status == "completed"
    assert local_runner.read_branch_file("count") == "x\nx"


def test_inner_loop_restarts_in_each_outer_round(local_runner):
    inner_loop = make_repeat(
        make_step("a"), max_iterations=2, on_max_iterations="continue", id="inner_loop"
    )
    report = local_runner.run_recipe(
        make_repeat(inner_loop, max_iterations=2, on_max_iterations="continue")
    )
    rounds = [node.rounds for node in report.nodes if node.id == "a"]
    assert rounds == [(1, 1), (1, 2), (2, 1), (2, 2)]
