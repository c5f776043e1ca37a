"""Reads the CI status and logs of a commit, and reruns failed jobs."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Literal

from msgspec import Struct
lazy import requests

from bot.github import payloads
from bot.github.ci_logs import MAX_EXCERPT_CHARS, extract_log_excerpt
from bot.github.client import REQUEST_TIMEOUT_SEC
from bot.github.errors import GitHubError, GitHubUnavailable
from bot.github.markers import is_proofbot_check_name
from bot.github.repository import GitHubRepository

type CiJobState = Literal[
    "passed", "failed", "pending", "awaiting-approval", "cancelled", "skipped"
]

# A download stops after MAX_LOG_DOWNLOAD_BYTES, and only its last MAX_LOG_TAIL_BYTES are kept.
MAX_LOG_TAIL_BYTES = 2**22
MAX_LOG_DOWNLOAD_BYTES = 2**26
MAX_SUMMARY_CHARS = 1000

# The key is GitHub's conclusion, or its status if there is no conclusion yet.
JOB_STATE_BY_CONCLUSION: Mapping[str, CiJobState] = frozendict(
    {
        "success": "passed",
        "failure": "failed",
        "error": "failed",
        "timed_out": "failed",
        "startup_failure": "failed",
        "action_required": "awaiting-approval",
        "waiting": "awaiting-approval",
        "cancelled": "cancelled",
        "stale": "cancelled",
        "neutral": "skipped",
        "skipped": "skipped",
    }
)


class CiJob(Struct, frozen=True):
    """A check run or a commit status. Only an Actions job has a workflow run and a log."""

    id: int
    name: str
    state: CiJobState
    url: str = ""
    summary: str = ""
    workflow_name: str = ""
    workflow_run_id: int | None = None
    attempt: int = 1


class WorkflowRun(Struct, frozen=True):
    id: int
    name: str
    state: CiJobState
    url: str = ""
    attempt: int = 1


class CommitCiStatus(Struct, frozen=True):
    """The latest attempt of each job and workflow run on `commit`, excluding Proofbot's."""

    commit: str
    jobs: tuple[CiJob, ...] = ()
    workflow_runs: tuple[WorkflowRun, ...] = ()

    @property
    def failed_jobs(self) -> list[CiJob]:
        return [job for job in self.jobs if job.state == "failed"]


class _ExecutionPayload(Struct, kw_only=True):
    id: int
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    html_url: str | None = None

    @property
    def state(self) -> CiJobState:
        return JOB_STATE_BY_CONCLUSION.get(self.conclusion or self.status or "", "pending")


class _CheckOutputPayload(Struct):
    title: str | None = None


class CheckRunPayload(_ExecutionPayload, kw_only=True):
    external_id: str | None = None
    check_suite: payloads.IdPayload | None = None
    output: _CheckOutputPayload

    @property
    def suite_id(self) -> int:
        return self.check_suite.id if self.check_suite else 0


class _WorkflowRunPayload(_ExecutionPayload, kw_only=True):
    path: str
    event: str
    check_suite_id: int | None = None
    run_attempt: int = 1

    @property
    def workflow_filename(self) -> str:
        return PurePosixPath(self.path.partition("@")[0]).name

    @property
    def display_name(self) -> str:
        return self.name or self.workflow_filename


class _CommitStatusPayload(Struct):
    id: int
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None


class _CiPagePayload(Struct, omit_defaults=True):
    check_runs: list[CheckRunPayload] = []
    workflow_runs: list[_WorkflowRunPayload] = []
    statuses: list[_CommitStatusPayload] = []


def list_check_runs(repository: GitHubRepository, sha: str, **query: str) -> list[CheckRunPayload]:
    path = f"{repository.api_path}/commits/{sha}/check-runs"
    return _list_page_items(repository, path, lambda page: page.check_runs, **query)


def fetch_ci_status(
    repository: GitHubRepository, sha: str, proofbot_workflow: str = ""
) -> CommitCiStatus:
    """Return the CI status of the commit `sha`, excluding Proofbot's own checks and workflows.

    `proofbot_workflow` is the path or the `GITHUB_WORKFLOW_REF` of Proofbot's workflow.
    """
    # Read the workflow runs first: if they are complete, so are the jobs that are read next.
    all_runs = _list_workflow_runs(repository, sha)
    check_runs = list_check_runs(repository, sha)
    statuses = _list_commit_statuses(repository, sha)

    proofbot_filename = PurePosixPath(proofbot_workflow.partition("@")[0]).name
    # A later run of a workflow supersedes an earlier one, unless the later run was skipped.
    all_runs.sort(key=lambda run: (run.state != "skipped", run.id))
    latest_runs = {(run.workflow_filename, run.event): run for run in all_runs}
    run_by_suite_id = {
        run.check_suite_id: run
        for run in latest_runs.values()
        if not _is_proofbot_workflow(run, proofbot_filename)
    }
    excluded_suite_ids = {run.check_suite_id for run in all_runs} - run_by_suite_id.keys()
    jobs = [
        _convert_check_run(check_run, run_by_suite_id.get(check_run.suite_id))
        for check_run in check_runs
        if check_run.suite_id not in excluded_suite_ids
    ]
    jobs += map(_convert_commit_status, statuses)
    return CommitCiStatus(
        sha,
        tuple(job for job in jobs if not is_proofbot_check_name(job.name)),
        tuple(map(_convert_workflow_run, run_by_suite_id.values())),
    )


