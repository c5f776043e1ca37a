"""`parallel` nodes: isolation, join policies, conflicts and retries."""

import threading
import uuid

import psutil
import pytest

from bot.cancellation import spawn_thread
from bot.workspace.workspace import Workspace
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash, reply_text
from tests.support.local_runner import get_node_statuses, list_node_outputs
from tests.support.samples import (
    call_send_message,
    call_write_file,
    make_command,
    make_parallel,
    make_repeat,
    make_step,
)


def is_process_running(marker):
    processes = psutil.process_iter(["cmdline"])
    return any(marker in (process.info["cmdline"] or ()) for process in processes)


def test_isolated_branches_are_merged_at_join(local_runner, fake_model):
    barrier = threading.Barrier(2, timeout=30)

    def list_files_after_barrier(_call):
        barrier.wait()
        return call_bash("ls *.md")

    fake_model.set_script("a", [call_write_file("a.md", "A"), list_files_after_barrier])
    fake_model.set_script(
        "b",
        [
            call_write_file("b.md", "B"),
            call_write_file(".proofbot/note", "note"),
            list_files_after_barrier,
        ],
    )
    next_node = make_command("after", "cat a.md b.md .proofbot/note")
    report = local_runner.run_recipe(
        make_parallel("all", make_step("a"), make_step("b")), next_node
    )
    assert report.summary == "ABnote"
    assert fake_model.list_calls("a")[-1].latest_input.split()[0] == "a.md"
    assert "b.md" not in fake_model.list_calls("a")[-1].latest_input


@pytest.mark.parametrize(
    ("policy", "severity", "expected_status"),
    [("any", "success", "completed"), ("all", "error", "failed")],
)
def test_deciding_branch_aborts_processes_of_other_branches(
    local_runner, fake_model, policy, severity, expected_status
):
    marker = f"600.{uuid.uuid4().int % 10**9}"

    def finish_after_process_starts(_call):
        wait_until(lambda: is_process_running(marker))
        return call_send_message(severity)

    fake_model.set_script("quick", [finish_after_process_starts])
    fake_model.set_script(
        "slow",
        [call_write_file("lost.txt", "x"), call_bash(f"setsid sleep {marker} & sleep {marker}")],
    )
    report = local_runner.run_recipe(make_parallel(policy, make_step("quick"), make_step("slow")))
    assert get_node_statuses(report) == {
        "fan": expected_status,
        "quick": expected_status,
        "slow": "aborted",
    }
    assert not is_process_running(marker)
    assert report.branch is None


def test_all_settled_continues_with_successful_branches(local_runner):
    failing_node = make_command("bad", "touch bad; echo OOPS; false")
    next_node = make_command("after", 'ls; echo "$X"', env={"X": "{{bad.output}}"})
    report = local_runner.run_recipe(
        make_parallel("allSettled", make_command("good", "touch good"), failing_node), next_node
    )
    assert report.summary.startswith("good\nvalue.txt\n")
    assert "OOPS" in report.summary
    assert any("`bad` failed" in note for note in report.notes)


@pytest.mark.parametrize("policy", ["any", "allSettled"])
def test_join_fails_when_every_branch_fails(local_runner, policy):
    report = local_runner.run_recipe(
        make_parallel(policy, make_command("a", "exit 3"), make_command("b", "exit 4"))
    )
    assert "a failed" in report.error
    assert "b failed" in report.error


def test_skipped_branch_does_not_decide_any_join(local_runner):
    skipped_node = make_command("a", "true", when={"containsText": "never"})
    report = local_runner.run_recipe(
        make_parallel("any", skipped_node, make_command("b", "echo b"))
    )
    assert report.summary == "b\n"


def test_aborted_loop_in_branch_aborts_run(local_runner):
    report = local_runner.run_recipe(
        make_parallel("allSettled", make_repeat(make_step("a"), max_iterations=1), make_step("b")),
        make_step("c"),
    )
    assert (report.status, list_node_outputs(report, "c")) == ("aborted", [])


def test_retry_after_merge_conflict_reruns_branches(local_runner, fake_model):
    fake_model.set_script("a", [call_write_file("value.txt", "A")])
    fake_model.set_script(
        "b", [call_write_file("value.txt", "B")], [call_write_file("other.txt", "B")]
    )
    report = local_runner.run_recipe(make_parallel("all", make_step("a"), make_step("b")))
    assert "value.txt" in report.error
    assert local_runner.apply_control("retry").status == "completed"
    assert local_runner.read_branch_file("value.txt") == "A"
    assert local_runner.read_branch_file("other.txt") == "B"


def test_retry_does_not_rerun_completed_branch(local_runner, fake_model):
    def fail_after_other_branch(_call):
        wait_until(lambda: local_runner.run_state.find_node_outcome("a"))
        return call_send_message("error")

    fake_model.set_script("a", [call_write_file("a.txt", "A")])
    fake_model.set_script("b", [fail_after_other_branch], [])
    report = local_runner.run_recipe(make_parallel("all", make_step("a"), make_step("b")))
    assert report.status == "failed"
    assert local_runner.apply_control("retry").status == "completed"
    assert len(fake_model.list_first_calls("a")) == 1
    assert local_runner.read_branch_file("a.txt") == "A"


def test_question_is_answered_while_another_branch_runs(local_runner, fake_model):
    def reply_after_other_branch(_call):
        wait_until(lambda: local_runner.run_state.find_node_outcome("asks"))
        return reply_text("Worked.")

    fake_model.set_script("asks", [call_send_message("warning", "Which?")])
    fake_model.set_script("works", [reply_after_other_branch])
    local_runner.start_run(make_parallel("all", make_step("asks"), make_step("works")))
    future = spawn_thread(local_runner.advance_run)
    wait_until(
        lambda: local_runner.report.question and "works" in get_node_statuses(local_runner.report)
    )
    assert get_node_statuses(local_runner.report) == {
        "fan": "running",
        "asks": "paused",
        "works": "running",
    }
    local_runner.post_control("tell", "That one.")
    assert future.result(60).status == "completed"
    assert "That one." in fake_model.list_calls("asks")[1].latest_input


def test_question_of_losing_branch_is_closed(local_runner, fake_model):
    def reply_after_question(_call):
        wait_until(lambda: local_runner.report.question)
        return reply_text("Won.")

    fake_model.set_script("asks", [call_send_message("warning", "Which?")])
    fake_model.set_script("wins", [reply_after_question])
    parallel_node = make_parallel("any", make_step("asks"), make_step("wins"))
    report = local_runner.run_recipe(
        parallel_node, make_repeat(make_step("later"), max_iterations=1, on_max_iterations="pause")
    )
    assert (report.status, report.question) == ("paused", None)


def test_branch_completing_after_winner_is_aborted(local_runner, monkeypatch):
    barrier, commit_changes = threading.Barrier(2, timeout=30), Workspace.commit_changes

    def commit_simultaneously(workspace, message):
        snapshot = commit_changes(workspace, message)
        barrier.wait()
        return snapshot

    monkeypatch.setattr(Workspace, "commit_changes", commit_simultaneously)
    report = local_runner.run_recipe(
        make_parallel("any", make_command("a", "touch a"), make_command("b", "touch b"))
    )
    winner_id = local_runner.run_git("diff", "--name-only", "main", report.branch)
    assert get_node_statuses(report) == {
        "a": "aborted",
        "b": "aborted",
        "fan": "completed",
        winner_id: "completed",
    }
