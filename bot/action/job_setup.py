"""Builds a job from the Actions runner's environment, and writes its outputs and errors."""

import copy
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from bot.action.cache_refresh import refresh_default_branch
from bot.action.cache_store import CacheStore
from bot.action.job import ActionJob, AlreadyReported
from bot.action.job_cache import JobCache
from bot.action.job_log import print_error, print_message
from bot.action.ref_lease import LeaseTiming, RefTopicStore
from bot.cancellation import CancellationError, CancellationToken
from bot.digests import compute_short_digest
from bot.engine.report_builder import build_report
from bot.engine.run import list_runs
from bot.errors import ProofbotError, WaitSuspension
from bot.git.mirror import Mirror
from bot.github.actions_cache import ActionsCacheClient
from bot.github.auth import GitHubApp, StaticTokenProvider
from bot.github.ci import is_workflow_run_completed
from bot.github.client import GitHubClient
from bot.github.comments import CommentsApi
from bot.github.markdown import escape_workflow_commands
from bot.github.remote import GitHubRemote
from bot.github.repository import GitHubRepository
from bot.github.site import GitHubEndpoints, TokenProvider
from bot.github.webhooks import WebhookEvent
from bot.masking import mask_json_secrets
from bot.pull_requests.rendering.replies import render_rejection
from bot.pull_requests.rendering.summary import SummaryView, render_summary_comment
from bot.pull_requests.repository_context import HostOptions, RepositoryContext
from bot.runtime.resources import HostResources
from bot.runtime.signals import cancel_on_signals
from bot.storage.encrypted_refs import STATE_KEY_VARIABLE, EncryptedRefs, StateCipher
from bot.workspace.checkout import remove_directory

# A wait this short, as for a rate limit or a quick command watch, costs less than another job.
MAX_WAIT_SEC = 20


def set_up_and_run_job(
    webhook_event: WebhookEvent, payload: Mapping[str, Any], environ: Mapping[str, str]
) -> bool:
    with (
        open_state_directory(environ) as state_directory,
        cancel_on_signals(ignore_repeated_signals=True) as cancel,
    ):
        resources = HostResources(
            state_directory,
            environ,
            MAX_WAIT_SEC,
            has_one_repository=True,
            write_output=print_message,
        )
        return not run_job(resources, webhook_event, payload, cancel, LeaseTiming())


@contextmanager
def open_state_directory(environ: Mapping[str, str]) -> Iterator[Path]:
    """Yield a new directory, and delete it on exit.

    Cached files contain its path, so the name is fixed, unless another process has taken it.
    """
    parent = Path(environ.get("RUNNER_TEMP") or tempfile.gettempdir()).resolve()
    directory = parent / "proofbot-state"
    try:
        directory.mkdir(mode=0o700)
    except FileExistsError:
        directory = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield directory
    finally:
        remove_directory(directory)


