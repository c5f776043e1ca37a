import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.config.settings import CiCheck
from bot.github.check_runs import CheckRunOutcome, publish_check_run
from bot.github.ci import (
    CiJob,
    CommitCiStatus,
    WorkflowRun,
    fetch_ci_status,
    fetch_job_log_excerpt,
    rerun_failed_jobs,
)
from bot.github.ci_logs import extract_log_excerpt
from bot.pull_requests.ci import evaluate_ci_check

BUILD_CHECK = CiCheck("ci", "build*", timeout_sec=600)


def make_ci_status(*jobs, runs=()):
    return CommitCiStatus(
        "sha",
        tuple(CiJob(0, *job.split(":")) for job in jobs),
        tuple(WorkflowRun(1, *run.split(":")) for run in runs),
    )


@pytest.mark.parametrize(
    ("ci_status", "expected_state"),
    [
        (make_ci_status(), "absent"),
        (make_ci_status("lint:passed"), "absent"),
        (make_ci_status("build:skipped"), "absent"),
        (make_ci_status(runs=["build:passed"]), "absent"),
        (make_ci_status("build a:passed", "build b:cancelled"), "absent"),
        (make_ci_status("build:passed", "lint:failed", "build docs:skipped"), "passed"),
        (make_ci_status("build a:passed", "build b:pending"), "pending"),
        (make_ci_status("build:passed", runs=["CI:pending"]), "pending"),
        (make_ci_status("build a:failed", "build b:pending"), "failed"),
        (make_ci_status("build a:passed", runs=["build all:failed"]), "failed"),
        (make_ci_status(runs=["CI:awaiting-approval"]), "awaiting-approval"),
    ],
)
def test_ci_check_passes_only_with_passing_matching_jobs(ci_status, expected_state):
    assert evaluate_ci_check(BUILD_CHECK, ci_status, 0).state == expected_state


def test_ci_check_applies_grace_period_then_timeout():
    assert evaluate_ci_check(BUILD_CHECK, make_ci_status(), 59, 60).state == "pending"
    assert evaluate_ci_check(BUILD_CHECK, make_ci_status(), 60, 60).state == "absent"
    assert evaluate_ci_check(BUILD_CHECK, make_ci_status("build:pending"), 600).state == "overdue"
    assert evaluate_ci_check(BUILD_CHECK, make_ci_status("build:passed"), 9999).state == "passed"


def test_ci_check_matches_exact_or_workflow_qualified_name():
    ci_status = CommitCiStatus("sha", (CiJob(1, "test [3.12]", "passed", workflow_name="CI"),))
    for pattern in ("test [3.12]", "CI / test*"):
        assert evaluate_ci_check(CiCheck("ci", pattern), ci_status, 0).jobs == ("test [3.12]",)


def test_ci_status_excludes_other_commits_and_proofbot_checks(
    fake_github, connect, repository, pull
):
    pull.finish_ci("old", "failure")
    pull.push_files({"value.txt": "new\n"})
    pull.finish_ci("build", "failure")
    pull.finish_ci("build", "success")
    pull.start_ci("Proofbot")
    pull.start_ci("robot")
    user_repository = connect(fake_github.create_user_token("maintainer"))
    for publisher, name in [
        (repository, "proofbot"),
        (user_repository, "proofbot/fix"),
        (user_repository, "jenkins"),
    ]:
        publish_check_run(
            publisher, pull.head, CheckRunOutcome(name, "success", "Title", "Summary"), "id"
        )
    ci_status = fetch_ci_status(
        repository, pull.head, "acme/shop/.github/workflows/robot.yml@refs/heads/main"
    )
    assert [(job.name, job.attempt) for job in ci_status.jobs] == [("build", 2), ("jenkins", 1)]
    assert evaluate_ci_check(CiCheck("ci", "*"), ci_status, 0).state == "passed"


@pytest.mark.parametrize(
    ("later_conclusion", "expected_state"), [("success", "passed"), ("skipped", "failed")]
)
def test_later_workflow_run_supersedes_earlier_unless_skipped(
    repo, repository, pull, later_conclusion, expected_state
):
    pull.finish_ci("build", "failure")
    pull.finish_ci("build again", later_conclusion)
    repo.checks.workflow_runs[1].name = "build"
    assert (
        evaluate_ci_check(BUILD_CHECK, fetch_ci_status(repository, pull.head), 0).state
        == expected_state
    )


def test_ci_status_reports_awaiting_approval(repository, pull):
    pull.finish_ci("build", "action_required")
    ci_status = fetch_ci_status(repository, pull.head)
    assert evaluate_ci_check(BUILD_CHECK, ci_status, 0).state == "awaiting-approval"


def test_rerun_failed_jobs_starts_only_one_attempt(fake_github, repository, pull):
    pull.finish_ci("build", "failure", log="ok\n" * 5000 + "error: typo-3391\n")
    [job] = fetch_ci_status(repository, pull.head).failed_jobs
    assert fetch_job_log_excerpt(repository, job.id).endswith("error: typo-3391")
    fake_github.inject_fault("POST", "/rerun-failed-jobs$", 502, after_effect=True)
    for _ in range(2):
        rerun_failed_jobs(repository, job.workflow_run_id, job.attempt)
    [rerun_job] = fetch_ci_status(repository, pull.head).jobs
    assert rerun_job.state == "pending"
    assert rerun_job.attempt == 2
    assert fetch_job_log_excerpt(repository, rerun_job.id) == ""


def test_log_excerpt_includes_early_error_but_not_cleanup():
    lines = [
        *(f"compiling {index}" for index in range(3000)),
        "\x1b[31msrc/a.c:3: error: no such type\x1b[0m",
        *(f"still going {index}" for index in range(3000)),
        "##[error]Process completed with exit code 2.",
        *["Post job cleanup."] * 200,
    ]
    excerpt = extract_log_excerpt(
        "\ufeff" + "".join(f"2027-01-02T10:00:00.1234567Z {line}\r\n" for line in lines)
    )
    assert "compiling 2999\nsrc/a.c:3: error: no such type\nstill going 0" in excerpt
    assert excerpt.endswith("exit code 2.")
    assert "2027" not in excerpt


@given(st.lists(st.sampled_from(["ok", "error: x", "FAILED y", "", "z" * 900]), max_size=300))
def test_log_excerpt_never_exceeds_max_chars(lines):
    assert len(extract_log_excerpt("\n".join(lines), 700)) <= 700
