"""Executes a step whose agent submits a verdict: a code reviewer or an aggregator."""

from collections.abc import Sequence
from concurrent.futures import wait
from copy import replace
from functools import partial
from itertools import compress

from bot.agents.tools.verdict import (
    VERDICT_TOOL_NAME,
    ReviewSubmission,
    build_verdict_tool,
    find_accepted_submission,
    find_final_submission,
)
from bot.agents.transcript import MessageAdded
from bot.cancellation import spawn_thread
from bot.engine.agent_session import AgentSession, FollowUp
from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.prompts import format_findings
from bot.engine.review.planner import (
    ReviewChunk,
    ReviewPlanned,
    ReviewPlanner,
    list_covered_changes,
)
from bot.engine.review.submission import SubmissionEvaluator
from bot.model.protocol import ModelError
from bot.recipe.nodes import StepNode
from bot.verification.events import ReviewCompleted, ReviewDecision
from bot.workspace.checkout import WorkspaceError


def run_review(
    node_context: NodeContext, step: StepNode, task_prompt: str, artifact_follow_up: FollowUp
) -> NodeOutcome:
    """Review each chunk in a concurrent conversation, and record the combined review."""
    run_context, log, cancel = node_context.run_context, node_context.log, node_context.cancel
    verifier, snapshot = node_context.verifier, node_context.workspace.snapshot
    planner = _create_planner(node_context, step)
    run_checks = partial(
        verifier.run_checks_and_reproductions, snapshot, fail_fast=bool(node_context.rounds)
    )
    run_context.start_background_task(run_checks, cancel)
    plan = log.find_last_event(ReviewPlanned)
    if plan is None:
        plan = planner.plan_review()
        log.append_events(plan)
    chunk_contexts = [
        node_context,
        *(_fork_chunk_context(node_context, index) for index in range(1, len(plan.chunks))),
    ]

    def review_chunk(index: int) -> NodeOutcome:
        chunk_context, chunk = chunk_contexts[index], plan.chunks[index]
        receives_evidence = index == 0 and not planner.is_aggregator
        evaluator = SubmissionEvaluator(
            log=chunk_context.log,
            verifier=verifier,
            snapshot=snapshot,
            cancel=cancel,
            known_findings=planner.evidence.findings,
            withdrawable_ids=planner.withdrawable_findings,
            wait_for_checks=partial(run_checks, cancel) if receives_evidence else None,
        )
        verdict_tool = build_verdict_tool(evaluator.evaluate_submission)
        session = AgentSession(chunk_context, step, [verdict_tool])
        # Only the first chunk uses the step's workspace, so only it can write the artifacts.
        follow_ups = [artifact_follow_up] if index == 0 else []
        try:
            return session.run_conversation(
                lambda: [*planner.build_initial_messages(plan, chunk), task_prompt],
                *follow_ups,
                _follow_up_on_missing_verdict,
            )
        except (NodeFailed, ModelError, WorkspaceError) as error:
            return NodeOutcome("failed", str(error))

    with node_context.budget_tracker.expect_concurrent_calls(len(plan.chunks)):
        futures = [spawn_thread(partial(review_chunk, index)) for index in range(len(plan.chunks))]
        wait(futures)
    for chunk_context in chunk_contexts[1:]:
        run_context.discard_workspace(chunk_context.log.path)
    node_context.workspace.revert_code_changes()
    outcomes = [future.result() for future in futures]

    submissions = list(map(_find_valid_submission, chunk_contexts, outcomes, strict=True))
    review = _build_review_event(node_context, step, plan, submissions)
    if log.find_last_event(ReviewCompleted) is None:
        log.append_events(review)
    failure = next((outcome for outcome in outcomes if outcome.is_failure), None)
    return failure or NodeOutcome(
        output=_format_review_output(review, outcomes[0]), signal=outcomes[0].signal
    )


