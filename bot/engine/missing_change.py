"""Detects that a run's agents have not changed any file, although its task requires a change."""

from bot.engine.run import Run
from bot.recipe.nodes import StepNode, walk_nodes
from bot.verification.change_scope import ChangeScope

MAX_EXPLANATION_CHARS = 1000


def describe_missing_change(run: Run, scope: ChangeScope) -> str:
    """Return the reason with the coder's explanation, or an empty string if there is a change.

    A recipe without a required task, such as `fix`, may find that a branch needs no further change.
    """
    plan = run.plan
    has_task = any(
        spec.type == "prompt" and spec.default is None for spec in plan.recipe.inputs.values()
    )
    is_unchanged = scope.tree in (run.start_event.snapshot.tree, scope.base_tree)
    if not (plan.includes_review and has_task and is_unchanged):
        return ""
    coder_outcomes = [
        outcome
        for node in walk_nodes(plan.recipe.steps)
        if isinstance(node, StepNode)
        and (agent := plan.agents[node.agent]).role == "worker"
        and "write" in agent.access
        and (outcome := run.find_node_outcome(node.id))
    ]
    if not coder_outcomes:
        return ""
    explanation = " ".join(coder_outcomes[-1].output.split())[:MAX_EXPLANATION_CHARS]
    suffix = f" The coder's explanation: {explanation}" if explanation else ""
    return f"No file was changed, so there is nothing to approve.{suffix}"
