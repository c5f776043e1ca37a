"""Runs that start without a command, and recovery of a blocked required check."""

import time

import pytest

from bot.github.markers import parse_marker
from bot.model.protocol import ModelUnavailable, Usage
from tests.support.actions_runner import create_repo_with_pull, make_recipe_file
from tests.support.fake_model import call_bash, call_tool
from tests.support.github.payloads import pulls
from tests.support.local_runner import TOKENS_PER_USD
from tests.support.samples import (
    CONFIG_PATH,
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_command,
    make_config,
    make_reported_finding,
    submit_approval,
    submit_rejection,
)

CHECKS = {"tests": "true"}


@pytest.fixture(autouse=True)
def approving_reviewer(fake_model):
    fake_model.set_script("reviewer", [submit_approval()])


def get_finding_id(comment):
    return parse_marker(comment["body"]).removeprefix("finding:")


def test_automatic_review_runs_once_per_base_for_ready_pull_request(
    actions_runner, fake_github, fake_model
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    pull.repo.commit_to_branch("release", {"other.txt": "x\n"})
    pull.draft = True
    assert actions_runner.run_job(pull.make_opened_event()) == {}
    assert not fake_github.pushes
    pull.draft = False
    first_run_id = actions_runner.run_job(pull.make_opened_event())["run"]
    assert actions_runner.run_job(pull.make_opened_event())["run"] == first_run_id
    assert actions_runner.run_job(pull.change_base("release"))["run"] != first_run_id


def test_label_starts_recipe_only_for_collaborator(actions_runner, fake_github):
    config_files = make_config(checks=CHECKS, triggers={"labels": {"Check": "verify"}})
    issue = fake_github.create_repo("acme/shop", config_files).open_issue("Do the checks pass?", "")
    assert actions_runner.run_job(issue.add_label("check", sender="stranger")) == {}
    assert actions_runner.run_job(issue.add_label("check"))["verdict"] == "APPROVED"


def test_ci_fix_stops_at_max_attempts(actions_runner, fake_github, monkeypatch):
    monkeypatch.setattr("bot.pull_requests.triggers.MAX_CI_FIX_ATTEMPTS", 2)
    recipe_file = make_recipe_file("repair", make_command("repair", "echo more >> value.txt"))
    pull = create_repo_with_pull(
        fake_github, recipe_file | make_config(checks=CHECKS, triggers={"ciFailure": "repair"})
    )
    for _ in range(3):
        actions_runner.run_job(pull.finish_ci("build", "failure", log="error: broken\n"))
    assert pull.repo.read_file(pull.head, "value.txt") == "3\nmore\nmore\n"
    assert "after 2 attempts" in get_bot_comment_text(pull)


def test_ci_completion_starts_review_of_dependabot_or_labeled_fork(actions_runner, fake_github):
    dependabot_pull = create_repo_with_pull(
        fake_github, PASSING_REPOSITORY, author="dependabot[bot]"
    )
    assert (
        actions_runner.run_job(dependabot_pull.finish_ci("build", "success"))["verdict"]
        == "APPROVED"
    )
    fork = dependabot_pull.repo.open_pull(
        "main", {"value.txt": "5\n"}, author="stranger", fork=True
    )
    fork.add_label("proofbot:review", sender="stranger")
    assert actions_runner.run_job(fork.finish_ci("build", "success")) == {}
    fork.set_labels([], fork.user)
    fork.add_label("proofbot:review")
    assert actions_runner.run_job(fork.finish_ci("build", "success"))["verdict"] == "APPROVED"


def test_review_command_accepts_deleted_author_with_null_body(
    actions_runner, fake_github, monkeypatch
):
    serialize_fields = pulls.serialize_issue_fields
    monkeypatch.setattr(
        pulls,
        "serialize_issue_fields",
        lambda issue: serialize_fields(issue) | {"user": None, "body": None},
    )
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    assert actions_runner.run_job(pull.post_comment("/proofbot review"))["verdict"] == "APPROVED"


def test_review_diff_uses_merge_base_beyond_shallow_fetch(
    actions_runner, fake_github, fake_model, monkeypatch
):
    monkeypatch.setattr("bot.pull_requests.repository_context.INITIAL_FETCH_DEPTH", 1)
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    for number in range(3):
        pull.repo.commit_to_branch("main", {"later.txt": f"{number}\n"})
    assert actions_runner.run_job(pull.make_opened_event())["verdict"] == "APPROVED"
    assert "later.txt" not in fake_model.calls[0].text


def test_override_passes_check_blocked_by_invalid_config(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, {CONFIG_PATH: "chekcs: {}\n"})
    actions_runner.run_job(pull.make_opened_event(), expected_error="chekcs")
    assert get_check_conclusion(pull.repo, pull.head) == "action_required"
    assert "chekcs" in get_bot_comment_text(pull)
    actions_runner.run_job(pull.post_comment("/proofbot override The config is being fixed"))
    assert get_check_conclusion(pull.repo, pull.head) == "success"
    assert "Approved" not in get_bot_comment_text(pull)
    merge_group_event = pull.add_to_merge_queue()
    actions_runner.run_job(merge_group_event)
    [check_run] = pull.repo.list_check_runs(merge_group_event.payload["merge_group"]["head_sha"])
    assert check_run["conclusion"] == "success"
    assert "Carried over" in check_run["output"]["title"]


def test_merge_group_fails_if_a_check_fails_on_its_commit(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [submit_approval()])
    actions_runner.run_job(pull.make_opened_event())
    merge_group_event = pull.add_to_merge_queue({"value.txt": ""})
    actions_runner.run_job(merge_group_event)
    commit = merge_group_event.payload["merge_group"]["head_sha"]
    assert get_check_conclusion(pull.repo, commit) == "failure"
    assert len(fake_model.calls) == 1


def test_merge_queue_blocks_unreviewed_pull_request(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    merge_group_event = pull.add_to_merge_queue()
    actions_runner.run_job(merge_group_event)
    assert (
        get_check_conclusion(pull.repo, merge_group_event.payload["merge_group"]["head_sha"])
        == "action_required"
    )
    assert not fake_model.calls


def test_schedule_resumes_review_after_model_outage(actions_runner, fake_github, fake_model):
    def raise_unavailable(_call):
        raise ModelUnavailable("The model's rate limit to pass.", time.time() + 600, Usage())

    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [raise_unavailable])
    assert actions_runner.run_job(pull.make_opened_event())["status"] == "waiting"
    assert get_check_conclusion(pull.repo, pull.head) == "action_required"
    assert "rate limit" in get_bot_comment_text(pull)
    fake_model.set_script("reviewer", [submit_approval()])
    actions_runner.run_job(pull.repo.make_schedule_event())
    assert get_check_conclusion(pull.repo, pull.head) == "success"


def test_daily_budget_is_shared_across_pull_requests(actions_runner, fake_github, fake_model):
    first_pull = create_repo_with_pull(
        fake_github, make_config(checks=CHECKS, budget={"dayUsd": 1})
    )
    fake_model.set_script(
        "reviewer",
        [call_bash("true", output_tokens=TOKENS_PER_USD), submit_approval()],
        [submit_approval()],
    )
    assert actions_runner.run_job(first_pull.make_opened_event())["status"] == "paused"
    second_pull = first_pull.repo.open_pull("other", {"value.txt": "4\n"})
    assert actions_runner.run_job(second_pull.make_opened_event())["status"] == "paused"
    assert len(fake_model.calls) == 1
    assert get_check_conclusion(second_pull.repo, second_pull.head) == "action_required"
    actions_runner.run_job(second_pull.post_comment("/proofbot usage\n/proofbot resume"))
    assert "$1.00" in get_bot_comment_text(second_pull)
    assert get_check_conclusion(second_pull.repo, second_pull.head) == "success"


def test_verdict_is_unverified_until_ci_reports(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, {"value.txt": "1\n"})
    pull.finish_ci("build", "success")
    assert actions_runner.run_job(pull.push_files({"value.txt": "4\n"}))["verdict"] == "UNVERIFIED"
    actions_runner.run_job(pull.finish_ci("build", "action_required"))
    assert get_check_conclusion(pull.repo, pull.head) == "action_required"
    assert "GITHUB_TOKEN" in get_bot_comment_text(pull).replace("\\", "")
    actions_runner.run_job(pull.finish_ci("build", "success"))
    assert get_check_conclusion(pull.repo, pull.head) == "success"
    assert len(fake_model.calls) == 1


def test_dismissal_updates_head_check_while_fix_is_paused(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [submit_rejection(make_reported_finding("Too big"))])
    actions_runner.run_job(pull.make_opened_event())
    question_call = call_tool("send_message", severity="warning", message="How big?")
    fake_model.set_script("coder", [call_bash("echo x > new.txt"), question_call])
    actions_runner.run_job(pull.post_comment("/proofbot fix"))
    assert get_check_conclusion(pull.repo, pull.head) == "failure"
    actions_runner.run_job(
        pull.post_comment(f"/proofbot dismiss {get_finding_id(pull.review_comments[0])}")
    )
    assert get_check_conclusion(pull.repo, pull.head) == "success"


def test_dismissal_of_repeated_finding_makes_no_model_call(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY | {"other.txt": "x\n"})
    finding_outside_diff = make_reported_finding("Outside the diff", "other.txt", severity="minor")
    fake_model.set_script(
        "reviewer", [submit_rejection(make_reported_finding("Too big"), finding_outside_diff)]
    )
    actions_runner.run_job(pull.make_opened_event())
    fake_model.set_script("reviewer", [submit_rejection(make_reported_finding("Too big", line=2))])
    actions_runner.run_job(pull.push_files({"value.txt": "# moved\n3\n"}))
    [inline_comment] = pull.review_comments
    assert get_check_conclusion(pull.repo, pull.head) == "failure"
    assert "Outside the diff" in get_bot_comment_text(pull)
    actions_runner.run_job(
        pull.post_comment(f"/proofbot dismiss {get_finding_id(inline_comment)} It is intentional")
    )
    assert get_check_conclusion(pull.repo, pull.head) == "success"
    assert len(fake_model.calls) == 2


@pytest.mark.parametrize(("triggers", "should_start"), [({}, True), ({"labels": {}}, False)])
def test_proofbot_label_starts_implement_on_issue_by_default(
    actions_runner, fake_github, triggers, should_start
):
    repo = fake_github.create_repo("acme/shop", make_config(checks=CHECKS, triggers=triggers))
    actions_runner.fake_model.set_script(
        "coder", [call_tool("send_message", severity="warning", message="Which?")]
    )
    assert actions_runner.run_job(repo.open_pull("feature", {"a": "1"}).add_label("proofbot")) == {}
    outputs = actions_runner.run_job(repo.open_issue("Do it", "").add_label("proofbot"))
    assert outputs.get("status") == ("paused" if should_start else None)
