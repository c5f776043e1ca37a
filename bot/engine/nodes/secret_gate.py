"""Decides whether a `command` node may receive its secrets without a user's approval."""

from collections.abc import Iterator, Sequence
from copy import replace

from bot.engine.events import NodeOutcome
from bot.engine.node_context import NodeContext, NodeFailed
from bot.engine.nodes.verify import SUCCESS_OUTPUT
from bot.engine.user_input import request_input
from bot.masking import mask_secrets
from bot.recipe.nodes import (
    CommandNode,
    Condition,
    Node,
    ParallelNode,
    RepeatNode,
    StepNode,
    VerifyNode,
    find_node_path,
    get_children,
    walk_nodes,
)
from bot.verification.reasons import ReasonKind, VerdictReason
from bot.verification.verdict import Verdict, compute_verdict

FAILURE_CONDITIONS = (Condition(verdict="CHANGES_REQUESTED"), Condition(verdict="UNVERIFIED"))
ONLY_CI_REASON = VerdictReason(
    ReasonKind.NO_CHECK, "Only CI checks apply, and a `verify` node cannot run those."
)


def authorize_secrets(node_context: NodeContext, node: CommandNode) -> None:
    """Raise PauseSuspension while `node` needs an approval, and NodeFailed if it is denied."""
    verdict = _SecretGate(node_context, node).find_blocking_verdict()
    if verdict is None:
        return
    action = f"running `{node.run}` with {', '.join(node.secrets)} on a tree that is {verdict.name}"
    reasons = mask_secrets("\n".join(f"- {reason.text}" for reason in verdict.reasons))
    tree = node_context.workspace.snapshot.tree
    if not request_input(node_context.log, tree, "approval", f"{action}:\n{reasons}").granted:
        raise NodeFailed(f"A user denied {action}.")


class _SecretGate:
    """Repeats the recipe's verifications on the current tree. Recorded results are reused."""

    def __init__(self, node_context: NodeContext, node: CommandNode) -> None:
        self._node_context = node_context
        self._run = node_context.run
        self._path = find_node_path(self._run.plan.recipe.steps, node)

    def find_blocking_verdict(self) -> Verdict | None:
        verdicts = self._iter_required_verdicts()
        return next((verdict for verdict in verdicts if verdict.reasons), None)

    def _iter_required_verdicts(self) -> Iterator[Verdict]:
        node_context = self._node_context
        # An agent's or an external contributor's code needs approval on a failure path too.
        if node_context.verifier.compute_scope(node_context.workspace.snapshot).trusted_commit:
            yield node_context.verify_workspace()
        elif any(map(self._is_failure_handler, self._path)):
            return
        for node in filter(self._is_verification, self._iter_earlier_or_concurrent_nodes()):
            yield self._repeat_verification(node)

    def _repeat_verification(self, node: Node) -> Verdict:
        """Return the verdict on the current tree, from the evidence that `node` asks for."""
        node_context, verifier = self._node_context, self._node_context.verifier
        if self._run.plan.has_code_reviewer([node]):
            return node_context.verify_workspace()
        check_names = node.checks if isinstance(node, VerifyNode) else ()
        scope = verifier.run_checks_and_reproductions(
            node_context.workspace.snapshot,
            node_context.cancel,
            fail_fast=True,
            check_names=check_names,
        )
        scope = replace(scope, includes_review=False, checks=check_names or scope.checks)
        if isinstance(node, VerifyNode) and scope.ci_checks and not scope.checks:
            return Verdict((ONLY_CI_REASON,))
        return compute_verdict(scope, verifier.collect_evidence(scope.tree))

    def _iter_earlier_or_concurrent_nodes(self) -> Iterator[Node]:
        """Yield the nodes that have run, and those of other branches that may still run."""
        concurrent_branches = (
            branch
            for ancestor in self._path
            if isinstance(ancestor, ParallelNode)
            for branch in ancestor.branches
            if branch not in self._path
        )
        pending_ids = {
            node.id
            for branch in concurrent_branches
            if not self._node_context.find_end_entry(branch)
            for node in walk_nodes([branch])
        }
        for node in self._node_context.nodes_by_id.values():
            if node.id in pending_ids or self._has_run(node):
                yield node

    def _has_run(self, node: Node) -> bool:
        outcome = self._run.find_node_outcome(node.id) or NodeOutcome("skipped")
        return outcome.status != "skipped"

    def _is_verification(self, node: Node) -> bool:
        match node:
            case StepNode():
                return node.verify or self._run.plan.has_code_reviewer([node])
            case RepeatNode(stop_condition=Condition(verdict="APPROVED")):
                return True
        return isinstance(node, VerifyNode)

    def _is_failure_handler(self, node: Node) -> bool:
        """Return whether `node` runs only after a failed verification, and contains no other."""
        if node.when is None or any(map(self._is_verification, walk_nodes([node]))):
            return False
        text = node.when.contains_text
        if text and text not in SUCCESS_OUTPUT and node.when == Condition(contains_text=text):
            return isinstance(self._find_preceding_node(node), VerifyNode)
        return node.when in FAILURE_CONDITIONS

    def _find_preceding_node(self, node: Node) -> Node | None:
        """Return the node whose output the condition of `node`, which is in the path, tests."""
        candidates: list[Node] = []
        siblings: Sequence[Node] = self._run.plan.recipe.steps
        is_sequential = True
        for ancestor in self._path[: self._path.index(node) + 1]:
            if is_sequential:
                candidates += walk_nodes(siblings[: siblings.index(ancestor)])
            siblings, is_sequential = get_children(ancestor), not isinstance(ancestor, ParallelNode)
        return next(filter(self._has_run, reversed(candidates)), None)
