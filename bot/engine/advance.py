"""Advances a run until it ends or is suspended."""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Literal

from bot.cancellation import CancellationError, CancellationToken
from bot.engine.events import (
    INTERRUPTED_REASON,
    CancelRequested,
    NodeOutcome,
    PauseRequested,
    RunEnded,
    RunResumed,
    RunSuspended,
    UserMessageSent,
    WorkspaceUpdated,
)
from bot.engine.interpreter import NODE_ERRORS, execute_node
from bot.engine.node_context import NodeContext, PullRequestIntegration, ToolProvider, list_no_tools
from bot.engine.nodes.sequence import run_sequence
from bot.engine.run import Run
from bot.engine.run_context import RunContext, RunServices
from bot.errors import PauseSuspension, ProofbotError, Suspension, WaitSuspension
from bot.journal.journal import Event
from bot.journal.store import WriteConflict
from bot.masking import mask_secrets
from bot.verification.events import CommandRecorded
from bot.verification.verifier import VerificationCompleted

UNFINISHED_WORK_COMMIT_MESSAGE = "Unfinished work"


def advance_run(
    run: Run,
    services: RunServices,
    integration: PullRequestIntegration,
    cancel: CancellationToken,
    extra_tools: ToolProvider = list_no_tools,
) -> float | None:
    """Execute `run` until it ends or is suspended. The caller must hold the topic's lease.

    Return the Unix time at which to call this again, or None if `run` has no timer.
    If `cancel` is set, record the run as waiting and raise CancellationError.
    """
    if (suspended := run.suspension) and suspended.reason == INTERRUPTED_REASON:
        # Otherwise the status would stay "waiting" until the run's next event.
        run.log.append_events(RunResumed())
    with closing(RunContext(run, services)) as run_context:
        run_context.archive.restore_packs()
        while not run.end_entry:
            wakeup = threading.Event()
            with (
                cancel.create_child() as recipe_cancel,
                run.journal.register_listener(_build_control_listener(run, recipe_cancel, wakeup)),
            ):
                suspension = _execute_recipe(run_context, integration, extra_tools, recipe_cancel)
                cancel.raise_if_cancelled()
                if wakeup.is_set():
                    continue
                if suspension is None or suspension.resume_at is None:
                    return None
                delay_sec = suspension.resume_at - time.time()
                if delay_sec > services.max_wait_sec or isinstance(suspension, PauseSuspension):
                    return suspension.resume_at
                with cancel.register_callback(wakeup.set):
                    wakeup.wait(max(delay_sec, 0))
    return None


def _build_control_listener(
    run: Run, cancel: CancellationToken, wakeup: threading.Event
) -> Callable[[str, Event], None]:
    """Return a listener that sets `wakeup` on any control event, and `cancel` on a stop request."""

    def handle_event(run_id: str, event: Event) -> None:
        if run_id != run.id:
            return
        if isinstance(event, PauseRequested | CancelRequested):
            cancel.request_cancellation()
        if isinstance(event, PauseRequested | CancelRequested | RunResumed | UserMessageSent):
            wakeup.set()

    return handle_event


def _execute_recipe(
    run_context: RunContext,
    integration: PullRequestIntegration,
    extra_tools: ToolProvider,
    cancel: CancellationToken,
) -> Suspension | None:
    """Execute the recipe from its start, and return the suspension that stopped it, if any.

    Nodes that have already ended are replayed from the journal, which is cheap.
    """
    run = run_context.run
    workspace = run_context.open_workspace("", run.start_event.snapshot)
    root = NodeContext(run_context, integration, extra_tools, workspace, cancel, run.attempt_log)
    if run.pause_request or run.cancel_request:
        cancel.request_cancellation()
    try:
        _finish_run(root, run_sequence(root, run.plan.recipe.steps, execute_node))
    except (Suspension, CancellationError) as interruption:
        if cancel_request := run.cancel_request:
            snapshot = root.commit_workspace(UNFINISHED_WORK_COMMIT_MESSAGE)
            run.log.append_events(RunEnded(NodeOutcome("aborted", cancel_request.reason), snapshot))
        elif pause_request := run.pause_request:
            return _suspend_run(root, PauseSuspension(pause_request.reason))
        elif isinstance(interruption, Suspension):
            return _suspend_run(root, interruption)
        else:
            with suppress(WriteConflict):
                return _suspend_run(root, WaitSuspension(INTERRUPTED_REASON, 0))
    except Exception as error:
        # Record a pause, so that no check run stays in progress for a run that has stopped.
        with suppress(ProofbotError, OSError):
            # Reports show a suspension's reason after "Waiting for:".
            reason = f"A `resume`, after this error is fixed: {mask_secrets(str(error))}"
            _suspend_run(root, PauseSuspension(reason))
        raise
    return None


def _finish_run(root: NodeContext, outcome: NodeOutcome) -> None:
    """Push and verify the final snapshot, then record the end of the run."""
    run, verifier = root.run, root.verifier
    if update := root.log.find_last_event(WorkspaceUpdated):
        root.workspace.reset_to_snapshot(update.snapshot)
    try:
        if not outcome.is_failure:
            root.integration.push_changes(root)
    except NODE_ERRORS as error:
        outcome = NodeOutcome("failed", mask_secrets(str(error)))
    snapshot = root.workspace.snapshot
    needs_verdict = bool(
        run.plan.includes_review
        or snapshot.tree != run.start_event.snapshot.tree
        or verifier.log.find_last_event(VerificationCompleted)
        or verifier.log.find_last_event(CommandRecorded)
    )
    if needs_verdict:
        # This records only the evidence. `build_report` computes the published verdict from it.
        verifier.evaluate_snapshot(snapshot, root.cancel)
        if not outcome.is_failure:
            root.integration.wait_for_ci(root)
    run.log.append_events(RunEnded(outcome, snapshot, has_verdict=needs_verdict))


def _suspend_run(root: NodeContext, suspension: Suspension) -> Suspension:
    """Record and return `suspension`. A repeat is not recorded, so idle polls write nothing."""
    status: Literal["waiting", "paused"]
    status = "paused" if isinstance(suspension, PauseSuspension) else "waiting"
    reason, previous = str(suspension), root.run.suspension
    if previous is None or (previous.status, previous.reason) != (status, reason):
        snapshot = root.workspace.commit_changes(UNFINISHED_WORK_COMMIT_MESSAGE)
        has_timer = suspension.resume_at is not None
        root.run.log.append_events(RunSuspended(status, reason, snapshot, has_timer))
    return suspension
