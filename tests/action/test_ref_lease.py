"""Tests concurrent jobs on one topic, lease takeover, key rotation and state retention."""

import threading
import time
from unittest.mock import Mock

import pytest

from bot.action.ref_lease import LeaseTiming, RefLease
from bot.cancellation import CancellationToken
from bot.pull_requests.channel import ReportChannel
from tests.support.actions_runner import create_repo_with_pull, get_state_ref, make_recipe_file
from tests.support.cli_process import STATE_KEY, wait_until
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_step,
    submit_approval,
)

NEW_KEY = "another-dummy-state-key-that-is-long-enough"


class BlockedReply:
    """A scripted model reply that blocks until `released` is set."""

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def __call__(self, _call):
        self.reached.set()
        self.released.wait(60)
        return submit_approval()


@pytest.fixture
def blocked_reply():
    reply = BlockedReply()
    yield reply
    reply.released.set()


@pytest.fixture
def short_lease_timings(actions_runner, monkeypatch):
    actions_runner.timing = LeaseTiming(renew_interval_sec=0.7, poll_interval_sec=0.3)
    monkeypatch.setattr(ReportChannel, "interval_sec", 0.7)


def list_event_refs(pull):
    return [ref for ref in pull.repo.list_refs() if "/wake-" in ref]


def test_racing_jobs_execute_each_command_once(
    actions_runner, fake_github, fake_model, monkeypatch
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [submit_approval()])
    barrier = threading.Barrier(2)
    acquire_or_verify = RefLease.acquire_or_verify
    barrier_slots = iter(range(2))

    def ensure_ownership_concurrently(lease, on_loss):
        if next(barrier_slots, None) is not None:
            barrier.wait(60)
        acquire_or_verify(lease, on_loss)

    monkeypatch.setattr(RefLease, "acquire_or_verify", ensure_ownership_concurrently)
    actions_runner.timing = LeaseTiming(poll_interval_sec=0.3)
    events = [pull.post_comment("/proofbot review"), pull.post_review("/proofbot verify")]
    for job in [actions_runner.start_job(event) for event in events]:
        job.result(120)
    checks = sorted(
        (check["name"], check["conclusion"]) for check in pull.repo.list_check_runs(pull.head)
    )
    assert checks == [("proofbot", "success"), ("proofbot/verify", "success")]
    assert len(fake_model.calls) == 1
    assert len(pull.bot_comments) == 1
    assert list_event_refs(pull) == []


def test_lease_holder_executes_cancel_queued_by_another_job(
    actions_runner, fake_github, fake_model, blocked_reply, short_lease_timings
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [blocked_reply])
    lease_holder = actions_runner.start_job(pull.make_opened_event())
    assert blocked_reply.reached.wait(60)
    pull.post_comment("Just talk.")
    actions_runner.run_job(pull.post_review("/proofbot cancel"))
    assert lease_holder.result(60)["status"] == "aborted"
    assert get_check_conclusion(pull.repo, pull.head) == "cancelled"
    assert not list_event_refs(pull)


