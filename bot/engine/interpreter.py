"""Executes one node, or replays it from the journal if it has ended."""

from copy import replace

from bot.engine.conditions import evaluate_condition
from bot.engine.events import NodeEnded, NodeOutcome, NodeStarted
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.nodes.command import run_command
from bot.engine.nodes.parallel import run_parallel
from bot.engine.nodes.repeat import run_repeat
from bot.engine.nodes.sequence import run_sequence
from bot.engine.nodes.step import run_step
from bot.engine.nodes.verify import run_verify
from bot.engine.nodes.watch import run_watch
from bot.masking import mask_secrets
from bot.model.protocol import ModelError
from bot.recipe.nodes import (
    CommandNode,
    ConfigureNode,
    Node,
    ParallelNode,
    RepeatNode,
    SequenceNode,
    StepNode,
    VerifyNode,
    WatchNode,
)
from bot.workspace.checkout import WorkspaceError
lazy from bot.engine.configuration.node import run_configure

# These errors fail a node. Any other error leaves the run resumable.
NODE_ERRORS = (NodeFailed, ModelError, WorkspaceError)


def execute_node(parent: NodeContext, node: Node) -> NodeOutcome:
    """Return the recorded outcome of `node`, or else execute it and record its outcome."""
    if end_entry := parent.find_end_entry(node):
        parent.workspace.reset_to_snapshot(end_entry.event.snapshot)
        return end_entry.event.outcome
    log = parent.get_node_log(node)
    start_event = NodeStarted(node.id, parent.log.path, parent.rounds)
    start_sequence = log.get_last_sequence(NodeStarted)
    has_started = start_sequence > log.get_last_sequence(NodeEnded)
    try:
        if not has_started:
            parent.cancel.raise_if_cancelled()
            if node.when is None or evaluate_condition(node.when, parent, parent.previous_outcome):
                start_sequence, has_started = log.append_events(start_event), True
        if has_started:
            # A retried leaf node starts from scratch, while a retried loop keeps its rounds.
            is_composite = isinstance(node, SequenceNode | ParallelNode | RepeatNode)
            node_log = log if is_composite else replace(log, after_sequence=start_sequence)
            outcome = _dispatch_node(replace(parent, log=node_log), node)
        else:
            outcome = NodeOutcome("skipped")
    except NODE_ERRORS as error:
        outcome = NodeOutcome("failed", mask_secrets(str(error)))
    end_event = NodeEnded(node.id, outcome, parent.workspace.snapshot)
    log.append_events(*((end_event,) if has_started else (start_event, end_event)))
    return outcome


def _dispatch_node(node_context: NodeContext, node: Node) -> NodeOutcome:
    match node:
        case StepNode():
            return run_step(node_context, node)
        case CommandNode():
            return run_command(node_context, node)
        case VerifyNode():
            return run_verify(node_context, node)
        case ConfigureNode():
            return run_configure(node_context, node)
        case WatchNode():
            return run_watch(node_context, node)
        case SequenceNode():
            return run_sequence(node_context, node.steps, execute_node)
        case ParallelNode():
            return run_parallel(node_context, node, execute_node)
        case RepeatNode():
            return run_repeat(node_context, node, execute_node)
