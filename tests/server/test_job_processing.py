import threading
import time

import pytest

from bot.engine.control import RunControl
from bot.server.job_keys import build_polling_job, build_topic_job
from tests.server.in_process_app import make_kiro_recipe_file
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash, reply_text
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_command,
    submit_approval,
)

TOPIC_NAME = "github/acme/shop/1"
SLOW_RECIPE_FILE = make_kiro_recipe_file("slow", make_command("sleep", "sleep 600"))


@pytest.fixture
def repo(fake_github):
    return fake_github.create_repo("acme/shop", PASSING_REPOSITORY | SLOW_RECIPE_FILE)


@pytest.fixture
def pull(repo):
    return repo.open_pull("feature", {"value.txt": "2\n"})


def make_button_event(repo, pull, button):
    sender = repo.github_state.accounts.users["maintainer"]
    details = {
        "check_run": repo.list_check_runs(pull.head)[-1],
        "requested_action": {"identifier": button},
    }
    return repo.make_event("check_run", sender, action="requested_action", **details)


def test_out_of_order_events_trigger_one_review_of_head(make_app_server, fake_model, repo, pull):
    opened_event, push_event = pull.make_opened_event(), pull.push_files({"value.txt": "3\n"})
    fake_model.set_script("reviewer", [submit_approval()])
    app = make_app_server(PROOFBOT_PUBLIC_URL="https://bot.example/")
    app.deliver_event(push_event)
    app.deliver_event(opened_event)
    app.start_worker().wait_until_idle()

    [check] = repo.list_check_runs(pull.head)
    [run] = app.server_context.topic_database.run_index.list_recent_runs(9)
    assert check["conclusion"] == "success"
    assert check["details_url"] == f"https://bot.example/runs/{run.id}"
    assert "Exhibited" in {row.kind for row in app.list_table_rows("events")}
    assert len(fake_model.calls) == 1
    assert len(pull.bot_comments) == 1
    assert app.list_table_rows("inbox") == []


def test_runs_of_one_repository_execute_concurrently(make_app_server, fake_model, repo):
    pulls = [
        repo.open_pull(f"feature-{index}", {"value.txt": f"{index}\n"}) for index in range(2, 6)
    ]
    barrier = threading.Barrier(4, timeout=60)
    fake_model.set_script("reviewer", [lambda _: (barrier.wait(), submit_approval())[1]])
    app = make_app_server()
    for pull in pulls:
        app.deliver_event(pull.make_opened_event())
    app.start_worker().wait_until_idle()
    assert [get_check_conclusion(repo, pull.head) for pull in pulls] == ["success"] * 4


def test_check_run_buttons_cancel_and_rerun(make_app_server, repo, pull):
    app = make_app_server().start_worker()
    app.deliver_event(pull.post_comment("/proofbot slow"))
    wait_until(lambda: repo.list_check_runs(pull.head))
    app.deliver_event(make_button_event(repo, pull, "cancel"))
    app.wait_until_idle()
    assert app.run_statuses == ["aborted"]

    app.deliver_event(pull.post_comment("/proofbot verify"))
    app.wait_until_idle()
    app.deliver_event(make_button_event(repo, pull, "rerun"))
    app.wait_until_idle()
    assert app.run_statuses == ["completed", "completed", "aborted"]


def test_fix_button_pushes_fix_to_pull_request(make_app_server, fake_github, fake_model):
    repo = fake_github.create_repo("acme/shop", FAILING_REPOSITORY)
    pull = repo.open_pull("feature", {"value.txt": "3\n"})
    fake_model.set_script("coder", [call_bash("echo 2 > value.txt"), reply_text("Fixed.")])
    fake_model.set_script("reviewer", [submit_approval()])
    app = make_app_server().start_worker()
    app.deliver_event(pull.post_comment("/proofbot verify"))
    app.wait_until_idle()
    app.deliver_event(make_button_event(repo, pull, "fix"))
    app.wait_until_idle()
    assert repo.read_file("feature", "value.txt") == "2\n"


def test_run_suspended_by_shutdown_resumes_after_restart(make_app_server, pull):
    first_app = make_app_server().start_worker()
    first_app.deliver_event(pull.post_comment("/proofbot slow"))
    wait_until(lambda: first_app.run_statuses == ["running"])
    first_app.stop_worker()
    assert first_app.run_statuses == ["waiting"]

    second_app = make_app_server().start_worker()
    wait_until(lambda: second_app.queued_jobs[TOPIC_NAME].turn)
    topic_database = second_app.server_context.topic_database
    [run] = topic_database.run_index.list_recent_runs(1)
    topic_database.send_control(run, RunControl(run.id, "cancel"))
    wait_until(lambda: second_app.run_statuses == ["aborted"])


