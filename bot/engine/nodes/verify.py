"""Executes a `verify` node, which runs the config's checks without a model."""

from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext
from bot.engine.prompts import format_command_record, format_failure_reasons
from bot.recipe.nodes import VerifyNode

SUCCESS_OUTPUT = "Every check passed."


def run_verify(node_context: NodeContext, node: VerifyNode) -> NodeOutcome:
    """Run the checks of `node`, or all checks. Failures are its output, and do not fail it."""
    verifier, snapshot = node_context.verifier, node_context.workspace.snapshot
    if node.checks:
        fail_fast = bool(node_context.rounds)
        scope = verifier.run_checks_and_reproductions(
            snapshot, node_context.cancel, fail_fast=fail_fast, check_names=node.checks
        )
        evidence = verifier.collect_evidence(snapshot.tree)
        records = [
            evidence.find_record("setup", "setup", scope.checked_tree),
            *(evidence.find_record("check", name, scope.checked_tree) for name in node.checks),
        ]
        failures = "\n\n".join(
            format_command_record(record) for record in records if record and not record.passed
        )
    else:
        failures = format_failure_reasons(node_context.verify_workspace(), checks_only=True)
    return NodeOutcome(output=failures or SUCCESS_OUTPUT)
