"""The Action's handling of missing replies, moved findings and failed jobs."""

import threading

from bot.action.ref_lease import LeaseTiming
from bot.pull_requests.channel import ReportChannel
from tests.support.actions_runner import create_repo_with_pull, make_recipe_file
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash, reply_text
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_reported_finding,
    make_step,
    submit_approval,
    submit_rejection,
)


def test_check_run_does_not_pass_without_submitted_verdict(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [reply_text("Looks good to me. APPROVED")] * 9)
    assert actions_runner.run_job(pull.make_opened_event())["verdict"] == "UNVERIFIED"
    assert get_check_conclusion(pull.repo, pull.head) in ("action_required", "failure")


def test_finding_is_posted_once_when_its_line_moves(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script(
        "reviewer",
        *([submit_rejection(make_reported_finding("It is 3", line=line))] for line in (1, 2, 3)),
    )
    actions_runner.run_job(pull.make_opened_event())
    for blank_line_count in (1, 2):
        actions_runner.run_job(pull.push_files({"value.txt": "\n" * blank_line_count + "3\n"}))
    assert (len(fake_model.list_first_calls("reviewer")), len(pull.review_comments)) == (3, 1)


def test_scheduled_job_retains_run_with_open_approval_request(
    actions_runner, fake_github, fake_model, monkeypatch
):
    pull = create_repo_with_pull(
        fake_github, PASSING_REPOSITORY | make_recipe_file("one", make_step("one"))
    )
    fake_model.set_script("one", [call_bash("echo '{}' > .github/proofbot.yml")])
    actions_runner.run_job(pull.post_comment("/proofbot one"))
    monkeypatch.setattr("bot.action.job.STATE_RETENTION_SEC", 0)
    assert actions_runner.run_job(pull.repo.make_schedule_event())["status"] == "paused"
    assert "/proofbot approve" in get_bot_comment_text(pull)


def test_scheduled_job_executes_first_command_after_api_outage(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_github.inject_fault("GET", "/pulls/1$", 503, times=2)
    actions_runner.run_job(pull.post_comment("/proofbot verify"), expected_error="503")
    actions_runner.run_job(pull.repo.make_schedule_event())
    assert get_check_conclusion(pull.repo, pull.head, "proofbot/verify") == "success"
    assert not [ref for ref in pull.repo.list_refs() if "/wake-" in ref]


def test_waiting_job_handles_own_event_when_lease_holder_fails(
    actions_runner, fake_github, fake_model, monkeypatch
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    release_reviewer = threading.Event()
    monkeypatch.setattr(ReportChannel, "interval_sec", 600)
    actions_runner.timing = LeaseTiming(renew_interval_sec=0.3, poll_interval_sec=0.1)
    fake_model.set_script("reviewer", [lambda _: release_reviewer.wait(60) and submit_approval()])
    lease_holder_job = actions_runner.start_job(pull.make_opened_event(), expected_error="503")
    wait_until(lambda: fake_model.calls and pull.repo.list_check_runs(pull.head))
    waiting_job = actions_runner.start_job(pull.post_review("/proofbot verify"))
    wait_until(lambda: any("/wake-" in ref for ref in fake_github.pushes))
    push_count_after_renewals = len(fake_github.pushes) + 4
    wait_until(lambda: len(fake_github.pushes) >= push_count_after_renewals)
    fake_github.inject_fault("PATCH", "/check-runs/", 503, times=2)
    release_reviewer.set()
    lease_holder_job.result(60)
    waiting_job.result(60)
    check_runs = pull.repo.list_check_runs(pull.head)
    conclusions = {check_run["name"]: check_run["conclusion"] for check_run in check_runs}
    assert conclusions == {"proofbot": "success", "proofbot/verify": "success"}
