"""Handles the webhook events that start or control a run without a command."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile

from bot.agents.untrusted_text import wrap_untrusted_text
from bot.engine.control import ControlAction, RunControl
from bot.engine.events import CancelRequested
from bot.engine.run import Run, list_runs
from bot.errors import InputError
from bot.github.ci import CiJob, fetch_ci_status, fetch_job_log_excerpt
from bot.github.models import PullRequest
from bot.github.repository import GitHubRepository
from bot.github.slash_commands import parse_recipe_arguments
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Journal
from bot.pull_requests.event_batch import EventBatch, convert_permanent_errors
from bot.pull_requests.events import StartRejected, TriggerRecorded
from bot.pull_requests.rendering.replies import render_rejection
from bot.pull_requests.run_request import (
    StartRequest,
    compute_run_id,
    get_review_target,
    is_external_contribution,
)
from bot.pull_requests.state import PullRequestState
from bot.recipe.nodes import WatchNode, walk_nodes
from bot.runtime.processor import can_write_code

REVIEW_LABEL = "proofbot:review"
DEPENDABOT_LOGIN = "dependabot[bot]"
REVIEW_TRIGGER_ACTIONS = ("opened", "reopened", "synchronize", "ready_for_review", "edited")
MAX_CI_FIX_ATTEMPTS = 3
MAX_JOB_LOGS = 5

type WebhookHandler = Callable[[EventBatch, WebhookEvent], None]


def handle_webhook_event(batch: EventBatch, event: WebhookEvent) -> None:
    """Call the handler for `event`, if any, and report its InputError in a comment."""
    handler = _HANDLER_BY_EVENT_AND_ACTION.get((event.name, event.action))
    if handler is None:
        return
    try:
        with convert_permanent_errors():
            handler(batch, event)
    except InputError as error:
        batch.start_errors.append(error)
        _queue_rejection_once(batch, str(error))


def has_pull_request_watch(run: Run) -> bool:
    nodes = walk_nodes(run.plan.recipe.steps)
    return any(isinstance(node, WatchNode) and node.watches_pull_request for node in nodes)


def _handle_workflow_dispatch(batch: EventBatch, event: WebhookEvent) -> None:
    # No permission check is needed: GitHub lets only collaborators dispatch a workflow.
    recipe = event.inputs.get("recipe", "").strip()
    if not recipe:
        raise InputError("workflow_dispatch needs the input `recipe`.")
    inputs, text = parse_recipe_arguments(event.inputs.get("inputs", ""))
    branch = "" if event.issue_numbers else event.branch
    request = StartRequest(event.id, recipe, event.sender, inputs, text, branch=branch)
    batch.enqueue_run(request, "dispatch")


def _handle_check_run_button(batch: EventBatch, event: WebhookEvent) -> None:
    if not batch.issue_context.repository.has_write_access(event.sender):
        return
    run = next((run for run in list_runs(batch.journal) if run.id == event.external_id), None)
    pull = batch.issue_context.find_pull_request(batch.journal)
    if event.button_id == "cancel":
        if run and not run.end_entry:
            batch.apply_control(run, RunControl(run.id, "cancel", author=event.sender))
    elif pull and pull.head_sha != event.head_sha:
        raise InputError(
            f"That check run is for {event.head_sha[:7]}, which is no longer the head."
        )
    elif event.button_id == "fix":
        batch.enqueue_run(StartRequest(event.id, "fix", event.sender), "button")
    elif run and run.status in ("paused", "failed"):
        action: ControlAction = "resume" if run.status == "paused" else "retry"
        batch.apply_control(run, RunControl(run.id, action, author=event.sender))
    else:
        recipe = run.plan.recipe.name if run and not can_write_code(run) else "review"
        text = run.start_event.origin.request if run else ""
        batch.enqueue_run(StartRequest(event.id, recipe, event.sender, text=text), "button")


def _handle_merge_group(batch: EventBatch, event: WebhookEvent) -> None:
    commit = event.head_sha
    request = StartRequest(commit, "bundled://verify", event.sender, merge_group_commit=commit)
    with _record_start_rejection(batch, commit):
        batch.enqueue_run(request, "queue")


def _handle_issue_labeled(batch: EventBatch, event: WebhookEvent) -> None:
    if event.label.lower() != REVIEW_LABEL:
        _start_label_recipe(batch, event)


def _handle_pull_request_labeled(batch: EventBatch, event: WebhookEvent) -> None:
    if event.label.lower() == REVIEW_LABEL:
        _handle_pull_request_updated(batch, event)
    else:
        _start_label_recipe(batch, event)


def _handle_pull_request_updated(batch: EventBatch, event: WebhookEvent) -> None:
    pull = batch.issue_context.find_pull_request(batch.journal)
    if pull and pull.is_open:
        _start_review_or_record_rejection(batch, pull, event)


def _handle_pull_request_closed(batch: EventBatch, event: WebhookEvent) -> None:
    pull = batch.issue_context.find_pull_request(batch.journal)
    if pull is None:
        return
    if pull.is_open:  # It was reopened after this event.
        _start_deferred_review(batch, pull, event)
        return
    for run in list_runs(batch.journal):
        # A watch ends by itself when it sees the close, and later steps may still have to run.
        is_watching = has_pull_request_watch(run) and run.status != "paused"
        if not run.end_entry and not is_watching:
            batch.add_events(CancelRequested("The pull request was closed."), run_id=run.id)


def _handle_ci_completed(batch: EventBatch, event: WebhookEvent) -> None:
    pull = batch.issue_context.find_pull_request(batch.journal) if event.conclusion else None
    if pull is None or not pull.is_open:
        return
    _start_deferred_review(batch, pull, event)
    if event.conclusion in ("failure", "timed_out") and pull.head_sha == event.head_sha:
        _start_ci_fix(batch, pull)


_HANDLER_BY_EVENT_AND_ACTION: Mapping[tuple[str, str], WebhookHandler] = frozendict(
    {
        ("check_run", "completed"): _handle_ci_completed,
        ("check_run", "requested_action"): _handle_check_run_button,
        ("check_run", "rerequested"): _handle_check_run_button,
        ("check_suite", "completed"): _handle_ci_completed,
        ("check_suite", "rerequested"): _handle_check_run_button,
        ("issues", "labeled"): _handle_issue_labeled,
        ("merge_group", "checks_requested"): _handle_merge_group,
        ("pull_request", "closed"): _handle_pull_request_closed,
        ("pull_request", "labeled"): _handle_pull_request_labeled,
        **{
            ("pull_request", action): _handle_pull_request_updated
            for action in REVIEW_TRIGGER_ACTIONS
        },
        ("status", ""): _handle_ci_completed,
        ("workflow_dispatch", ""): _handle_workflow_dispatch,
        ("workflow_run", "completed"): _handle_ci_completed,
    }
)


def _queue_rejection_once(batch: EventBatch, reason: str) -> None:
    """Queue one comment per distinct `reason`, however many events cause it."""
    marker = f"refusal:{compute_run_id(batch.issue_context, reason)}"
    if issue_numbers := batch.issue_context.list_issue_numbers(batch.journal):
        batch.queue_comment(marker, issue_numbers[-1], render_rejection(reason))


def _start_label_recipe(batch: EventBatch, event: WebhookEvent) -> None:
    labels = batch.issue_context.load_trusted_config(batch.journal).triggers.labels
    label = event.label.lower()
    recipe = next((recipe for name, recipe in labels.items() if name.lower() == label), None)
    if recipe == "implement" and event.is_pull_request:
        return  # This recipe takes its task from an issue's text.
    is_running = any(
        run.plan.recipe.name == recipe and not run.end_entry for run in list_runs(batch.journal)
    )
    if recipe and not is_running and batch.issue_context.repository.has_write_access(event.sender):
        request = StartRequest(event.id, recipe, event.sender, expected_head=event.head_sha)
        batch.enqueue_run(request, "label")


def _start_deferred_review(batch: EventBatch, pull: PullRequest, event: WebhookEvent) -> None:
    """Review a fork's or Dependabot's `pull`, whose own events give the Action no secrets."""
    if pull.head_sha == event.head_sha and (pull.is_from_fork or pull.author == DEPENDABOT_LOGIN):
        _start_review_or_record_rejection(batch, pull, event)


def _start_review_or_record_rejection(
    batch: EventBatch, pull: PullRequest, event: WebhookEvent
) -> None:
    with _record_start_rejection(batch, pull.head_sha):
        _start_automatic_review(batch, pull, event)


@contextmanager
def _record_start_rejection(batch: EventBatch, commit: str) -> Iterator[None]:
    """Record an InputError of the block, so that the check run of `commit` shows it."""
    try:
        with convert_permanent_errors():
            yield
    except InputError as error:
        batch.add_events(StartRejected(commit, str(error)))
        raise


def _start_automatic_review(batch: EventBatch, pull: PullRequest, event: WebhookEvent) -> None:
    issue_context, journal = batch.issue_context, batch.journal
    if pull.is_draft or not _can_review_automatically(batch, pull):
        return
    recipe = issue_context.load_trusted_config(journal).triggers.pull_request
    head = pull.head_sha if pull.is_from_fork else issue_context.resolve_commits(journal).head
    if recipe and not _is_already_reviewed(journal, recipe, head, pull.base_ref):
        deduplication_key = f"{head}/{len(list_runs(journal))}"
        batch.enqueue_run(StartRequest(deduplication_key, recipe, event.sender), "push")


def _can_review_automatically(batch: EventBatch, pull: PullRequest) -> bool:
    issue_context, repository = batch.issue_context, batch.issue_context.repository
    if pull.author == DEPENDABOT_LOGIN and not pull.is_from_fork:
        return True
    if REVIEW_LABEL in map(str.lower, pull.labels):
        label_author = repository.find_label_author(pull.number, REVIEW_LABEL)
        if repository.has_write_access(label_author or ""):
            return True
    is_bot = pull.author.endswith("[bot]")
    trusted_bots = issue_context.load_trusted_config(batch.journal).trusted_bots if is_bot else ()
    return not is_external_contribution(issue_context, pull, trusted_bots)


def _is_already_reviewed(journal: Journal, recipe: str, head: str, base_branch: str) -> bool:
    """Return whether the last run of `recipe`, or the run that pushed `head`, has reviewed it.

    The second case keeps Proofbot from reacting to its own pushes.
    """
    pushing_run_ids = PullRequestState.from_journal(journal).get_pushing_run_ids(head)
    for run in reversed(list_runs(journal)):
        is_same_recipe = run.plan.recipe.name == recipe
        if run.id in pushing_run_ids and (is_same_recipe or run.plan.includes_review):
            return run.start_event.origin.base_branch == base_branch
        if is_same_recipe:
            is_same_target = get_review_target(run.start_event) == (head, base_branch)
            return is_same_target and run.status != "aborted"
    return False


def _start_ci_fix(batch: EventBatch, pull: PullRequest) -> None:
    issue_context, journal = batch.issue_context, batch.journal
    is_being_edited = any(can_write_code(run) and not run.end_entry for run in list_runs(journal))
    if pull.is_from_fork or is_being_edited:
        return
    config = issue_context.load_trusted_config(journal)
    recipe = config.triggers.ci_failure
    if not recipe or is_external_contribution(issue_context, pull, config.trusted_bots):
        return
    pushing_run_ids = PullRequestState.from_journal(journal).get_pushing_run_ids(pull.head_sha)
    if pushing_run_ids and _count_consecutive_ci_fixes(journal) >= MAX_CI_FIX_ATTEMPTS:
        _queue_rejection_once(
            batch,
            f"CI still fails on {pull.head_sha[:7]} after {MAX_CI_FIX_ATTEMPTS} attempts to fix "
            "it. A maintainer has to fix it manually.",
        )
        return
    repository = issue_context.repository
    own_workflow = issue_context.repository_context.options.own_workflow
    failed_jobs = fetch_ci_status(repository, pull.head_sha, own_workflow).failed_jobs
    if logs := [_fetch_failure_log(repository, job) for job in failed_jobs[:MAX_JOB_LOGS]]:
        text = "\n\n".join(["Fix the cause of the CI failure.", *logs])
        batch.enqueue_run(StartRequest(f"ci/{pull.head_sha}", recipe, text=text), "ci")


def _count_consecutive_ci_fixes(journal: Journal) -> int:
    """Return the number of runs that CI triggered since a user last started one."""
    triggers = (entry.event.trigger for entry in reversed(journal.list_entries(TriggerRecorded)))
    return list(takewhile(lambda trigger: trigger in ("ci", "push"), triggers)).count("ci")


def _fetch_failure_log(repository: GitHubRepository, job: CiJob) -> str:
    log = fetch_job_log_excerpt(repository, job.id) if job.workflow_run_id else ""
    return wrap_untrusted_text(f"CI job {job.name}", log or job.summary)
