"""Executes nodes in order."""

from collections.abc import Iterable
from copy import replace

from bot.engine.conditions import is_watch_terminal
from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext, NodeExecutor
from bot.recipe.nodes import Node, WatchNode


def run_sequence(
    node_context: NodeContext, nodes: Iterable[Node], execute_node: NodeExecutor
) -> NodeOutcome:
    """Execute `nodes` until one fails, and return the last outcome that is not a skip."""
    last_outcome = NodeOutcome()
    for node in nodes:
        outcome = execute_node(node_context, node)
        if outcome.status != "skipped":
            last_outcome = NodeOutcome(outcome.status, outcome.output, outcome.signal)
            node_context = replace(node_context, previous_outcome=last_outcome)
        if outcome.is_failure or (
            outcome.is_terminal and is_watched_pull_request_closed(node_context)
        ):
            break
    return last_outcome


def is_watched_pull_request_closed(node_context: NodeContext) -> bool:
    """Return whether the pull request watch that stops the enclosing loop is terminal.

    The loop then ends immediately, since there is nothing left to answer, fix or push.
    """
    loop = node_context.loop
    watch_id = loop and loop.stop_condition and loop.stop_condition.terminal_watch_id
    node = node_context.nodes_by_id.get(watch_id or "")
    return (
        isinstance(node, WatchNode)
        and node.watches_pull_request
        and is_watch_terminal(node.id, node_context)
    )
