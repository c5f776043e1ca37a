"""Simulates March 2027 on each host, with a clock that advances one day at a time."""

import time
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.bots.samples import GOAL, call_delegate, make_bot_file, parse_utc_time
from tests.server.in_process_app import InProcessApp
from tests.support.fake_model import call_tool, reply_text
from tests.support.local_runner import InProcessModel
from tests.support.samples import (
    FAILING_REPOSITORY,
    call_write_file,
    get_bot_comment_text,
    submit_approval,
)

FILES = FAILING_REPOSITORY | make_bot_file(
    goals=[GOAL],
    heartbeat="4h",
    checkIns={"weekly": "monday", "monthly": 15, "timezone": "Europe/Paris"},
    schedules=[{"id": "twice", "cron": "0 1,2 * * fri", "prompt": "Friday's build"}],
)
TIMER_PROMPTS = ("Heartbeat.", "Weekly check-in", "Monthly check-in", "Friday's build")


@pytest.fixture
def simulate_month(fake_model, monkeypatch):
    """Return a function that simulates a month, and counts the timer prompts by kind.

    The heartbeat's worker sets the value to 2, and a maintainer merges that on March 3.
    """

    def reply_as_coordinator(call):
        if "Heartbeat." in call.latest_input and "Worker w1" not in call.latest_input:
            return call_delegate()
        return reply_text(
            "The week's report." if "Weekly" in call.latest_input else "Nothing to add."
        )

    fake_model.set_script("coordinator", [reply_as_coordinator] * 50)
    fake_model.set_script("coder", [call_write_file("value.txt", "2\n")])
    fake_model.set_script("reviewer", [submit_approval()])
    fake_model.set_script(
        "submitter", [call_tool("open_pull_request", title="Two", body="For the goal.")]
    )
    get_real_time = time.time
    offset_sec = [parse_utc_time("2027-03-01T12:00") - time.time()]
    # Token expiry is also checked by libraries that read the real system clock.
    for module in ("github.Auth", "tests.support.github.state.accounts"):
        monkeypatch.setattr(f"{module}.time", SimpleNamespace(time=get_real_time))
    monkeypatch.setattr(time, "time", lambda: get_real_time() + offset_sec[0])

    def run_days(process_day, merge_worker_branch, days=range(1, 32)):
        for day in days:
            offset_sec[0] = parse_utc_time(f"2027-03-{day:02}T12:00") - get_real_time()
            if day == 3:
                merge_worker_branch()
            process_day()
        inputs = (call.latest_input for call in fake_model.list_calls("coordinator"))
        return Counter(name for text in inputs for name in TIMER_PROMPTS if name in text)

    return run_days


def build_expected_counts(heartbeat_count):
    return dict(zip(TIMER_PROMPTS, (heartbeat_count, 4, 1, 4), strict=True))


def test_timers_fire_for_one_month_on_command_line(local_runner, local_bot, simulate_month):
    local_runner.commit_files(FILES)
    daily_outputs = []

    def process_day():
        daily_outputs.append(
            local_bot.process_bot_topic(time.strftime("%FT%T", time.gmtime(time.time())))
        )

    prompt_counts = simulate_month(
        process_day,
        lambda: local_runner.run_git("merge", f"proofbot/{local_bot.bot_state.workers[0].id}"),
    )
    assert prompt_counts == build_expected_counts(heartbeat_count=2)
    assert daily_outputs[:4] == [""] * 4
    assert daily_outputs.count("The week's report.") == 4
    values = [event.value for event in local_bot.bot_state.list_measurements("grow/value")]
    assert values == [1] * 2 + [2] * 25  # nothing is measured on Fridays


def assert_weekly_reports_posted(repo):
    [issue] = repo.issues
    assert issue.labels == ["proofbot:ada"]
    assert get_bot_comment_text(issue).count("The week's report.") == 4
    assert repo.read_file("main", "value.txt") == "2\n"
    assert "`>= 2` met" in get_bot_comment_text(issue)


def test_timers_fire_for_one_month_in_action(actions_runner, fake_github, simulate_month):
    repo = fake_github.create_repo("acme/shop", FILES)
    days = (1, 2, 3, 6, 9, 13, 16, 20, 23, 27, 31)  # GitHub drops the other days' events
    jobs = (
        lambda: actions_runner.run_job(repo.make_schedule_event()),
        lambda: actions_runner.run_job(repo.pulls[0].merge_pull()),
    )
    prompt_counts = simulate_month(*jobs, days)
    # The heartbeat is skipped on March 2, because the worker is waiting at its watch.
    assert prompt_counts == build_expected_counts(heartbeat_count=1)
    assert_weekly_reports_posted(repo)


def test_timers_fire_for_one_month_in_app(cli_process, fake_github, fake_model, simulate_month):
    repo = fake_github.create_repo("acme/shop", FILES)
    app = InProcessApp(
        fake_github,
        cli_process.env | cli_process.make_app_env(fake_github),
        worker_timeout_sec=10**9,
    )
    vars(app.server_context.resources)["model"] = InProcessModel(fake_model)
    sender = repo.github_state.accounts.users["maintainer"]
    app.deliver_event(
        repo.make_event("push", sender, ref="refs/heads/main", after=repo.get_branch_head("main"))
    )
    try:
        app.start_worker()
        prompt_counts = simulate_month(
            app.wait_until_idle, lambda: app.deliver_event(repo.pulls[0].merge_pull())
        )
        app.deliver_event(repo.issues[0].post_comment("Thank you"))
        app.wait_until_idle()
    finally:
        app.stop_worker()
    assert prompt_counts == build_expected_counts(heartbeat_count=1)
    assert "Thank you" in fake_model.calls[-1].latest_input
    assert_weekly_reports_posted(repo)
