"""Executes a `repeat` node, and enforces its stop condition and its limits."""

import re
from collections.abc import Mapping
from copy import replace

import msgspec

from bot.digests import compute_short_digest
from bot.engine.conditions import evaluate_condition
from bot.engine.events import NodeEnded, NodeOutcome
from bot.engine.node_context import NodeContext, NodeExecutor
from bot.engine.nodes.sequence import is_watched_pull_request_closed, run_sequence
from bot.engine.prompts import format_failure_reasons
from bot.engine.user_input import request_input
from bot.git.snapshot import Snapshot
from bot.journal.journal import Event
from bot.recipe.nodes import RepeatNode
from bot.verification.reasons import ReasonKind
from bot.verification.verdict import Verdict

MAX_IDLE_ROUNDS = 3


class RoundEnded(Event, frozen=True):
    """The end of a loop's round.

    `idle_round_count` counts the consecutive rounds that changed no file. `feedback` is passed to
    the next round. `base_failure_digest` is set if only failures that the base has too keep the
    loop open, and `stall_message` if they are the same as in the previous round.
    """

    stored_name = "RoundEnded"
    is_derived = True

    round_number: int = msgspec.field(name="number")
    outcome: NodeOutcome
    snapshot: Snapshot
    ends_loop: bool = msgspec.field(default=False, name="stops")
    idle_round_count: int = msgspec.field(default=0, name="idle")
    feedback: str = ""
    verdict: str | None = None
    base_failure_digest: str = ""
    stall_message: str = ""


def run_repeat(
    node_context: NodeContext, loop: RepeatNode, execute_node: NodeExecutor
) -> NodeOutcome:
    initial_snapshot = node_context.workspace.snapshot
    last_round = node_context.log.find_last_event(RoundEnded) or RoundEnded(
        0, NodeOutcome(), initial_snapshot, feedback=node_context.feedback
    )
    node_context.workspace.reset_to_snapshot(last_round.snapshot)
    stops_on_error = loop.stop_condition is not None and loop.stop_condition.signal == "error"
    while not last_round.ends_loop:
        if outcome := _enforce_loop_limits(node_context, loop, last_round):
            return outcome
        round_context = replace(
            node_context,
            rounds=(*node_context.rounds, last_round.round_number + 1),
            loop=loop,
            feedback=last_round.feedback,
            previous_outcome=(
                last_round.outcome if last_round.round_number else node_context.previous_outcome
            ),
        )
        outcome = run_sequence(round_context, loop.steps, execute_node)
        if outcome.signal == "error" and stops_on_error:
            outcome = NodeOutcome("completed", outcome.output, "error")
        if outcome.is_failure:
            return outcome
        last_round = _evaluate_round(
            round_context, loop, outcome, last_round, initial_snapshot.write_counts
        )
        node_context.log.append_events(last_round)
    return last_round.outcome


def _enforce_loop_limits(
    node_context: NodeContext, loop: RepeatNode, last_round: RoundEnded
) -> NodeOutcome | None:
    """Return the outcome of `loop` if a limit ends it, or None if another round may start.

    Raise PauseSuspension to ask the user to extend a limit.
    """
    log = node_context.log
    round_count, idle_count = last_round.round_number, last_round.idle_round_count
    if last_round.stall_message or (round_count and round_count % loop.max_iterations == 0):
        message = last_round.stall_message or (
            f"The loop `{loop.id}` has run {round_count} rounds without reaching its goal."
        )
        was_retried = log.get_last_sequence(NodeEnded) > log.get_last_sequence(RoundEnded)
        if loop.on_max_iterations == "continue":
            if last_round.stall_message:
                node_context.add_note(message)
            return last_round.outcome
        if loop.on_max_iterations == "pause":
            hint = f"Use `resume` to allow {loop.max_iterations} more."
            if last_round.stall_message:
                hint = "Fix the base, or send instructions with `tell` and use `resume`."
            request_input(log, f"cap/{round_count}", "allowance", f"{message} {hint}")
        elif not was_retried:
            return NodeOutcome("aborted", message)
    elif idle_count and idle_count % MAX_IDLE_ROUNDS == 0:
        message = (
            f"The loop `{loop.id}` has changed no file for {idle_count} rounds. "
            "Send new instructions with `tell`, then use `resume`."
        )
        request_input(log, f"idle/{round_count}", "allowance", message)
    return None


