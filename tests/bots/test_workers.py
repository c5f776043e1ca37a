import pytest

from bot.bots.files import BotWorkspace
from bot.bots.memory import BotMemory
from bot.cancellation import CancellationError, CancellationToken
from bot.errors import InputError
from tests.bots.samples import GOAL, LocalBotDriver, call_delegate, make_bot_file
from tests.support.actions_runner import make_recipe_file
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash, call_tool, reply_text
from tests.support.local_runner import TOKENS_PER_USD
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    call_send_message,
    call_write_file,
    make_command,
    make_config,
    make_reported_finding,
    make_review,
    make_step,
    submit_approval,
    submit_rejection,
)

CHORE_RECIPE = make_recipe_file("chore", make_step("chore"))
DELEGATE_CHORE = call_delegate(None, "chore")


def list_worker_statuses(local_bot):
    return [worker.status for worker in local_bot.bot_state.workers]


def get_coordinator_transcript(fake_model):
    return fake_model.list_calls("coordinator")[-1].text


def test_workers_have_independent_verdicts(local_runner, local_bot, fake_model):
    recipes = make_recipe_file("good", make_step("a"), make_review("yes")) | make_recipe_file(
        "bad", make_step("b"), make_review("no")
    )
    local_runner.commit_files(FAILING_REPOSITORY | recipes | make_bot_file(recipes=["good", "bad"]))
    fake_model.set_script("coordinator", [call_delegate(None, "bad"), call_delegate(None, "good")])
    for coder in "ab":
        fake_model.set_script(
            coder, [call_write_file("value.txt", "2\n"), reply_text("All tests pass.")]
        )
    fake_model.set_script("yes", [submit_approval()])
    fake_model.set_script(
        "no", [submit_rejection(make_reported_finding("Wrong", reproduce="false"))]
    )
    local_bot.send_user_message("Try both")
    assert [worker.report.verdict for worker in local_bot.bot_state.workers] == [
        "CHANGES_REQUESTED",
        "APPROVED",
    ]
    assert "verdict: APPROVED" in get_coordinator_transcript(fake_model)
    assert "verdict: CHANGES_REQUESTED" in get_coordinator_transcript(fake_model)
    assert "recall" not in fake_model.list_calls("yes")[0].tool_names


def test_bot_stays_responsive_with_max_workers_running(local_runner, local_bot, fake_model):
    recipe_file = make_recipe_file("sleep", make_command("sleep", "sleep 600"))
    local_runner.commit_files(
        PASSING_REPOSITORY
        | recipe_file
        | make_bot_file(recipes=["sleep"], maxWorkers=2)
        | make_bot_file("bob")
    )
    cancel_calls = [call_tool("cancel_worker", worker=worker) for worker in ("w1", "w2")]
    script = [
        *[call_delegate(None, "sleep")] * 3,
        call_delegate(),
        reply_text("Two."),
        call_tool("inspect_worker", worker="w1"),
    ]
    fake_model.set_script("coordinator", [*script, *cancel_calls])
    local_bot.post_bot_command("say", "Start three")
    future = local_bot.start_processing()
    wait_until(lambda: len(fake_model.calls) == 5 and not local_bot.bot_state.is_busy)
    assert "concurrency limit is reached" in fake_model.calls[3].latest_input
    assert "only: sleep" in fake_model.calls[4].latest_input
    with pytest.raises(InputError, match="no worker"):
        LocalBotDriver(local_runner, "bob").post_bot_command(
            "cancel", local_bot.bot_state.workers[0].id
        )
    local_bot.post_bot_command("say", "Stop them")
    future.result(60)
    assert "(sleep): running" in fake_model.calls[6].latest_input
    assert list_worker_statuses(local_bot) == ["aborted"] * 2


def test_worker_shares_bots_memory_workspace_and_rules(local_runner, local_bot, fake_model):
    recipe = make_recipe_file(
        "chore", make_step("chore", artifacts={"report": ".proofbot/report.md"})
    )
    local_runner.commit_files(
        PASSING_REPOSITORY | recipe | make_bot_file(recipes=["chore"], rules=["Never guess"])
    )
    coordinator_calls = [
        call_tool("remember", text="Walruses bite"),
        call_tool("write_note", path="plan", text="Feed them"),
    ]
    fake_model.set_script("coordinator", [*coordinator_calls, DELEGATE_CHORE])
    read_calls = [call_tool("recall", query="walrus"), call_tool("read_note", path="plan")]
    write_calls = [
        call_tool("remember", text="Seals do not"),
        call_write_file(".proofbot/report.md", "Fed."),
    ]
    fake_model.set_script("chore", [*read_calls, *write_calls])
    local_bot.send_user_message("Go")
    worker_transcript = fake_model.list_calls("chore")[-1].text
    assert "bite" in worker_transcript
    assert "Feed them" in worker_transcript
    assert "Never guess" in worker_transcript
    [entry] = BotMemory.from_journal(local_bot.bot_state.journal).search_entries("seal", 9)
    assert (
        BotWorkspace(local_bot.bot_state.journal).read_file(f"{entry.author}/report.md") == "Fed."
    )


