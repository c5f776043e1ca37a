import pytest

from bot.agents.loop import MAX_INCOMPLETE_REPLIES, MAX_RESULT_CHARS, SUMMARY_THRESHOLD_TOKENS
from bot.model.protocol import ContextWindowExceeded, ModelError
from tests.support.fake_model import ScriptedTurn, call_bash, call_tool, reply_text
from tests.support.samples import call_send_message, make_config, make_step


def make_failing_turn(error):
    def raise_error(_call):
        raise error

    return raise_error


@pytest.mark.parametrize("stop_reason", ["end_turn", "stop_sequence", "unknown_stop_reason"])
def test_reply_without_tool_call_ends_step(local_runner, fake_model, stop_reason):
    fake_model.set_script("a", [reply_text("Enough.", stop_reason=stop_reason)])
    assert local_runner.run_recipe(make_step("a")).summary == "Enough."
    assert len(fake_model.calls) == 1


@pytest.mark.parametrize("stop_reason", ["max_tokens", "pause_turn"])
def test_truncated_reply_is_continued(local_runner, fake_model, stop_reason):
    fake_model.set_script("a", [reply_text("Half", stop_reason=stop_reason), reply_text("Whole.")])
    assert local_runner.run_recipe(make_step("a")).summary == "Whole."


@pytest.mark.parametrize("stop_reason", ["max_tokens", "schema_enforcement_failed"])
def test_tool_call_in_incomplete_reply_is_not_executed(local_runner, fake_model, stop_reason):
    fake_model.set_script("a", [call_bash("touch made", stop_reason=stop_reason)], [])
    report = local_runner.run_recipe(make_step("a"))
    assert report.status == "completed"
    assert report.branch is None
    assert len(fake_model.calls) == 2


def test_repeated_incomplete_replies_fail_step(local_runner, fake_model):
    fake_model.set_script("a", [reply_text("Half", stop_reason="max_tokens")] * 20)
    assert "max_tokens" in local_runner.run_recipe(make_step("a")).error
    assert len(fake_model.calls) == MAX_INCOMPLETE_REPLIES + 1


@pytest.mark.parametrize(
    ("turn", "error"),
    [
        (call_bash("touch made", stop_reason="refusal"), "declined"),
        (make_failing_turn(ModelError("The key is wrong.")), "The key is wrong."),
        (make_failing_turn(ContextWindowExceeded("The prompt is too long.")), "too long"),
    ],
)
def test_model_rejection_fails_step_until_retry(local_runner, fake_model, turn, error):
    fake_model.set_script("a", [turn], [])
    report = local_runner.run_recipe(make_step("a"))
    assert error in report.error
    assert report.branch is None
    assert local_runner.apply_control("retry").status == "completed"


def test_invalid_tool_call_returns_error_to_model(local_runner, fake_model):
    fake_model.set_script("a", [call_bash("touch made"), call_tool("read_file", file=1)])
    assert local_runner.run_recipe(make_step("a", agent="wf-explainer")).branch is None
    assert "no tool bash" in fake_model.calls[1].latest_input
    assert "Invalid" in fake_model.calls[2].latest_input


def test_oversized_tool_result_is_truncated(local_runner, fake_model):
    fake_model.set_script("a", [call_tool("x" * 200_000)])
    local_runner.run_recipe(make_step("a"))
    assert len(fake_model.calls[1].latest_input) < MAX_RESULT_CHARS + 100


@pytest.mark.parametrize(
    "overflow_turn",
    [
        call_bash("true", output_tokens=SUMMARY_THRESHOLD_TOKENS),
        ScriptedTurn("Cut", stop_reason="model_context_window_exceeded"),
        make_failing_turn(ContextWindowExceeded("Too long.")),
    ],
)
def test_long_conversation_resumes_from_summary_with_user_messages(
    local_runner, fake_model, overflow_turn
):
    local_runner.commit_files(make_config())
    first_conversation = [
        call_bash("echo DETAIL"),
        call_send_message("warning", "Which?"),
        overflow_turn,
    ]
    fake_model.set_script(
        "a", first_conversation, [reply_text("THE-SUMMARY")], [reply_text("Finished.")]
    )
    local_runner.run_recipe(make_step("a", "THE-TASK"))
    assert local_runner.apply_control("tell", "THE-ANSWER").summary == "Finished."
    summary_call, resumed_call = fake_model.calls[-2:]
    assert "DETAIL" in summary_call.text
    assert not summary_call.tool_names
    assert "THE-TASK" in resumed_call.text
    assert "THE-SUMMARY" in resumed_call.text
    assert "THE-ANSWER" in resumed_call.text
    assert "DETAIL" not in resumed_call.text