def is_workflow_run_completed(repository: GitHubRepository, run_id: str) -> bool:
    """Return whether GitHub reports `run_id` as completed, or False if the request fails."""
    with suppress(GitHubError):
        path = f"{repository.api_path}/actions/runs/{run_id}"
        return repository.client.get_resource(path, _ExecutionPayload).status == "completed"
    return False


def rerun_failed_jobs(repository: GitHubRepository, run_id: int, attempt: int) -> None:
    """Rerun the failed jobs of `run_id`, unless an attempt later than `attempt` exists."""
    client, path = repository.client, f"{repository.api_path}/actions/runs/{run_id}"

    def find_later_attempt() -> payloads.EmptyPayload | None:
        latest_attempt = client.get_resource(path, _WorkflowRunPayload).run_attempt
        return payloads.EmptyPayload() if latest_attempt > attempt else None

    def request_rerun() -> payloads.EmptyPayload:
        return client.create_resource(f"{path}/rerun-failed-jobs", {}, payloads.EmptyPayload)

    client.write_idempotently(request_rerun, find_later_attempt, may_exist=True)


def fetch_job_log_excerpt(
    repository: GitHubRepository, job_id: int, max_chars: int = MAX_EXCERPT_CHARS
) -> str:
    """Return the error excerpt of an Actions job's log, or "" if the log is missing or expired."""
    path = f"{repository.api_path}/actions/jobs/{job_id}/logs"
    try:
        url = repository.client.get_redirect_url(path)
    except GitHubError as error:
        if not error.is_not_found:
            raise
        return ""
    return extract_log_excerpt(_download_log_tail(url).decode(errors="replace"), max_chars)


def _list_workflow_runs(repository: GitHubRepository, sha: str) -> list[_WorkflowRunPayload]:
    path = f"{repository.api_path}/actions/runs"
    return _list_page_items(repository, path, lambda page: page.workflow_runs, head_sha=sha)


def _list_commit_statuses(repository: GitHubRepository, sha: str) -> list[_CommitStatusPayload]:
    path = f"{repository.api_path}/commits/{sha}/status"
    return _list_page_items(repository, path, lambda page: page.statuses)


def _list_page_items[T](
    repository: GitHubRepository,
    path: str,
    get_items: Callable[[_CiPagePayload], list[T]],
    **query: str,
) -> list[T]:
    return list(repository.client.iter_paginated_items(path, _CiPagePayload, get_items, **query))


def _download_log_tail(url: str) -> bytes:
    """Return the end of the log at `url`, a presigned URL on a host that must not get the token."""
    tail, downloaded_bytes = b"", 0
    try:
        with requests.get(url, stream=True, timeout=REQUEST_TIMEOUT_SEC) as response:
            response.raise_for_status()
            for chunk in response.iter_content(2**20):
                tail = (tail + chunk)[-MAX_LOG_TAIL_BYTES:]
                downloaded_bytes += len(chunk)
                if downloaded_bytes >= MAX_LOG_DOWNLOAD_BYTES:
                    break
    except requests.RequestException as error:
        raise GitHubUnavailable(f"Could not download a CI log ({type(error).__name__}).") from error
    return tail


def _is_proofbot_workflow(run: _WorkflowRunPayload, proofbot_filename: str) -> bool:
    names = (run.name or "", PurePosixPath(run.workflow_filename).stem)
    return run.workflow_filename == proofbot_filename or any(map(is_proofbot_check_name, names))


def _convert_workflow_run(run: _WorkflowRunPayload) -> WorkflowRun:
    return WorkflowRun(run.id, run.display_name, run.state, run.html_url or "", run.run_attempt)


def _convert_check_run(check_run: CheckRunPayload, run: _WorkflowRunPayload | None) -> CiJob:
    name, url = check_run.name or "", check_run.html_url or ""
    summary = (check_run.output.title or "")[:MAX_SUMMARY_CHARS]
    fields = (check_run.id, name, check_run.state, url, summary)
    return CiJob(*fields, run.display_name, run.id, run.run_attempt) if run else CiJob(*fields)


def _convert_commit_status(status: _CommitStatusPayload) -> CiJob:
    state = JOB_STATE_BY_CONCLUSION.get(status.state, "pending")
    return CiJob(
        status.id, status.context, state, status.target_url or "", status.description or ""
    )
