"""User commands for a run: tell, pause, resume, cancel and retry."""

import pytest

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.engine.events import INTERRUPTED_REASON
from bot.engine.report_builder import INTERRUPTED_MESSAGE
from bot.errors import InputError
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash, reply_text
from tests.support.local_runner import get_node_statuses
from tests.support.samples import (
    call_send_message,
    call_write_file,
    make_command,
    make_config,
    make_parallel,
    make_step,
)


def make_turn_with_user_message(local_runner, text, reply):
    """Return a model turn that sends the user message `text` before it returns `reply`."""

    def send_then_reply(_call):
        local_runner.post_control("tell", text)
        channel = local_runner.topic_database.create_channel(local_runner.run_record.topic)
        wait_until(lambda: not channel.has_pending_events(None))
        return reply

    return send_then_reply


def test_user_message_reaches_only_running_step(local_runner, fake_model):
    fake_model.set_script(
        "a", [make_turn_with_user_message(local_runner, "Use tabs.", call_bash("true"))]
    )
    local_runner.run_recipe(make_step("a"), make_step("b"))
    assert ["Use tabs." in call.text for call in fake_model.calls] == [False, True, False]


def test_user_message_at_step_end_reaches_next_step(local_runner, fake_model):
    fake_model.set_script(
        "a", [make_turn_with_user_message(local_runner, "Use tabs.", call_send_message("success"))]
    )
    local_runner.run_recipe(make_step("a"), make_step("b"))
    assert ["Use tabs." in call.text for call in fake_model.calls] == [False, True]


def test_last_step_continues_for_late_user_message(local_runner, fake_model):
    fake_model.set_script(
        "a",
        [
            make_turn_with_user_message(local_runner, "Use tabs.", call_send_message("success")),
            reply_text("Will do."),
        ],
    )
    report = local_runner.run_recipe(make_step("a"), make_command("b", "true"))
    assert report.nodes[0].output == "Will do."


def test_undelivered_user_message_is_noted_in_report(local_runner):
    local_runner.start_run(make_command("a", "true"))
    assert "Use tabs." in local_runner.apply_control("tell", "Use tabs.").notes[0]


def test_retried_step_receives_user_message_again(local_runner, fake_model):
    fake_model.set_script(
        "a",
        [
            make_turn_with_user_message(local_runner, "Use tabs.", call_bash("true")),
            call_send_message("error"),
        ],
        [],
    )
    local_runner.run_recipe(make_step("a"))
    assert local_runner.apply_control("retry").status == "completed"
    assert fake_model.calls[-1].text.count("Use tabs.") == 1


def test_resume_leaves_question_open(local_runner, fake_model):
    fake_model.set_script(
        "a", [call_send_message("warning", "Which?"), call_send_message("warning", "Sure?")]
    )
    local_runner.run_recipe(make_step("a"))
    assert (local_runner.apply_control("resume").question, len(fake_model.calls)) == ("Which?", 1)
    assert local_runner.apply_control("tell", "This.").question == "Sure?"
    assert local_runner.apply_control("tell", "Yes.").status == "completed"


@pytest.mark.parametrize(
    ("stop_action", "expected_status", "resume_action"),
    [("pause", "paused", "resume"), ("cancel", "aborted", "retry")],
)
def test_run_stopped_during_model_call_continues_from_that_call(
    local_runner, fake_model, stop_action, expected_status, resume_action
):
    def delay_second_reply(_call):
        return reply_text("Late.", delay_sec=60 if len(fake_model.calls) == 2 else 0)

    fake_model.set_script("a", [call_bash("echo x >> count"), delay_second_reply])
    local_runner.start_run(make_step("a"))
    future = spawn_thread(local_runner.advance_run)
    wait_until(
        lambda: len(fake_model.calls) == 2 and local_runner.run_state.journal.last_sequence >= 6
    )
    local_runner.post_control(stop_action)
    assert get_node_statuses(future.result(30)) == {"a": expected_status}
    assert local_runner.apply_control(resume_action).summary == "Late."
    assert (local_runner.read_branch_file("count"), len(fake_model.calls)) == ("x", 3)


def test_cancel_of_paused_run_keeps_uncommitted_work(local_runner, fake_model):
    fake_model.set_script(
        "a", [call_write_file("a.txt", "A"), call_send_message("warning", "Which?")]
    )
    local_runner.run_recipe(make_step("a"))
    report = local_runner.apply_control("cancel")
    assert report.status == "aborted"
    assert report.question is None
    assert local_runner.read_branch_file("a.txt") == "A"


def test_control_is_rejected_in_invalid_run_state(local_runner):
    local_runner.start_run(make_command("a", "true"))
    for action, expected_error in (
        ("retry", "only a failed"),
        ("approve", "no open"),
        ("tell", "empty"),
    ):
        with pytest.raises(InputError, match=expected_error):
            local_runner.post_control(action, " " if action == "tell" else "")
    local_runner.advance_run()
    for action in ("pause", "resume", "cancel", "tell", "deny"):
        with pytest.raises(InputError, match="has ended"):
            local_runner.post_control(action, "x")


def test_pause_keeps_ignored_build_output(local_runner, fake_model):
    local_runner.commit_files({".gitignore": "build/\n"})
    fake_model.set_script(
        "a",
        [
            call_write_file("build/out", "BUILT"),
            call_send_message("warning"),
            call_bash("cat build/out"),
        ],
    )
    local_runner.run_recipe(make_step("a"))
    local_runner.apply_control("tell", "Continue.")
    assert "BUILT" in fake_model.calls[-1].latest_input


def test_questions_of_parallel_branches_are_answered_in_order(local_runner, fake_model):
    for name in "ab":
        fake_model.set_script(name, [call_send_message("warning", name)])
    local_runner.commit_files(make_config())
    report = local_runner.run_recipe(make_parallel("all", make_step("a"), make_step("b")))
    for _ in "ab":
        report = local_runner.apply_control("tell", f"For {report.question}.")
    assert all(f"For {name}." in fake_model.list_calls(name)[1].latest_input for name in "ab")


def test_interrupted_run_is_running_once_resumed(local_runner, fake_model):
    cancel, observed_statuses = CancellationToken(), []

    def interrupt_run(_call):
        cancel.request_cancellation()
        return reply_text("Too late.", delay_sec=1)

    def record_status(_call):
        observed_statuses.append(local_runner.run_state.status)
        return reply_text("Done.")

    fake_model.set_script("a", [interrupt_run], [record_status])
    local_runner.start_run(make_step("a"))
    with pytest.raises(CancellationError):
        local_runner.advance_run(cancel)
    assert local_runner.report.status == "waiting"
    assert local_runner.run_state.suspension.reason == INTERRUPTED_REASON
    assert local_runner.report.waiting_for == INTERRUPTED_MESSAGE
    assert (local_runner.advance_run().status, observed_statuses) == ("completed", ["running"])