def run_job(
    resources: HostResources,
    webhook_event: WebhookEvent,
    payload: Mapping[str, Any],
    cancel: CancellationToken,
    timing: LeaseTiming,
) -> list[ProofbotError | WaitSuspension]:
    """Handle `webhook_event`, and return the errors, all of which have been reported."""
    environ = resources.environ
    full_name = environ.get("GITHUB_REPOSITORY") or webhook_event.repository
    webhook_event = copy.replace(
        webhook_event, id=environ.get("GITHUB_RUN_ID") or secrets.token_hex(8)
    )
    endpoints = GitHubEndpoints.from_environment(environ)
    repository = GitHubRepository(
        GitHubClient(endpoints, _create_token_provider(endpoints, full_name, environ)), full_name
    )
    if webhook_event.default_branch:
        repository.default_branch = webhook_event.default_branch
    repository_id = environ.get("GITHUB_REPOSITORY_ID") or payload.get("repository", {}).get(
        "id", full_name
    )
    workflow = environ.get("GITHUB_WORKFLOW_REF", "")
    errors: list[ProofbotError | WaitSuspension] = []
    try:
        cipher = StateCipher(environ.get(STATE_KEY_VARIABLE, ""))
        if job_cache := _open_job_cache(resources, cipher, str(repository_id), cancel):
            resources = copy.replace(resources, attach_cache=job_cache.attach_topic_cache)
        if webhook_event.may_contain_command or webhook_event.name == "pull_request":
            # The SDK is probably needed, so load it while git fetches.
            resources.model.preload_sdk()
        repository_context = RepositoryContext(
            resources, repository, options=HostOptions(own_workflow=workflow, shallow=True)
        )
        remote = GitHubRemote(
            endpoints,
            repository.client.token_provider,
            full_name,
            Mirror(resources.state_directory / "state"),
        )
        refs = EncryptedRefs(remote, cipher, str(repository_id))
        topic_store = RefTopicStore(
            refs, webhook_event.id, partial(is_workflow_run_completed, repository), timing
        )
        job = ActionJob(repository_context, topic_store, cancel, errors=errors)
        # Mask the event now, because it was parsed before the secrets were registered.
        job.handle_event(
            msgspec.convert(mask_json_secrets(msgspec.to_builtins(webhook_event)), WebhookEvent)
        )
        _write_outputs(job, environ)
        if job_cache:
            refresh_default_branch(job, job_cache)
            job_cache.save_new_items()
    except CancellationError:
        errors.append(ProofbotError("The job was cancelled. The next event resumes the work."))
    except (ProofbotError, WaitSuspension) as error:
        errors.append(error)
    for failure in errors:
        _report_error(repository, webhook_event, failure)
    return errors


def _open_job_cache(
    resources: HostResources, cipher: StateCipher, repository_id: str, cancel: CancellationToken
) -> JobCache | None:
    environ = resources.environ
    if (client := ActionsCacheClient.from_environment(environ)) is None:
        return None
    runner_image = f"{environ.get('ImageOS', '')} {environ.get('ImageVersion', '')}"
    store = CacheStore(
        client, cipher.cache_key, repository_id, resources.state_directory, runner_image, cancel
    )
    return JobCache(store)


def _create_token_provider(
    endpoints: GitHubEndpoints, repository: str, environ: Mapping[str, str]
) -> TokenProvider:
    app_id = environ.get("PROOFBOT_APP_ID", "")
    private_key = environ.get("PROOFBOT_PRIVATE_KEY", "")
    if app_id or private_key:
        return GitHubApp(endpoints, app_id, private_key).get_token_provider(repository)
    return StaticTokenProvider(environ.get("GITHUB_TOKEN", ""))


def _write_outputs(job: ActionJob, environ: Mapping[str, str]) -> None:
    """Write the job's outputs and step summary for each topic's most recently active run."""
    for journal in job.journals:
        run = max(
            list_runs(journal), key=lambda run: journal.get_last_run_sequence(run.id), default=None
        )
        if run is None:
            continue
        report = build_report(run)
        print_message(
            f"Run {report.id} ({report.recipe}) is {report.status}. {report.verdict or ''}"
        )
        outputs = f"run={report.id}\nstatus={report.status}\nverdict={report.verdict or ''}\n"
        summary_view = SummaryView(
            repository_url=job.repository_context.repository.url, review_report=report
        )
        summary = f"{render_summary_comment(summary_view)}\n\n"
        for variable, text in (("GITHUB_OUTPUT", outputs), ("GITHUB_STEP_SUMMARY", summary)):
            if path := environ.get(variable):
                with Path(path).open("a", encoding="utf-8") as stream:
                    stream.write(text)


def _report_error(
    repository: GitHubRepository, webhook_event: WebhookEvent, error: Exception
) -> None:
    """Log `error`, and post it unless it is already posted or the sender lacks write access."""
    print_error(str(error))
    text = escape_workflow_commands(str(error))
    if (
        isinstance(error, AlreadyReported)
        or not webhook_event.issue_numbers
        or (webhook_event.comment and not webhook_event.may_contain_command)
    ):
        return
    with suppress(ProofbotError, WaitSuspension):
        if repository.has_write_access(webhook_event.sender):
            marker = f"error:{compute_short_digest(text, 12)}"
            CommentsApi(repository, webhook_event.issue_numbers[0]).post_comment(
                marker, render_rejection(text), may_exist=True
            )
