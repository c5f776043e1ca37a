"""`step` nodes, templates, conditions and includes."""

import pytest

from tests.support.fake_model import ScriptedTurn, call_bash, reply_text
from tests.support.local_runner import get_node_statuses, list_node_outputs
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    call_send_message,
    call_write_file,
    make_command,
    make_config,
    make_file_condition,
    make_step,
)


def test_step_commits_work_to_run_branch(local_runner, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY)
    fake_model.set_script("code", [call_bash("echo 2 > value.txt"), reply_text("Done it.")])
    report = local_runner.run_recipe(make_step("code"))
    assert (report.verdict, list_node_outputs(report, "code")) == ("APPROVED", ["Done it."])
    assert local_runner.read_branch_file("value.txt") == "2"
    assert (local_runner.checkout / "value.txt").read_text() == "1\n"


def test_step_output_survives_later_signal(local_runner, fake_model):
    answer_turn = ScriptedTurn(
        "It is 42.", "send_message", {"severity": "info", "message": "Nearly."}
    )
    fake_model.set_script("a", [answer_turn, call_send_message("success", "Finished.")])
    fake_model.set_script("b", [call_send_message("success", "Only this.")])
    report = local_runner.run_recipe(make_step("a"), make_step("b"))
    assert [node.output for node in report.nodes] == ["It is 42.", "Only this."]
    assert (len(fake_model.calls), report.verdict) == (3, None)


def test_error_signal_fails_run_but_keeps_work(local_runner, fake_model):
    fake_model.set_script(
        "a", [call_write_file("half.txt", "half"), call_send_message("error", "Not possible.")]
    )
    report = local_runner.run_recipe(make_step("a"), make_step("b"))
    assert (report.status, report.error) == ("failed", "Not possible.")
    assert get_node_statuses(report) == {"a": "failed"}
    assert local_runner.read_branch_file("half.txt") == "half"


def test_missing_artifact_gets_one_reminder(local_runner, fake_model):
    fake_model.set_script("late", [reply_text("Done."), call_write_file("out/a.md", "A")])
    fake_model.set_script("never", [])
    late_step = make_step("late", artifacts={"a": "out/a.md"})
    report = local_runner.run_recipe(late_step, make_step("never", artifacts={"b": "out/b.md"}))
    assert get_node_statuses(report) == {"late": "completed", "never": "failed"}
    assert "out/b.md" in report.error
    assert len(fake_model.list_calls("never")) == 2
    assert (local_runner.state_directory / "artifacts" / report.id / "out/a.md").read_text() == "A"
    assert report.branch is None


def test_artifact_outside_workspace_fails_before_model_call(local_runner, fake_model):
    node = make_step("a", artifacts={"a": "{{to}}"})
    report = local_runner.run_recipe(node, inputs={"to": "path"}, input_values={"to": "../a"})
    assert "inside the workspace" in report.error
    assert not fake_model.calls


def test_empty_prompt_fails_before_model_call(local_runner, fake_model):
    node = make_step("a") | {"prompt": "{{task}}"}
    report = local_runner.run_recipe(node, inputs={"task": "prompt"}, input_values={"task": " "})
    assert "`prompt` is empty" in report.error
    assert not fake_model.calls


def test_unmet_completion_pauses_for_user(local_runner, fake_model):
    fake_model.set_script(
        "a", [reply_text("Which one?"), call_write_file("v.json", '{"verdict": "APPROVED"}')]
    )
    report = local_runner.run_recipe(make_step("a", completion=make_file_condition("v.json")))
    assert (report.status, report.question) == ("paused", "Which one?")
    assert local_runner.apply_control("tell", "The first.").status == "completed"
    assert "The first." in fake_model.list_calls("a")[1].latest_input


def test_verified_step_receives_failure_in_same_conversation(local_runner, fake_model):
    local_runner.commit_files(FAILING_REPOSITORY)
    fake_model.set_script("a", [reply_text("Done."), call_write_file("value.txt", "2")])
    assert local_runner.run_recipe(make_step("a", verify=True)).verdict == "APPROVED"
    assert "grep -qx 2" in fake_model.list_calls("a")[1].latest_input
    assert len(fake_model.list_first_calls("a")) == 1


def test_verified_step_fails_after_max_fix_attempts(local_runner, fake_model):
    local_runner.commit_files(FAILING_REPOSITORY)
    report = local_runner.run_recipe(make_step("a", verify=True))
    assert (report.status, report.verdict) == ("failed", "CHANGES_REQUESTED")
    assert len(fake_model.calls) == 4


