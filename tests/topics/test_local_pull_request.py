"""Tests command-line runs that use GitHub, and the Action as a separate process."""

import json
import signal

import pytest

from tests.support.actions_runner import create_repo_with_pull, make_recipe_file
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_command,
    submit_approval,
)

FIXABLE_REPOSITORY = FAILING_REPOSITORY | make_recipe_file(
    "set-value", make_command("set-value", "echo 2 > value.txt")
)


@pytest.fixture
def user_token_env(fake_github):
    return {
        "GITHUB_SERVER_URL": fake_github.url,
        "GITHUB_API_URL": fake_github.api_url,
        "GITHUB_TOKEN": fake_github.create_user_token("maintainer"),
    }


def test_dry_run_previews_push_without_writing_to_github(cli_process, fake_github, user_token_env):
    pull = create_repo_with_pull(fake_github, FIXABLE_REPOSITORY)
    dry_run = cli_process.run_cli(
        "run", "set-value", "--pr", pull.html_url, "--dry-run", env=user_token_env
    )
    assert dry_run.exit_code == 0
    assert "would be pushed" in dry_run.text
    assert not fake_github.pushes
    assert {request.method for request in fake_github.requests} == {"GET"}
    assert (
        cli_process.run_cli("run", "set-value", "--pr", pull.html_url, env=user_token_env).exit_code
        == 0
    )
    assert pull.repo.read_file(pull.head, "value.txt") == "2\n"
    assert len(pull.comments) == 1
    assert pull.repo.list_statuses(pull.head)[-1]["state"] == "success"


def test_publish_pr_watches_pull_request_opened_from_checkout(
    local_runner, fake_github, fake_model, user_token_env
):
    repo = fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
    local_runner.run_git("clone", "-q", f"{repo.html_url}.git", ".")
    local_runner.run_git("switch", "-qc", "mine")
    local_runner.commit_files({"value.txt": "2\n"})
    local_runner.env |= user_token_env
    fake_model.set_script("submitter", [call_tool("open_pull_request", title="Two", body="Mine.")])
    assert local_runner.run_recipe("publish-pr").status == "waiting"
    [pull] = repo.pulls
    assert repo.read_file(pull.head, "value.txt") == "2\n"
    assert not pull.draft
    comment_event = pull.post_comment("Add a note, please.")
    fake_model.set_script(
        "responder",
        [call_bash("echo a > note"), call_tool("reply", commentId=comment_event.id, body="Ok.")],
    )
    fake_model.set_script("reviewer", [submit_approval()])
    local_runner.advance_run()
    assert repo.read_file(pull.head, "note") == "a\n"
    assert "Ok." in pull.comments[-1]["body"]
    pull.merge_pull()
    assert local_runner.advance_run().status == "completed"


def test_action_suspends_run_and_releases_lease_on_sigterm(
    cli_process, actions_runner, fake_github, tmp_path
):
    pull = create_repo_with_pull(
        fake_github,
        PASSING_REPOSITORY | make_recipe_file("slow", make_command("slow", "sleep 600")),
    )
    event = pull.post_comment("/proofbot slow")
    (tmp_path / "event.json").write_text(json.dumps(event.payload))
    event_env = {"GITHUB_EVENT_NAME": event.name, "GITHUB_EVENT_PATH": str(tmp_path / "event.json")}
    process = cli_process.start_cli("action", env=actions_runner.env | event_env)
    wait_until(lambda: pull.repo.list_check_runs(pull.head))
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 1
    assert "cancelled" in get_bot_comment_text(pull)
    assert get_check_conclusion(pull.repo, pull.head, "proofbot/slow") == "action_required"
    assert actions_runner.run_job(pull.post_comment("/proofbot cancel"))["status"] == "aborted"
