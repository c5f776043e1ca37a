"""Executes a `step` node: one agent in a new conversation."""

from collections.abc import Mapping
from copy import replace
from functools import partial

from bot.agents.transcript import MessageAdded
from bot.engine.agent_session import AgentSession, FollowUp
from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.prompts import build_feedback_prompt, build_task_prompt, format_failure_reasons
from bot.engine.review.step import record_missing_review, run_review
from bot.engine.run import Run
from bot.engine.setup_gate import require_working_setup
from bot.model.protocol import ModelError
from bot.recipe.nodes import StepNode
from bot.workspace.checkout import WorkspaceError
from bot.workspace.discarded_changes import format_discarded_changes

MAX_FIX_ATTEMPTS = 3
MAX_COMMIT_SUBJECT_CHARS = 72


def run_step(node_context: NodeContext, step: StepNode) -> NodeOutcome:
    is_review = node_context.run.plan.agents[step.agent].is_reviewer
    require_working_setup(node_context)
    try:
        artifacts = {
            name: node_context.render_path(template) for name, template in step.artifacts.items()
        }
        node_context.prepare_workspace(list(artifacts.values()))
    except WorkspaceError:
        if is_review:
            record_missing_review(node_context, step)
        raise
    task_prompt = build_task_prompt(node_context, step, artifacts)
    artifact_follow_up = partial(_follow_up_on_missing_artifacts, artifacts)
    run_agent = run_review if is_review else _run_task
    outcome = run_agent(node_context, step, task_prompt, artifact_follow_up)
    if outcome.is_failure:
        return outcome
    output = outcome.output if step.capture_output else ""
    return replace(outcome, output=output, artifacts=artifacts)


def _run_task(
    node_context: NodeContext, step: StepNode, task_prompt: str, artifact_follow_up: FollowUp
) -> NodeOutcome:
    follow_ups = [artifact_follow_up, _follow_up_on_discarded_changes]
    if step.verify:
        follow_ups.append(_follow_up_on_failing_checks)
    session = AgentSession(node_context, step)
    try:
        outcome = session.run_conversation(
            lambda: [task_prompt, build_feedback_prompt(node_context)], *follow_ups
        )
    except (NodeFailed, ModelError, WorkspaceError) as error:
        outcome = NodeOutcome("failed", str(error))
    # A failed step's work is committed too, so that a user can continue it.
    node_context.commit_workspace(_build_commit_message(node_context.run, step, outcome))
    return outcome


def _follow_up_on_missing_artifacts(
    artifacts: Mapping[str, str], session: AgentSession
) -> MessageAdded | None:
    node_context = session.node_context
    existing_paths = node_context.mirror.find_existing_paths(
        node_context.workspace.snapshot.workspace_tree, artifacts.values()
    )
    missing_paths = ", ".join(path for path in artifacts.values() if path not in existing_paths)
    if not missing_paths:
        return None
    if session.count_messages("artifacts"):
        raise NodeFailed(f"The agent did not write {missing_paths}, even after a reminder.")
    return MessageAdded(
        f"Later steps need {missing_paths}, which you have not written. Do so now.", "artifacts"
    )


def _follow_up_on_discarded_changes(session: AgentSession) -> MessageAdded | None:
    discarded_paths = session.node_context.workspace.snapshot.discarded_paths
    if not discarded_paths or session.count_messages("discarded"):
        return None
    hint = (
        "These changes still affect your own commands, but the checks will not see them. If the "
        "task needs them, make them in files that can be committed, or state in your final "
        "message what a maintainer has to do."
    )
    text = "\n\n".join([*format_discarded_changes(discarded_paths), hint])
    return MessageAdded(text, "discarded")


def _follow_up_on_failing_checks(session: AgentSession) -> MessageAdded | None:
    verdict = session.node_context.verify_workspace(fail_fast=True)
    if not verdict.has_failures:
        return None
    if session.count_messages("checks") >= MAX_FIX_ATTEMPTS:
        raise NodeFailed(f"After {MAX_FIX_ATTEMPTS} fix attempts: {verdict.reasons[0].text}")
    failures = format_failure_reasons(verdict, checks_only=True)
    return MessageAdded(
        f"The runtime has run the checks on your work. Fix these failures:\n\n{failures}", "checks"
    )


def _build_commit_message(run: Run, step: StepNode, outcome: NodeOutcome) -> str:
    origin = run.start_event.origin
    lines = (origin.request or origin.title).strip().splitlines()
    subject = lines[0][:MAX_COMMIT_SUBJECT_CHARS] if lines else f"{run.plan.recipe.name}: {step.id}"
    return f"{subject}\n\n{outcome.output}"