def test_prompt_template_is_substituted_once_with_untrusted_outputs_wrapped(
    local_runner, fake_model
):
    fake_model.set_script("a", [reply_text("Run this: {{word}}")])
    fake_model.set_script("b", [reply_text("src/one.py")])
    fake_model.set_script("c", [reply_text("NOT-CAPTURED")])
    prompt = (
        "<{{ word }}|{{inputs.word}}|{{steps.b.output}}|{{previous.output}}|{{odd}}> {{a.output}}"
    )
    nodes = (
        make_step("a"),
        make_step("b"),
        make_step("c", captureOutput=False),
        make_step("d", prompt),
    )
    local_runner.run_recipe(*nodes, inputs={"word": "text"}, input_values={"word": "{{run_id}}"})
    substituted_text, wrapped_output = fake_model.calls[-1].latest_input.split("> ", 1)
    assert substituted_text.endswith("<{{run_id}}|{{run_id}}|src/one.py||{{odd}}")
    assert wrapped_output.startswith("<")
    assert "\nRun this: {{word}}\n" in wrapped_output


@pytest.mark.parametrize("is_injected", [True, False])
def test_user_request_is_injected_unless_disabled(local_runner, fake_model, is_injected):
    keys = {"inputs": {"task": "prompt"}, "injectOriginalUserRequest": is_injected}
    local_runner.run_recipe(make_step("a"), input_values={"task": "Paint it red"}, **keys)
    assert ("Paint it red" in fake_model.calls[0].text) is is_injected


def test_large_prompt_reaches_model_untruncated(local_runner, fake_model):
    task = "long " * 40_000 + "end"
    fake_model.set_script("a", [call_bash(f"echo {'x' * 200_000} | wc -c > size")])
    local_runner.run_recipe(
        make_step("a", "{{task}}"), inputs={"task": "prompt"}, input_values={"task": task}
    )
    assert task in fake_model.calls[0].text
    assert local_runner.read_branch_file("size") == "200001"


def test_when_condition_runs_or_skips_node(local_runner, fake_model):
    local_runner.commit_files(
        PASSING_REPOSITORY | {"v.json": '{"verdict": "NO"}', "broken.json": "{"}
    )
    fake_model.set_script("a", [call_send_message("success", "all fine")])
    true_conditions = {
        "signal": {"completionSignal": "success"},
        "text": {"containsText": "fine"},
        "input": {"input": "flag", "equals": True},
        "file": make_file_condition("v.json", ["YES", "NO"]),
        "verdict": {"verdict": "APPROVED"},
        "either": {"containsText": "never", "verdict": "APPROVED"},
    }
    false_conditions = {
        "no-signal": {"completionSignal": "error"},
        "no-text": {"containsText": "FINE"},
        "no-input": {"input": "flag", "equals": False},
        "no-file": make_file_condition("absent.json"),
        "broken": make_file_condition("broken.json"),
        "no-verdict": {"verdict": "UNVERIFIED"},
    }
    nodes = [
        make_command(name, "echo fine", when=condition)
        for name, condition in (false_conditions | true_conditions).items()
    ]
    inputs = {"flag": {"type": "boolean"}}
    report = local_runner.run_recipe(
        make_step("a"), *nodes, inputs=inputs, input_values={"flag": "yes"}
    )
    expected_statuses = dict.fromkeys(["a", *true_conditions], "completed") | dict.fromkeys(
        false_conditions, "skipped"
    )
    assert get_node_statuses(report) == expected_statuses


def test_include_resolves_prefixed_ids_with_inputs(local_runner):
    inner_recipe = (
        '{"name": "inner", "inputs": {"x": "text"}, "steps": [{"type": "command", "id": "say",'
    )
    inner_recipe += '"run": "echo got $X", "env": {"X": "{{x}}"}}]}'
    local_runner.commit_files({".github/proofbot/recipes/inner.json": inner_recipe})
    include = {"type": "include", "id": "in", "path": "inner", "inputs": {"x": "{{one.output}}"}}
    last_node = make_command("last", "echo $X", env={"X": "{{in/say.output}}"})
    report = local_runner.run_recipe(make_command("one", "echo 1"), include, last_node)
    assert report.summary == "got 1\n"


def test_step_model_settings_override_recipe_settings(local_runner, fake_model):
    local_runner.commit_files(make_config(models={"gpt-x": "claude-opus-5-6"}))
    local_runner.run_recipe(
        make_step("a", modelId="gpt-x"), make_step("b", effortLevel="low"), effortLevel="high"
    )
    model_settings = [(call.body["model"], call.body["effort"]) for call in fake_model.calls]
    assert model_settings == [("claude-opus-5-6", "high"), ("claude-sonnet-5-6", "low")]