def test_coordinator_answers_workers_question(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | CHORE_RECIPE | make_bot_file(recipes=["chore"]))

    def answer_question(call):
        has_question = "Which colour?" in call.latest_input
        return (
            call_tool("steer_worker", worker="w1", text="Teal")
            if has_question
            else reply_text("Noted.")
        )

    fake_model.set_script("coordinator", [DELEGATE_CHORE, *[answer_question] * 5])
    fake_model.set_script("chore", [call_send_message("warning", "Which colour?")])
    local_bot.send_user_message("Paint it")
    assert "Teal" in fake_model.list_calls("chore")[-1].latest_input
    assert list_worker_statuses(local_bot) == ["completed"]


def test_worker_command_requires_id_only_if_ambiguous(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | CHORE_RECIPE | make_bot_file(recipes=["chore"]))
    fake_model.set_script("coordinator", [DELEGATE_CHORE, DELEGATE_CHORE])
    fake_model.set_script("chore", [call_send_message("warning", "Which colour?")])
    local_bot.send_user_message("Paint both")
    with pytest.raises(InputError, match=r"w1-ada.*\n.*w2-ada"):
        local_bot.post_bot_command("tell", "Teal all over")
    local_bot.execute_bot_command("cancel", "w1")
    local_bot.execute_bot_command("tell", "Teal all over")
    assert "Teal all over" in fake_model.list_calls("chore")[-1].latest_input
    assert list_worker_statuses(local_bot) == ["aborted", "completed"]
    local_bot.execute_bot_command("retry")
    assert list_worker_statuses(local_bot) == ["paused", "completed"]
    local_bot.execute_bot_command("cancel")
    assert list_worker_statuses(local_bot) == ["aborted", "completed"]


def test_worker_requests_user_approval_only_for_unblocked_command(
    local_runner, local_bot, fake_model
):
    config = make_config(blockedCommands=["terraform *"])
    local_runner.commit_files(
        config | CHORE_RECIPE | make_bot_file(recipes=["chore"], permissions="reads")
    )
    fake_model.set_script("coordinator", [DELEGATE_CHORE])
    fake_model.set_script("chore", [call_bash("terraform apply"), call_bash("echo hello")])
    assert "approval: bash: echo hello" in local_bot.send_user_message("Go")
    assert "blocks" in fake_model.list_calls("chore")[-1].latest_input
    assert len(fake_model.list_calls("coordinator")) == 2
    local_bot.execute_bot_command("approve")
    assert "hello" in fake_model.list_calls("chore")[-1].latest_input
    assert list_worker_statuses(local_bot) == ["completed"]


def test_worker_waits_when_bots_budget_is_exhausted(local_runner, local_bot, fake_model):
    local_runner.commit_files(
        PASSING_REPOSITORY | CHORE_RECIPE | make_bot_file(recipes=["chore"], budget={"dayUsd": 1.5})
    )
    fake_model.set_script("coordinator", [DELEGATE_CHORE])
    fake_model.set_script("chore", [call_bash("true", output_tokens=TOKENS_PER_USD)] * 2)
    assert local_bot.send_user_message("Go").count("budget") == 1
    assert list_worker_statuses(local_bot) == ["waiting"]
    assert local_bot.process_bot_topic() == ""
    assert len(fake_model.list_calls("chore")) == 2
    local_bot.execute_bot_command("resume")
    assert list_worker_statuses(local_bot) == ["completed"]


def test_consecutive_worker_failures_pause_bot(local_runner, local_bot, fake_model):
    local_runner.commit_files(
        PASSING_REPOSITORY
        | make_recipe_file("chore", make_command("no", "false"))
        | make_bot_file(recipes=["chore"])
    )

    def retry_on_failure(call):
        should_delegate = "failed." in call.latest_input or "Go!" in call.latest_input
        return DELEGATE_CHORE if should_delegate else reply_text("Ok.")

    fake_model.set_script("coordinator", [retry_on_failure] * 20)
    assert local_bot.send_user_message("Go!").count("has paused") == 1
    assert list_worker_statuses(local_bot) == ["failed"] * 3


def test_worker_resumes_after_process_cancellation(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | CHORE_RECIPE | make_bot_file(recipes=["chore"]))
    cancel = CancellationToken()
    fake_model.set_script("coordinator", [DELEGATE_CHORE])
    fake_model.set_script(
        "chore", [lambda _: cancel.request_cancellation() or reply_text("Swept.")]
    )
    local_bot.post_bot_command("say", "Go")
    with pytest.raises(CancellationError):
        local_bot.process_bot_topic(cancel=cancel)
    local_bot.process_bot_topic()
    assert list_worker_statuses(local_bot) == ["completed"]
    assert get_coordinator_transcript(fake_model).count("Swept.") == 1


def test_heartbeat_is_skipped_while_worker_waits(local_runner, local_bot, fake_model):
    watch_config = {"command": """echo '{"outcome": "idle", "cursor": 0}'"""}
    watch = make_recipe_file(
        "chore", {"type": "watch", "id": "w", "handler": "command", "config": watch_config}
    )
    local_runner.commit_files(
        PASSING_REPOSITORY | watch | make_bot_file(recipes=["chore"], goals=[GOAL], heartbeat="1h")
    )
    fake_model.set_script("coordinator", [DELEGATE_CHORE])
    local_bot.process_bot_topic("2027-03-01T09:00")
    local_bot.process_bot_topic("2027-03-01T11:00")
    assert list_worker_statuses(local_bot) == ["waiting"]
    assert len(fake_model.calls) == 2
