"""Creating and updating check runs."""

import pytest

from bot.github.check_runs import CheckRunOutcome, publish_check_run

RUNNING_OUTCOME = CheckRunOutcome("proofbot", None, "Running", "Soon")
FAILED_OUTCOME = CheckRunOutcome("proofbot", "failure", "Changes requested 💥", "Why")


@pytest.mark.parametrize("is_applied", [True, False])
def test_publish_check_run_creates_one_check_run_per_run(
    fake_github, repo, repository, pull, is_applied
):
    fake_github.inject_fault("POST", "/check-runs$", 502, after_effect=is_applied)
    publish_check_run(repository, pull.head, RUNNING_OUTCOME, "r1")
    published_check_run = publish_check_run(
        repository, pull.head, FAILED_OUTCOME, "r1", may_exist=True, show_buttons=True
    )
    fake_github.requests.clear()
    assert (
        publish_check_run(repository, pull.head, FAILED_OUTCOME, "r1", published_check_run)
        == published_check_run
    )
    assert not fake_github.requests
    [check_run] = repo.checks.runs
    assert check_run.conclusion == "failure"
    assert [action["identifier"] for action in check_run.actions] == ["rerun", "fix"]


def test_publish_check_run_creates_new_check_run_after_restart_or_push(repo, repository, pull):
    first_head, published_check_run = pull.head, None
    for outcome in (FAILED_OUTCOME, RUNNING_OUTCOME, FAILED_OUTCOME):
        published_check_run = publish_check_run(
            repository, first_head, outcome, "r1", published_check_run
        )
    pull.push_files({"a": "a"})
    publish_check_run(repository, pull.head, FAILED_OUTCOME, "r1", published_check_run)
    assert [check_run["conclusion"] for check_run in repo.list_check_runs(first_head)] == [
        "failure",
        "failure",
    ]
    assert len(repo.list_check_runs(pull.head)) == 1


@pytest.mark.parametrize("status", [403, 404])
def test_publish_check_run_replaces_check_run_that_rejects_update(
    fake_github, repo, repository, pull, status
):
    published_check_run = publish_check_run(repository, pull.head, RUNNING_OUTCOME, "r1")
    fake_github.inject_fault("PATCH", "/check-runs/", status)
    assert (
        publish_check_run(repository, pull.head, FAILED_OUTCOME, "r1", published_check_run).id
        != published_check_run.id
    )
    assert repo.checks.runs[-1].conclusion == "failure"


def test_publish_check_run_sets_status_with_personal_token(fake_github, repo, connect, pull):
    repository = connect(fake_github.create_user_token("maintainer"))
    for outcome in (
        RUNNING_OUTCOME,
        FAILED_OUTCOME,
        CheckRunOutcome("proofbot", "action_required", "Unverified", "Why"),
    ):
        publish_check_run(repository, pull.head, outcome, "r1")
    assert [status["state"] for status in repo.list_statuses(pull.head)] == [
        "pending",
        "failure",
        "error",
    ]
