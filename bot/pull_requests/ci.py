"""Evaluates the repository's own CI as a check on a commit."""

import time
from fnmatch import fnmatchcase

from bot.config.settings import CiCheck
from bot.engine.run import Run
from bot.github.ci import CiJob, CiJobState, CommitCiStatus, WorkflowRun, fetch_ci_status
from bot.pull_requests.issue_context import IssueContext
from bot.verification.change_scope import ChangeScope
from bot.verification.events import CiReported
from bot.verification.results import CiResult, CiState


def record_ci_results(
    issue_context: IssueContext, run: Run, scope: ChangeScope
) -> tuple[CiResult, ...]:
    """Fetch and return the CI results of `scope.commit`, and record them if they changed."""
    checks = [check for check in run.plan.config.ci_checks if check.name in scope.ci_checks]
    if not checks:
        return ()
    own_workflow = issue_context.repository_context.options.own_workflow
    ci_status = fetch_ci_status(issue_context.repository, scope.commit, own_workflow)
    previous_entries = [
        entry
        for entry in run.journal.list_entries(CiReported)
        if entry.event.results[0].commit == scope.commit
    ]
    elapsed_sec = time.time() - previous_entries[0].timestamp if previous_entries else 0
    results = tuple(evaluate_ci_check(check, ci_status, elapsed_sec) for check in checks)
    if not previous_entries or previous_entries[-1].event.results != results:
        run.journal.append_events(CiReported(results))
    return results


def evaluate_ci_check(
    check: CiCheck, ci_status: CommitCiStatus, elapsed_sec: float, grace_sec: float = 0
) -> CiResult:
    """Return the result of `check`. Absent CI is pending while `elapsed_sec` < `grace_sec`."""
    matching_jobs = _find_matching_jobs(check.pattern, ci_status)
    # An unfinished workflow run can still start a matching job.
    jobs_and_workflows = [*matching_jobs, *ci_status.workflow_runs]
    unfinished_state: CiState = "overdue" if elapsed_sec >= check.timeout_sec else "pending"
    rules: list[tuple[list[CiJob | WorkflowRun], CiJobState, CiState]] = [
        (matching_jobs, "failed", "failed"),
        (jobs_and_workflows, "pending", unfinished_state),
        (jobs_and_workflows, "awaiting-approval", "awaiting-approval"),
        (matching_jobs, "cancelled", "absent"),
        (matching_jobs, "passed", "passed"),
    ]
    for candidates, job_state, check_state in rules:
        if jobs := [job for job in candidates if job.state == job_state]:
            names = tuple(dict.fromkeys(job.name for job in jobs))
            return CiResult(check.name, ci_status.commit, check_state, names, jobs[0].url)
    check_state = unfinished_state if elapsed_sec < grace_sec else "absent"
    return CiResult(check.name, ci_status.commit, check_state)


def _find_matching_jobs(pattern: str, ci_status: CommitCiStatus) -> list[CiJob | WorkflowRun]:
    """Return the jobs that match `pattern`, and matching workflow runs that started no job.

    A job matches by its name or as "WORKFLOW / JOB". Workflow runs that passed are excluded.
    """

    def matches_pattern(name: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    def matches_qualified_name(job: CiJob) -> bool:
        return " / " in pattern and matches_pattern(f"{job.workflow_name} / {job.name}")

    run_ids_with_jobs = {job.workflow_run_id for job in ci_status.jobs}
    runs_without_jobs = (
        run
        for run in ci_status.workflow_runs
        if run.id not in run_ids_with_jobs and run.state != "passed"
    )
    return [
        *(
            job
            for job in ci_status.jobs
            if matches_pattern(job.name) or matches_qualified_name(job)
        ),
        *(run for run in runs_without_jobs if matches_pattern(run.name)),
    ]
