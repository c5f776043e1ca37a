import copy
import threading

import pytest

from bot.bots.events import MemorySaved, MessageReceived
from bot.bots.memory import BotMemory
from bot.cancellation import CancellationError, CancellationToken
from bot.errors import InputError
from bot.model.protocol import ModelError
from tests.bots.samples import GOAL, LocalBotDriver, make_bot_file
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_tool, reply_text
from tests.support.local_runner import TOKENS_PER_USD
from tests.support.samples import PASSING_REPOSITORY, make_config

HOURLY_SCHEDULES = [{"id": "h", "every": "1h", "prompt": "Look around"}]


def make_blocked_reply(release_event, turn):
    return lambda _: release_event.wait(60) and turn


def raise_model_error(_):
    raise ModelError("No such model.")


def test_messages_sent_during_turn_are_queued_in_order(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    release_event = threading.Event()
    fake_model.set_script(
        "coordinator",
        [make_blocked_reply(release_event, reply_text("One.")), reply_text("Two and three.")],
    )
    local_bot.post_bot_command("say", "first")
    future = local_bot.start_processing()
    wait_until(lambda: fake_model.calls)
    local_bot.post_bot_command("say", "second")
    local_bot.post_bot_command("say", "third")
    wait_until(lambda: len(local_bot.bot_state.pending_messages) == 2)
    with pytest.raises(InputError, match="queued"):
        local_bot.post_bot_command("fresh")
    release_event.set()
    assert future.result(60) == "One.\nTwo and three."
    latest_input = fake_model.calls[-1].latest_input
    assert 0 < latest_input.index("second") < latest_input.index("third")


def test_fresh_cancels_turn_but_keeps_memory(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    release_event = threading.Event()
    write_calls = [
        call_tool("remember", text="We ship on Thursdays"),
        call_tool("write_note", path="a", text="Plan"),
    ]
    fake_model.set_script(
        "coordinator",
        [*write_calls, make_blocked_reply(release_event, reply_text("Late."))],
        [call_tool("read_note", path="a")],
    )
    local_bot.post_bot_command("say", "walruses")
    future = local_bot.start_processing()
    wait_until(lambda: len(fake_model.calls) == 3)
    local_bot.post_bot_command("fresh")
    assert future.result(60) == ""
    release_event.set()
    local_bot.send_user_message("Hello")
    last_call = fake_model.calls[-1]
    assert "walruses" not in last_call.text
    assert "Thursdays" in last_call.text
    assert "Plan" in last_call.latest_input
    assert local_bot.bot_state.log.list_events(MessageReceived)[0].text == "walruses"


def test_cancelled_turn_resumes_without_repeating_completed_calls(
    local_runner, local_bot, fake_model
):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    release_event = threading.Event()
    cancel = CancellationToken()
    fake_model.set_script(
        "coordinator",
        [
            call_tool("read_file", path="value.txt"),
            make_blocked_reply(release_event, reply_text("One.")),
        ],
    )
    local_bot.post_bot_command("say", "What is the value?")
    future = local_bot.start_processing(cancel)
    wait_until(lambda: len(fake_model.calls) == 2)
    cancel.request_cancellation()
    assert isinstance(future.exception(60), CancellationError)
    release_event.set()
    assert local_bot.process_bot_topic() == "One."
    assert [call.turn_index for call in fake_model.calls] == [0, 1, 1]
    assert "1\t1" in fake_model.calls[-1].latest_input


def test_changed_definition_starts_conversation_with_previous_transcript(
    local_runner, local_bot, fake_model
):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    local_bot.send_user_message("I keep walruses")
    local_runner.commit_files(make_bot_file(rules=["Speak French"], model="claude-opus-5-6"))
    local_bot.send_user_message("Bonjour")
    [_, last_call] = fake_model.list_first_calls("coordinator")
    assert "walruses" in last_call.text
    assert "Speak French" in last_call.text
    assert last_call.body["model"] == "claude-opus-5-6"


def test_long_conversation_is_summarized_to_bound_input_tokens(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    fake_model.set_script("coder", [reply_text("They talk of walruses.")])
    for _ in range(12):
        local_bot.send_user_message("walrus " * 10_000)
    assert max(call.usage["input_tokens"] for call in fake_model.list_calls("coordinator")) < 85_000
    assert "They talk of walruses." in fake_model.calls[-1].text
    assert len(local_bot.host.open_store(local_bot.bot_state.conversation_key).load_records()) < 12


def test_approval_request_suspends_turn_until_decision(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file(permissions="normal"))
    read_calls = [call_tool("read_file", path="value.txt"), call_tool("list_files")]
    fake_model.set_script("coordinator", [*read_calls, reply_text("It is one.")])
    assert 'read_file: {"path": "value.txt"}' in local_bot.send_user_message("What is the value?")
    assert local_bot.process_bot_topic() == ""
    assert len(fake_model.calls) == 1
    assert "list_files" in local_bot.execute_bot_command("approve")
    assert local_bot.execute_bot_command("deny") == "It is one."
    assert "denied" in fake_model.calls[-1].latest_input


def test_bot_permissions_default_to_repository_config(local_runner, local_bot, fake_model):
    local_runner.commit_files(make_config(permissions="reads") | make_bot_file())
    fake_model.set_script(
        "coordinator", [call_tool("read_note"), call_tool("write_note", path="a", text="b")]
    )
    assert "approval: write_note" in local_bot.send_user_message("Take a note")


def test_consecutive_turn_failures_pause_bot_with_one_notice(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file(schedules=HOURLY_SCHEDULES))
    fake_model.set_script("coordinator", [raise_model_error])
    outputs = [local_bot.process_bot_topic(f"2027-03-01T0{hour}:00") for hour in range(8)]
    assert len(fake_model.calls) == 3
    assert [bool(output) for output in outputs].count(True) == 1
    assert "No such model" in outputs[3]
    fake_model.set_script("coordinator", [reply_text("Fixed.")])
    local_bot.execute_bot_command("resume")
    assert local_bot.process_bot_topic("2027-03-01T09:00") == "Fixed."


def test_exhausted_daily_budget_pauses_bot_until_resume(local_runner, local_bot, fake_model):
    local_runner.commit_files(
        PASSING_REPOSITORY | make_bot_file(schedules=HOURLY_SCHEDULES, budget={"dayUsd": 1.5})
    )
    fake_model.set_script(
        "coordinator", [reply_text("Expensive.", output_tokens=TOKENS_PER_USD)] * 9
    )
    output = "\n".join(local_bot.process_bot_topic(f"2027-03-01T0{hour}:00") for hour in range(7))
    assert len(fake_model.calls) == 2
    assert output.count("budget") == 1
    assert local_bot.execute_bot_command("resume") == "Expensive."


def test_turn_fails_when_it_reaches_run_budget(local_runner, local_bot, fake_model):
    local_runner.commit_files(make_config(budget={"runUsd": 0.2}) | make_bot_file())
    fake_model.set_script(
        "coordinator", [copy.replace(call_tool("read_note"), output_tokens=TOKENS_PER_USD // 8)] * 3
    )
    assert "limit of $0.2 (`runUsd`)" in local_bot.send_user_message("Go on for ever")
    assert len(fake_model.calls) == 2
    assert local_bot.send_user_message("Stop now") == "Done."


def test_heartbeat_posts_only_explicit_messages(local_runner, local_bot, fake_model):
    failing_goal = GOAL | {
        "milestones": [{"id": "v", "measure": "echo 9; exit 3", "target": "> 2"}]
    }
    local_runner.commit_files(
        PASSING_REPOSITORY | make_bot_file(goals=[failing_goal], heartbeat="1h")
    )
    fake_model.set_script(
        "coordinator", [reply_text("All quiet."), call_tool("send_message", message="Help me.")]
    )
    assert local_bot.process_bot_topic("2027-03-01T09:00") == ""
    assert "exited with 3" in fake_model.calls[-1].latest_input
    assert local_bot.process_bot_topic("2027-03-01T10:00") == "Help me."
    local_bot.execute_bot_command("pause")
    assert local_bot.process_bot_topic("2027-03-01T12:00") == ""
    assert len(fake_model.calls) == 3


def test_validated_proposal_applies_only_after_merge(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file(rules=["Be brief"]))
    definitions = [
        "heartbeat: 1h",
        "description: Lawless",
        *make_bot_file(rules=["Be brief"], goals=[GOAL]).values(),
    ]
    fake_model.set_script(
        "coordinator",
        [call_tool("propose", reason="Asked for.", definition=text) for text in definitions],
    )
    assert "merge the branch proofbot/ada-change-" in local_bot.send_user_message("Aim for two")
    assert "ada.yml:1: " in fake_model.calls[1].latest_input
    assert "Only maintainers" in fake_model.calls[2].latest_input
    assert not local_bot.bot_state.definition.goals
    local_runner.run_git("merge", local_runner.run_git("branch", "--list", "proofbot/*"))
    local_bot.process_bot_topic()
    assert local_bot.bot_state.definition.goals[0].id == "grow"


def test_memory_commands_edit_only_own_bots_entries(local_runner, local_bot):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file() | make_bot_file("bob"))
    local_bot.execute_bot_command("remember", "We ship on Thursdays")
    [entry_id] = BotMemory.from_journal(local_bot.bot_state.journal).entries
    with pytest.raises(InputError, match="no entry"):
        LocalBotDriver(local_runner, "bob").execute_bot_command("forget", entry_id)
    local_bot.execute_bot_command("correct", f"{entry_id} We ship on Fridays")
    local_bot.execute_bot_command("remember", "We ship on Thursdays")
    assert (
        len(BotMemory.from_journal(local_bot.bot_state.journal).search_entries("shipping", 9)) == 2
    )
    local_bot.execute_bot_command("forget", entry_id)
    assert BotMemory.from_journal(local_bot.bot_state.journal).search_entries("fridays", 9) == []


@pytest.mark.parametrize("query", ["when are the releases?", 'release" NEAR( * -x:', "木曜日"])
def test_memory_search_ranks_match_first_among_ten_thousand_entries(query):
    other_entries = [
        MemorySaved(f"m{index}", f"The test {index} is slow in the night", "ada")
        for index in range(9_999)
    ]
    expected_entry = MemorySaved(
        "m", "A release goes out on Thursday (リリースは木曜日です)", "ada"
    )
    assert (
        BotMemory([expected_entry, *other_entries]).search_entries(query, 10)[0] == expected_entry
    )


def test_heartbeat_is_skipped_only_if_milestones_exist_and_are_met(
    local_runner, local_bot, fake_model
):
    unmeasured_goal = {"id": "tidy", "text": "Keep it tidy"}
    local_runner.commit_files(
        {"value.txt": "2\n"} | make_bot_file(goals=[GOAL, unmeasured_goal], heartbeat="1h")
    )
    local_bot.process_bot_topic("2027-03-01T09:00")
    assert not fake_model.calls
    local_runner.commit_files(make_bot_file(goals=[unmeasured_goal], heartbeat="1h"))
    local_bot.process_bot_topic("2027-03-01T10:00")
    assert len(fake_model.calls) == 1