def record_missing_review(node_context: NodeContext, step: StepNode) -> None:
    """Record that `step` could not start, so that other reviews cannot approve without it."""
    empty_plan = ReviewPlanned([ReviewChunk()])
    node_context.log.append_events(_build_review_event(node_context, step, empty_plan, [None]))


def _create_planner(node_context: NodeContext, step: StepNode) -> ReviewPlanner:
    snapshot = node_context.workspace.snapshot
    return ReviewPlanner(
        run=node_context.run,
        step=step,
        snapshot=snapshot,
        evidence=node_context.verifier.collect_evidence(snapshot.tree),
        mirror=node_context.mirror,
        commit_builder=node_context.commit_builder,
        model=node_context.model,
        budget_tracker=node_context.budget_tracker,
    )


def _fork_chunk_context(node_context: NodeContext, chunk_index: int) -> NodeContext:
    log = node_context.log.create_child(str(chunk_index + 1))
    snapshot = node_context.workspace.snapshot
    return replace(node_context.fork_context(log.path, node_context.cancel, snapshot), log=log)


def _follow_up_on_missing_verdict(session: AgentSession) -> MessageAdded | None:
    if find_accepted_submission(session.node_context.log) or session.count_messages("verdict"):
        return None
    return MessageAdded(
        f"You have not submitted a verdict. Call {VERDICT_TOOL_NAME} now.", "verdict"
    )


def _find_valid_submission(
    chunk_context: NodeContext, outcome: NodeOutcome
) -> ReviewSubmission | None:
    """Return the chunk's submission. An approval is void if the reviewer failed afterwards."""
    submission = find_final_submission(chunk_context.log)
    if outcome.is_failure and submission and submission.decision == "APPROVED":
        return None
    return submission


def _build_review_event(
    node_context: NodeContext,
    step: StepNode,
    plan: ReviewPlanned,
    chunk_submissions: Sequence[ReviewSubmission | None],
) -> ReviewCompleted:
    """Combine `chunk_submissions`, which has one item for each chunk of `plan`."""
    submissions = list(filter(None, chunk_submissions))
    reviewed_chunks = list(compress(plan.chunks, chunk_submissions))
    decision: ReviewDecision | None = "APPROVED" if all(chunk_submissions) else None
    if any(submission.decision == "CHANGES_REQUESTED" for submission in submissions):
        decision = "CHANGES_REQUESTED"
    findings = tuple(finding for submission in submissions for finding in submission.findings)
    withdrawal_reasons = {
        finding_id: reason
        for submission in submissions
        for finding_id, reason in submission.withdrawal_reasons.items()
    }
    mentioned_ids = {*withdrawal_reasons, *(finding.id for finding in findings)}
    return ReviewCompleted(
        id=f"{node_context.run.id}/{node_context.log.after_sequence}",
        node_id=step.id,
        agent_name=step.agent,
        tree=node_context.workspace.snapshot.tree,
        decision=decision,
        summary="\n\n".join(dict.fromkeys(submission.summary for submission in submissions)),
        covered_changes=list_covered_changes(reviewed_chunks),
        findings=findings,
        withdrawal_reasons=withdrawal_reasons,
        omitted_finding_ids=tuple(
            finding_id
            for chunk in reviewed_chunks
            for finding_id in chunk.finding_ids
            if finding_id not in mentioned_ids
        ),
        # A review without a decision must not remove an earlier objection.
        replaced_review_ids=plan.replaced_review_ids if decision else (),
        merged_review_ids=plan.merged_review_ids if decision else (),
        accepted_tests={
            glob: reason
            for submission in submissions
            for glob, reason in submission.accepted_tests.items()
        },
    )


def _format_review_output(review: ReviewCompleted, outcome: NodeOutcome) -> str:
    """Return the reviewer's text, which recipe conditions may match, its verdict and findings."""
    verdict = f"{review.decision}: {review.summary}" if review.decision else ""
    findings = format_findings("Findings", review.findings)
    return "\n\n".join(filter(None, (outcome.output, verdict, findings)))
