"""Stops a coding run before its first model call if setup is broken, since no check could run."""

from collections.abc import Iterable

from bot.agents.transcript import ConversationStarted
from bot.engine.node_context import NodeContext, NodeFailed
from bot.git.snapshot import Snapshot
from bot.recipe.nodes import Node, RepeatNode, StepNode, get_children
from bot.recipe.plan import Plan
from bot.verification.command_record import build_setup_record
from bot.verification.events import CommandRecorded


def require_working_setup(node_context: NodeContext) -> None:
    """Raise NodeFailed if setup fails, unless the change under way broke it and can be fixed."""
    run, workspace = node_context.run, node_context.workspace
    config = run.plan.config
    if (
        not (config.setup or config.tools or config.services)
        or not _has_coding_step(run.plan, run.plan.recipe.steps)
        or run.journal.find_last_entry(ConversationStarted, run.id)
    ):
        return
    failure = workspace.find_setup_failure(node_context.cancel)
    if failure is None or _is_setup_working_on_base(node_context, workspace.snapshot):
        return
    record = build_setup_record(failure, workspace.snapshot.tree)
    node_context.verifier.log.append_events(CommandRecorded(record))
    raise NodeFailed("Setup failed, so no check could run on an agent's work. No model was called.")


def _has_coding_step(plan: Plan, nodes: Iterable[Node], *, is_verified: bool = False) -> bool:
    """Outside a loop that runs the checks, a step with artifacts is taken to write a document."""
    for node in nodes:
        if isinstance(node, StepNode):
            agent = plan.agents[node.agent]
            is_writer = "write" in agent.access and agent.role in ("worker", "pr-responder")
            if is_writer and (is_verified or node.verify or not node.artifacts):
                return True
        runs_checks = is_verified or (isinstance(node, RepeatNode) and node.verify)
        if _has_coding_step(plan, get_children(node), is_verified=runs_checks):
            return True
    return False


def _is_setup_working_on_base(node_context: NodeContext, snapshot: Snapshot) -> bool:
    base_snapshot = node_context.verifier.build_merge_base_snapshot(snapshot)
    if base_snapshot.tree == snapshot.tree:
        return False
    setup_runner = node_context.run_context.setup_runner
    with setup_runner.open_checkout(base_snapshot, node_context.cancel) as prepared:
        return prepared.failure is None