def _evaluate_round(
    node_context: NodeContext,
    loop: RepeatNode,
    outcome: NodeOutcome,
    previous_round: RoundEnded,
    initial_write_counts: Mapping[str, int],
) -> RoundEnded:
    """Return the end event of the round that produced `outcome`, deciding whether `loop` ends."""
    snapshot, condition = node_context.workspace.snapshot, loop.stop_condition
    round_number = previous_round.round_number + 1
    if is_watched_pull_request_closed(node_context):
        return RoundEnded(round_number, outcome, snapshot, ends_loop=True)
    requires_passing_checks = loop.verify and node_context.run.plan.has_code_reviewer(loop.steps)
    needs_verdict = requires_passing_checks or (condition and condition.verdict)
    verdict = node_context.verify_workspace() if needs_verdict else None
    feedback = format_failure_reasons(verdict) if verdict else ""
    ends_loop = condition is not None and evaluate_condition(
        condition, node_context, outcome, initial_write_counts
    )
    base_failure_digest = stall_message = ""
    awaits_only_checks = ends_loop or (condition and condition.verdict == "APPROVED")
    if verdict and verdict.has_only_inherited_failures and awaits_only_checks:
        base_failure_digest = _compute_failure_digest(verdict)
        if base_failure_digest == previous_round.base_failure_digest:
            reasons = " ".join(reason.text for reason in verdict.reasons)
            stall_message = (
                f"The loop `{loop.id}` has stopped: only failures that the base has too remain, "
                f"and the last round made no progress on them. {reasons}"
            )
    if verdict and requires_passing_checks and verdict.has_failures:
        ends_loop = False
    elif verdict and condition and condition.verdict == "APPROVED":
        ends_loop = ends_loop or _is_unfixable_by_agents(
            verdict, was_feedback_sent=feedback == previous_round.feedback
        )
    depends_on_files = condition is not None and bool(condition.file_check or condition.verdict)
    is_idle = depends_on_files and snapshot.workspace_tree == previous_round.snapshot.workspace_tree
    return RoundEnded(
        round_number,
        outcome,
        snapshot,
        ends_loop=ends_loop,
        idle_round_count=previous_round.idle_round_count + 1 if is_idle else 0,
        feedback=feedback,
        verdict=verdict.name if verdict else None,
        base_failure_digest=base_failure_digest,
        stall_message=stall_message,
    )


def _compute_failure_digest(verdict: Verdict) -> str:
    """Identify the failing tests, or else the output without its times and line numbers."""
    failures = [
        (record.tests.failed, sorted(record.tests.failing_names))
        if record.tests and record.tests.failed
        else re.sub(r"\d+", "", record.output)
        for reason in verdict.reasons
        if (record := reason.record)
    ]
    return compute_short_digest(repr(failures))


def _is_unfixable_by_agents(verdict: Verdict, *, was_feedback_sent: bool) -> bool:
    """Return whether no further round can resolve any reason of `verdict`.

    That applies to a missing check, to a reviewed decision to change nothing, and to a change of
    protected files or tests that was kept despite feedback.
    """
    unfixable_kinds = {ReasonKind.NO_CHECK, ReasonKind.NO_CHANGE}
    if was_feedback_sent:
        unfixable_kinds |= {ReasonKind.PROTECTED_PATH, ReasonKind.CHANGED_TEST}
    return verdict.reason_kinds <= unfixable_kinds