def test_startup_recovers_leases_of_dead_process(make_app_server, pull):
    app = make_app_server()
    app.deliver_event(pull.post_comment("/proofbot help"))
    assert app.server_context.job_queue.lease_due_jobs("errands", 1, 1)
    app.start_worker().wait_until_idle()
    assert "/proofbot" in get_bot_comment_text(pull)


def test_command_watch_is_polled_at_configured_interval(make_app_server, fake_github):
    script = """grep -q '"cursor": 1' && echo '{"outcome": "terminal-state", "cursor": 2}' ||
        echo '{"outcome": "idle", "cursor": 1}'"""
    config = {"command": script, "pollIntervalSec": 1}
    watch = {"type": "watch", "id": "wait", "handler": "command", "config": config}
    issue = fake_github.create_repo("acme/shop", make_kiro_recipe_file("poll", watch)).open_issue(
        "Wait", ""
    )
    app = make_app_server().start_worker()
    app.deliver_event(issue.post_comment("/proofbot poll"))
    wait_until(lambda: app.run_statuses == ["completed"])
    assert "RunSuspended" in {row.kind for row in app.list_table_rows("events")}


def test_run_waiting_for_ci_resumes_on_webhook(make_app_server, fake_github):
    repo = fake_github.create_repo("acme/shop", {"value.txt": "1\n"})
    pull = repo.open_pull("feature", {"value.txt": "2\n"})
    pull.start_ci("build")
    app = make_app_server(min_poll_interval_sec=9000, max_poll_interval_sec=9000).start_worker()
    app.deliver_event(pull.post_comment("/proofbot verify"))
    app.wait_until_idle()
    assert app.run_statuses == ["waiting"]
    assert 8000 < app.queued_jobs[TOPIC_NAME].due_at - time.time() <= 9000

    app.deliver_event(pull.finish_ci("build", "success"))
    app.wait_until_idle()
    assert get_check_conclusion(repo, pull.head, "proofbot/verify") == "success"


def test_watch_detects_merge_without_webhook(make_app_server, pull):
    app = make_app_server(min_poll_interval_sec=9000, max_poll_interval_sec=9000).start_worker()
    app.deliver_event(pull.post_comment("/proofbot watch"))
    app.wait_until_idle()
    assert 8000 < app.queued_jobs[TOPIC_NAME].due_at - time.time() <= 9000
    pull.merge_pull()
    app.server_context.job_queue.schedule_job(build_topic_job("acme/shop", "1"))
    app.wait_until_idle()
    assert app.run_statuses == ["completed"]


def test_failed_deliveries_are_recovered_once(make_app_server, fake_github, repo):
    failed_issue, timed_out_issue, delivered_issue = (repo.open_issue(title, "") for title in "abc")
    app = make_app_server(maintenance_interval_sec=0.1)
    timed_out_event = timed_out_issue.post_comment("/proofbot help")
    fake_github.log_delivery(failed_issue.post_comment("/proofbot help"), 502)
    app.deliver_event(timed_out_event)
    fake_github.log_delivery(timed_out_event, 504)
    for _ in range(100):
        fake_github.log_delivery(delivered_issue.post_comment("Hello"), 202)
    app.start_worker()
    wait_until(
        lambda: sum(request.path == "/app/hook/deliveries" for request in fake_github.requests) > 6
    )
    wait_until(lambda: failed_issue.bot_comments and timed_out_issue.bot_comments)

    assert sum("/deliveries/" in request.path for request in fake_github.requests) == 2
    assert 'fate="recovered"} 1.0' in app.web_client.get("/metrics").text


