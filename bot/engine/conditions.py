"""Evaluates a node's `when`, a step's `completion` and a loop's stop condition."""

from collections.abc import Mapping

from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext
from bot.recipe.file_check import evaluate_file_check
from bot.recipe.nodes import Condition, FileCheck, TextCheck


def evaluate_condition(
    condition: Condition,
    node_context: NodeContext,
    outcome: NodeOutcome,
    initial_write_counts: Mapping[str, int] | None = None,
) -> bool:
    """Return whether any clause of `condition` is true after the node that produced `outcome`.

    `initial_write_counts` has each file's write count at the start of a loop. If it is given, a
    file check matches only a file that was written since.
    """
    text_check, file_check = condition.text_check, condition.file_check
    watch_id = condition.terminal_watch_id
    return bool(
        (condition.contains_text is not None and condition.contains_text in outcome.output)
        or (condition.signal and condition.signal == outcome.signal)
        or (text_check and _evaluate_text_check(text_check, node_context))
        or (watch_id and is_watch_terminal(watch_id, node_context))
        or (file_check and _evaluate_file_check(file_check, node_context, initial_write_counts))
        or (condition.verdict and condition.verdict == node_context.verify_workspace().name)
    )


def is_watch_terminal(watch_id: str, node_context: NodeContext) -> bool:
    outcome = node_context.run.find_node_outcome(watch_id)
    return outcome is not None and outcome.is_terminal


def _evaluate_text_check(check: TextCheck, node_context: NodeContext) -> bool:
    text = node_context.render_text(check.template)
    if check.operator == "equals":
        return check.expected_text == text
    return check.expected_text in text


def _evaluate_file_check(
    check: FileCheck, node_context: NodeContext, initial_write_counts: Mapping[str, int] | None
) -> bool:
    path, workspace = node_context.render_path(check.path), node_context.workspace
    write_count = workspace.snapshot.write_counts.get(path, 0)
    if initial_write_counts is not None and write_count <= initial_write_counts.get(path, 0):
        return False
    return evaluate_file_check(check, workspace.read_file(path))
