"""Comment commands, and their replies during GitHub errors."""

import pytest

from tests.support.actions_runner import create_repo_with_pull, make_recipe_file
from tests.support.fake_model import call_tool
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_command,
    make_reported_finding,
    make_step,
    submit_approval,
    submit_rejection,
)

QUESTION_RECIPES = (
    PASSING_REPOSITORY
    | make_recipe_file("one", make_step("one"))
    | make_recipe_file("two", make_step("two"))
)
QUESTION_CALL = call_tool("send_message", severity="warning", message="Which?")


def get_last_reply(thread):
    return [
        comment["body"] for comment in thread.bot_comments if "proofbot:answer" in comment["body"]
    ][-1]


@pytest.mark.parametrize(
    ("command", "expected_reply"),
    [
        ("help", "/proofbot verify"),
        ("reveiw", "/proofbot review"),
        ("status\r\n", "Nothing has run"),
        ("cancel", "nothing to cancel"),
        ("dismiss f1", "No finding is open"),
        ("override", "Specify a reason"),
    ],
)
def test_command_that_starts_no_run_gets_reply(
    actions_runner, fake_github, command, expected_reply
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    actions_runner.run_job(pull.post_comment(f"/proofbot {command}"))
    assert expected_reply in get_last_reply(pull)
    assert [reaction.content for reaction in pull.issue_comments[0].reactions] == ["eyes"]


def test_control_command_requires_run_id_when_ambiguous(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, QUESTION_RECIPES)
    fake_model.set_script("one", [QUESTION_CALL])
    fake_model.set_script("two", [QUESTION_CALL])
    first_run_id, second_run_id = (
        actions_runner.run_job(pull.post_comment(f"/proofbot {name}"))["run"]
        for name in ("one", "two")
    )
    actions_runner.run_job(pull.post_comment("/proofbot tell The red one"))
    assert first_run_id in get_last_reply(pull)
    assert second_run_id in get_last_reply(pull)
    actions_runner.run_job(
        pull.post_comment(f"/proofbot cancel {second_run_id}\n/proofbot tell The blue one")
    )
    assert "The blue one" in fake_model.list_calls("one")[-1].latest_input
    assert len(fake_model.list_calls("two")) == 1
    conclusions = [
        get_check_conclusion(pull.repo, pull.head, f"proofbot/{name}") for name in ("one", "two")
    ]
    assert conclusions == ["success", "cancelled"]
    assert actions_runner.run_job(pull.post_comment("/proofbot retry"))["run"] == second_run_id


def test_command_in_review_thread_gets_reply_in_thread(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    command_event = pull.post_review_comment("value.txt", 1, "/proofbot status")
    actions_runner.run_job(command_event)
    assert [comment.get("in_reply_to_id") for comment in pull.review_comments] == [
        None,
        command_event.id,
    ]


def test_command_rate_limit_counts_only_user_comments(actions_runner, fake_github, monkeypatch):
    monkeypatch.setattr("bot.pull_requests.commands.reader.MAX_COMMANDS_PER_HOUR", 2)
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    first_event = pull.post_comment("/proofbot status")
    pull.post_comment("/proofbot help", author="other-app[bot]")
    for _ in range(4):
        pull.post_comment("/proofbot status")
    actions_runner.run_job(first_event)
    assert len(pull.bot_comments) == 3
    assert "like a loop" in pull.bot_comments[-1]["body"]


def test_personal_token_review_does_not_execute_own_comment(
    actions_runner, fake_github, fake_model
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    actions_runner.env["GITHUB_TOKEN"] = fake_github.create_user_token("maintainer")
    summary = "Next:\n\n/proofbot review\n"
    fake_model.set_script(
        "reviewer", [call_tool("submit_verdict", verdict="APPROVED", summary=summary, findings=[])]
    )
    actions_runner.run_job(pull.post_comment("/proofbot review"))
    assert pull.repo.list_statuses(pull.head)[-1]["state"] == "success"
    assert not pull.repo.list_check_runs(pull.head)
    actions_runner.run_job(pull.post_comment("Thanks"))
    assert len(fake_model.calls) == 1


def test_workflow_dispatch_starts_run_without_thread(actions_runner, fake_github):
    repo = fake_github.create_repo(
        "acme/shop", PASSING_REPOSITORY | make_recipe_file("scan", make_command("scan", "true"))
    )
    assert (
        actions_runner.run_job(repo.make_dispatch_event({"recipe": "scan"}))["status"]
        == "completed"
    )
    actions_runner.run_job(repo.make_dispatch_event({"recipe": "scna"}), expected_error="scna")


def test_rejected_write_fails_one_job_then_succeeds_on_retry(
    actions_runner, fake_github, fake_model
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [submit_approval()])
    fake_github.inject_fault("POST", "/check-runs$", 403, times=100)
    actions_runner.run_job(pull.make_opened_event(), expected_error="checks: write")
    assert "Approved" in get_bot_comment_text(pull)
    assert "checks: write" in get_bot_comment_text(pull)
    actions_runner.run_job(pull.post_comment("/proofbot status"))
    pull.github_state.traffic.faults.clear()
    actions_runner.run_job(pull.repo.make_schedule_event())
    assert get_check_conclusion(pull.repo, pull.head) == "success"
    assert len(fake_model.calls) == 1


def test_schedule_publishes_override_after_outage(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_github.inject_fault("POST", "/check-runs$", 502, times=100)
    actions_runner.run_job(
        pull.post_comment(f"/proofbot override Urgent {pull.head}"), expected_error="502"
    )
    pull.github_state.traffic.faults.clear()
    actions_runner.run_job(pull.repo.make_schedule_event())
    assert [check_run["conclusion"] for check_run in pull.repo.list_check_runs(pull.head)] == [
        "success"
    ]


def test_first_command_is_executed_after_long_rate_limit(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_github.inject_fault("GET", "/permission$", 429, times=2, headers={"retry-after": "900"})
    actions_runner.run_job(pull.post_comment("/proofbot verify"), expected_error="rate limit")
    assert actions_runner.run_job(pull.repo.make_schedule_event())["verdict"] == "APPROVED"


def test_permanently_failing_command_does_not_block_next_command(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    pull.repo.git.run_git("update-ref", "-d", "refs/heads/feature")
    actions_runner.run_job(pull.post_comment("/proofbot verify"), expected_error="feature")
    actions_runner.run_job(pull.post_comment("/proofbot status"))
    assert "Nothing has run" in get_last_reply(pull)


def test_review_command_on_issue_is_rejected(actions_runner, fake_github, fake_model):
    repo = fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
    issue = repo.open_issue("Slow", "It is slow.")
    actions_runner.run_job(
        issue.post_comment("/proofbot review"), expected_error="needs a pull request"
    )
    assert "needs a pull request" in get_last_reply(issue)
    assert not fake_model.calls
    assert not repo.list_check_runs(repo.get_branch_head("main"))


def test_closed_finding_thread_is_resolved_unless_user_replied(
    actions_runner, fake_github, fake_model
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    unfixed_finding = make_reported_finding("Unfixed", reproduce="false")
    fake_model.set_script(
        "reviewer",
        [
            submit_rejection(
                make_reported_finding("Undiscussed"),
                make_reported_finding("Discussed"),
                unfixed_finding,
            )
        ],
        [submit_approval()],
    )
    actions_runner.run_job(pull.post_comment("/proofbot review"))
    undiscussed_thread_id, discussed_thread_id = (
        next(comment["id"] for comment in pull.review_comments if title in comment["body"])
        for title in ("Undiscussed", "Discussed")
    )
    pull.discussion.add_reply(pull.user, discussed_thread_id, "This goes for the other file too.")
    actions_runner.run_job(pull.push_files({"value.txt": "9\n"}))
    assert pull.resolved_thread_ids == {undiscussed_thread_id}