def test_polling_finds_undelivered_commands_and_pushes(make_app_server, fake_model, repo, pull):
    def run_polling_job():
        app.server_context.job_queue.schedule_job(build_polling_job("acme/shop"))
        app.wait_until_idle()

    fake_model.set_script("reviewer", [submit_approval()])
    app = make_app_server().start_worker()
    delivered_issue, undelivered_issue = repo.open_issue("a", ""), repo.open_issue("b", "")
    old_pull = repo.open_pull("old", {"value.txt": "3\n"})
    app.deliver_event(delivered_issue.post_comment("/proofbot help"))
    assert "survey/acme/shop" in {row.name for row in app.list_table_rows("agenda")}
    run_polling_job()
    undelivered_issue.post_comment("/proofbot help")
    old_pull.post_comment("Not a command.")
    pull.push_files({"value.txt": "4\n"})
    new_pull = repo.open_pull("new", {"value.txt": "5\n"})
    run_polling_job()
    run_polling_job()

    assert get_check_conclusion(repo, pull.head) == "success"
    assert get_check_conclusion(repo, new_pull.head) == "success"
    assert get_check_conclusion(repo, old_pull.head) is None
    assert len(delivered_issue.bot_comments) == 1
    assert len(undelivered_issue.bot_comments) == 1
    assert 'fate="recovered"} 3.0' in app.web_client.get("/metrics").text


def test_webhook_is_retried_after_github_outage(make_app_server, fake_github, pull):
    fake_github.inject_fault("GET", "/pulls/1$", 502, times=6)
    app = make_app_server().start_worker()
    app.deliver_event(pull.post_comment("/proofbot help"))
    wait_until(lambda: pull.bot_comments)
    assert 'count{lane="errands",outcome="failed"} 3.0' in app.web_client.get("/metrics").text


def test_new_webhook_does_not_shorten_rate_limit_delay(make_app_server, fake_github, pull):
    fake_github.inject_fault("GET", "/pulls/1$", 429, headers={"Retry-After": "900"})
    app = make_app_server().start_worker()
    app.deliver_event(pull.post_comment("/proofbot help"))
    wait_until(lambda: app.queued_jobs["webhooks/acme/shop"].failures)
    app.deliver_event(pull.post_comment("/proofbot status"))
    assert app.queued_jobs["webhooks/acme/shop"].not_before > time.time() + 800
    assert len(app.list_table_rows("inbox")) == 2


@pytest.mark.parametrize(("status", "remaining_count"), [(404, 0), (422, 1)])
def test_unroutable_webhook_does_not_block_others(
    make_app_server, fake_github, repo, pull, status, remaining_count
):
    fake_github.inject_fault("GET", "/pulls/1$", status, times=999)
    app, issue = make_app_server(), repo.open_issue("Hello", "")
    app.deliver_event(pull.post_comment("/proofbot help"))
    app.deliver_event(issue.post_comment("/proofbot help"))
    app.start_worker()
    wait_until(lambda: issue.bot_comments and len(app.list_table_rows("inbox")) == remaining_count)


def test_plain_comment_without_topic_causes_no_request_or_state(make_app_server, fake_github, repo):
    app = make_app_server()
    app.deliver_event(repo.open_issue("Hello", "").post_comment("Not a command."))
    app.start_worker().wait_until_idle()
    assert [request.path for request in fake_github.requests] == ["/app/hook/deliveries"]
    assert app.queued_jobs == {}
    assert app.list_table_rows("events") == []


def test_job_of_removed_account_fails_without_github_requests(make_app_server, fake_github, pull):
    make_app_server().deliver_event(pull.post_comment("/proofbot help"))
    app = make_app_server(PROOFBOT_ACCOUNTS="other").start_worker()
    wait_until(lambda: app.queued_jobs["webhooks/acme/shop"].failures)
    assert not any(request.path.startswith("/repos") for request in fake_github.requests)


def test_merge_group_receives_check_run(make_app_server, fake_model, repo, pull):
    fake_model.set_script("reviewer", [submit_approval()])
    app = make_app_server().start_worker()
    app.deliver_event(pull.make_opened_event())
    app.wait_until_idle()
    merge_group_event = pull.add_to_merge_queue()
    app.deliver_event(merge_group_event)
    app.wait_until_idle()
    assert (
        get_check_conclusion(repo, merge_group_event.payload["merge_group"]["head_sha"])
        == "success"
    )


def test_has_write_access_requires_collaborator_in_allowed_account(make_app_server, repo):
    has_write_access = make_app_server().server_context.has_write_access
    assert has_write_access("acme/shop", "maintainer")
    assert not has_write_access("acme/shop", "outsider")
    assert not make_app_server(PROOFBOT_ACCOUNTS="other").server_context.has_write_access(
        "acme/shop", "maintainer"
    )