def test_newer_push_supersedes_lease_holders_review(
    actions_runner, fake_github, fake_model, blocked_reply, short_lease_timings
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    fake_model.set_script("reviewer", [blocked_reply], [submit_approval()])
    lease_holder = actions_runner.start_job(pull.make_opened_event())
    stale_head = pull.head
    assert blocked_reply.reached.wait(60)
    actions_runner.run_job(pull.push_files({"value.txt": "4\n"}))
    lease_holder.result(60)
    assert get_check_conclusion(pull.repo, stale_head) == "cancelled"
    assert get_check_conclusion(pull.repo, pull.head) == "success"
    assert "Approved" in get_bot_comment_text(pull)


def start_stalled_job(actions_runner, pull, blocked_reply, monkeypatch, **env):
    """Start a job that begins a review, and then neither renews its lease nor polls."""
    monkeypatch.setattr(ReportChannel, "interval_sec", 600)
    actions_runner.timing = LeaseTiming(600, 600, 0.1)
    actions_runner.fake_model.set_script("reviewer", [blocked_reply], [submit_approval()])
    job = actions_runner.start_job(pull.make_opened_event(), **env)
    wait_until(
        lambda: (
            blocked_reply.reached.is_set()
            and pull.repo.list_check_runs(pull.head)[-1]["name"] == "proofbot"
        )
    )
    return job


def test_job_with_expired_lease_stops_writing_after_takeover(
    actions_runner, fake_github, blocked_reply, monkeypatch
):
    pull = create_repo_with_pull(fake_github, {"value.txt": "1\n"})
    pull.finish_ci("build", "success")
    stalled_job = start_stalled_job(actions_runner, pull, blocked_reply, monkeypatch)
    assert actions_runner.run_job(pull.repo.make_schedule_event()) == {}

    def get_shifted_time():
        is_shifted = (
            blocked_reply.released.is_set() or threading.current_thread() is threading.main_thread()
        )
        return time.time() + 1000 * is_shifted

    monkeypatch.setattr("bot.action.ref_lease.time", Mock(wraps=time, time=get_shifted_time))
    assert actions_runner.run_job(pull.repo.make_schedule_event())["verdict"] == "APPROVED"
    request_count = len(fake_github.requests)
    blocked_reply.released.set()
    stalled_job.result(60)
    assert {request.method for request in fake_github.requests[request_count:]} <= {"GET"}
    assert [check["conclusion"] for check in pull.repo.list_check_runs(pull.head)] == [
        "success"
    ] * 2
    assert len(pull.bot_comments) == 1


def test_lease_of_completed_workflow_run_is_taken_over_immediately(
    actions_runner, fake_github, blocked_reply, monkeypatch
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    completed_run_id = pull.finish_ci("Proofbot", "failure").payload["workflow_run"]["id"]
    stalled_job = start_stalled_job(
        actions_runner, pull, blocked_reply, monkeypatch, GITHUB_RUN_ID=str(completed_run_id)
    )
    assert actions_runner.run_job(pull.repo.make_schedule_event())["verdict"] == "APPROVED"
    blocked_reply.released.set()
    stalled_job.result(60)


def test_next_job_resumes_cancelled_job_without_repeating_calls(
    actions_runner, fake_github, fake_model, blocked_reply
):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    cancel = CancellationToken()
    fake_model.set_script("reviewer", [call_bash("true"), blocked_reply])
    job = actions_runner.start_job(
        pull.make_opened_event(), cancel=cancel, expected_error="cancelled"
    )
    assert blocked_reply.reached.wait(60)
    cancel.request_cancellation()
    job.result(60)
    assert get_check_conclusion(pull.repo, pull.head) == "action_required"
    blocked_reply.released.set()
    assert actions_runner.run_job(pull.repo.make_schedule_event())["verdict"] == "APPROVED"
    assert len(fake_model.list_first_calls("reviewer")) == 1


def test_scheduled_job_rotates_key_then_deletes_expired_state(
    actions_runner, fake_github, fake_model, monkeypatch
):
    pull = create_repo_with_pull(
        fake_github, PASSING_REPOSITORY | make_recipe_file("one", make_step("one"))
    )
    fake_model.set_script(
        "one",
        [call_bash("echo x > new.txt"), call_tool("send_message", severity="warning", message="?")],
    )
    actions_runner.run_job(pull.post_comment("/proofbot one"))
    actions_runner.run_job(
        pull.repo.make_schedule_event(), PROOFBOT_STATE_KEY=f"{NEW_KEY},{STATE_KEY}"
    )
    actions_runner.env["PROOFBOT_STATE_KEY"] = NEW_KEY
    monkeypatch.setattr("bot.action.job.STATE_RETENTION_SEC", 0)
    assert actions_runner.run_job(pull.repo.make_schedule_event())["status"] == "paused"
    actions_runner.run_job(pull.post_comment("/proofbot tell Go on."))
    assert pull.repo.read_file(pull.head, "new.txt") == "x\n"
    pull.close_pull()
    actions_runner.run_job(pull.repo.make_schedule_event())
    [remaining_ref] = [ref for ref in pull.repo.list_refs() if ref.startswith("refs/proofbot/")]
    assert remaining_ref != get_state_ref(pull)
    assert "ledger" in remaining_ref
