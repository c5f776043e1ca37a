"""Executes a `parallel` node: runs each branch in its own workspace, then merges them."""

import threading
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future, wait
from copy import replace
from functools import partial

from bot.cancellation import CancellationToken, spawn_thread
from bot.engine.events import NodeEnded, NodeOutcome
from bot.engine.node_context import NodeContext, NodeExecutor, NodeFailed
from bot.engine.user_input import InputProvided
from bot.errors import PauseSuspension, Suspension
from bot.git.mirror import MergeConflict
from bot.journal.journal import Event
from bot.recipe.nodes import Node, ParallelNode, StepNode, walk_nodes


class JoinConflicted(Event, frozen=True):
    """The branches could not be merged, so a retry runs them all again."""

    stored_name = "Conflicted"


def run_parallel(
    node_context: NodeContext, node: ParallelNode, execute_node: NodeExecutor
) -> NodeOutcome:
    node_context = _skip_conflicted_attempts(node_context)
    initial_snapshot = node_context.workspace.snapshot
    with node_context.budget_tracker.expect_concurrent_calls(sum(map(_has_step, node.branches))):
        end_events = BranchScheduler(node_context, node, execute_node).run_branches()
    ended_ids = {event.node_id for event in end_events}
    for branch in node.branches:
        node_context.run_context.discard_workspace(node_context.get_node_log(branch).path)
        if node.join_policy == "any" and branch.id not in ended_ids:
            _abort_losing_branch(node_context, branch)

    branch_ids = [branch.id for branch in node.branches]
    successes = [event for event in end_events if event.outcome.status == "completed"]
    successes.sort(key=lambda event: branch_ids.index(event.node_id))
    failures = [event for event in end_events if event.outcome.is_failure]
    if failures and (node.join_policy == "all" or not successes or _is_aborted(end_events[-1])):
        return NodeOutcome(failures[-1].outcome.status, _format_outputs(failures))
    snapshots = [event.snapshot for event in successes]
    try:
        merged_snapshot = node_context.commit_builder.merge_snapshots(
            initial_snapshot, snapshots, f"Join {node.id}"
        )
    except MergeConflict as conflict:
        node_context.log.append_events(JoinConflicted())
        raise NodeFailed(f"The branches made conflicting changes to {conflict}.") from conflict
    node_context.workspace.advance_to_snapshot(merged_snapshot, *snapshots)
    signals = {event.outcome.signal for event in successes}
    output = _format_outputs(successes if node.join_policy == "any" else [*successes, *failures])
    return NodeOutcome("completed", output, signals.pop() if len(signals) == 1 else None)


def _has_step(branch: Node) -> bool:
    return any(isinstance(node, StepNode) for node in walk_nodes([branch]))


def _skip_conflicted_attempts(node_context: NodeContext) -> NodeContext:
    """Return a context that ignores the events up to a merge conflict in an earlier attempt."""
    retry_sequence = node_context.run.attempt_log.after_sequence
    conflict_sequences = [
        entry.sequence
        for entry in node_context.log.list_entries(JoinConflicted)
        if entry.sequence < retry_sequence
    ]
    return replace(node_context, min_sequence=max([node_context.min_sequence, *conflict_sequences]))


def _abort_losing_branch(node_context: NodeContext, branch: Node) -> None:
    """Record `branch` as aborted if it completed before its cancellation took effect."""
    end_entry = node_context.find_end_entry(branch)
    if end_entry and end_entry.event.outcome.status == "completed":
        node_context.get_node_log(branch).append_events(
            NodeEnded(branch.id, NodeOutcome("aborted"), end_entry.event.snapshot)
        )


def merge_suspensions(suspensions: Collection[Suspension]) -> Suspension:
    """Return one of `suspensions`, preferring a pause, with the earliest timer of them all."""

    def get_priority(suspension: Suspension) -> tuple[bool, float]:
        return not isinstance(suspension, PauseSuspension), suspension.resume_at or 0

    merged_suspension = min(suspensions, key=get_priority)
    merged_suspension.resume_at = _find_earliest_resume_time(suspensions)
    return merged_suspension


def find_deciding_events(
    node: ParallelNode, end_events: Sequence[NodeEnded]
) -> Sequence[NodeEnded] | None:
    """Return the prefix of `end_events` that decides the join, or None if it is undecided."""
    for count, event in enumerate(end_events, 1):
        is_winner = node.join_policy == "any" and event.outcome.status == "completed"
        is_fatal = _is_aborted(event) or (node.join_policy == "all" and event.outcome.is_failure)
        if is_winner or is_fatal:
            return end_events[:count]
    return end_events if len(end_events) == len(node.branches) else None


class BranchScheduler:
    """Runs each branch in a thread. A suspended branch has no thread until it can resume."""

    def __init__(
        self, node_context: NodeContext, node: ParallelNode, execute_node: NodeExecutor
    ) -> None:
        self._node_context = node_context
        self._journal = node_context.log.journal
        self._node = node
        self._execute_node = execute_node
        self._futures: dict[str, Future[NodeOutcome]] = {}
        self._suspensions: dict[str, Suspension] = {}
        self._wakeup = threading.Event()
        # For each branch, the sequence number of the last user input when the branch started.
        self._last_input_sequences: dict[str, int] = {}
        self._pending_branches = {
            node_context.get_node_log(branch).path: branch for branch in node.branches
        }
        self._end_events: list[NodeEnded] = []
        self._last_read_sequence = 0

    def run_branches(self) -> Sequence[NodeEnded]:
        """Return the end events that decide the join, and cancel the remaining branches."""
        with (
            self._node_context.cancel.create_child() as cancel,
            self._journal.register_listener(self._handle_event),
        ):
            try:
                while (end_events := self._poll_deciding_events()) is None:
                    self._schedule_branches(cancel)
                return end_events
            finally:
                cancel.request_cancellation()
                wait(self._futures.values())

    def _poll_deciding_events(self) -> Sequence[NodeEnded] | None:
        after_sequence = self._last_read_sequence
        self._last_read_sequence = self._journal.last_sequence
        paths = set(self._pending_branches)
        if after_sequence:
            # After the first poll, only a branch with a new end event can have changed.
            new_entries = self._journal.list_entries(NodeEnded, after_sequence=after_sequence)
            paths &= {entry.path for entry in new_entries}
        branches = (self._pending_branches[path] for path in paths)
        end_entries = filter(None, map(self._node_context.find_end_entry, branches))
        for entry in sorted(end_entries, key=lambda entry: entry.sequence):
            if entry.sequence <= self._last_read_sequence:
                self._end_events.append(entry.event)
                del self._pending_branches[entry.path]
        return find_deciding_events(self._node, self._end_events)

    def _schedule_branches(self, cancel: CancellationToken) -> None:
        """Start the branches that can run, then wait for a branch, a timer or user input.

        Raise a Suspension if every pending branch is suspended.
        """
        input_entry = self._journal.find_last_entry(InputProvided, self._node_context.run.id)
        input_sequence, now = input_entry.sequence if input_entry else 0, time.time()
        for branch in self._pending_branches.values():
            if branch.id in self._futures:
                continue
            suspension = self._suspensions.get(branch.id)
            is_due = suspension and suspension.resume_at is not None and suspension.resume_at <= now
            has_new_input = self._last_input_sequences.get(branch.id) != input_sequence
            if has_new_input or (is_due and self._futures):
                self._last_input_sequences[branch.id] = input_sequence
                self._start_branch(branch, cancel)
        if not self._futures:
            raise merge_suspensions(self._suspensions.values())
        resume_at = _find_earliest_resume_time(self._suspensions.values())
        self._wakeup.wait(None if resume_at is None else max(resume_at - now, 0))
        self._wakeup.clear()
        self._collect_finished_branches()

    def _collect_finished_branches(self) -> None:
        finished_ids = [branch_id for branch_id, future in self._futures.items() if future.done()]
        for branch_id in finished_ids:
            try:
                self._futures.pop(branch_id).result()
            except Suspension as suspension:
                self._suspensions[branch_id] = suspension

    def _start_branch(self, branch: Node, cancel: CancellationToken) -> None:
        parent = self._node_context
        path = parent.get_node_log(branch).path
        branch_context = parent.fork_context(path, cancel, parent.workspace.snapshot)
        self._suspensions.pop(branch.id, None)
        self._futures[branch.id] = spawn_thread(partial(self._run_branch, branch_context, branch))
        self._futures[branch.id].add_done_callback(lambda _: self._wakeup.set())

    def _run_branch(self, branch_context: NodeContext, branch: Node) -> NodeOutcome:
        """Execute `branch`, and delete its checkout without waiting for the other branches."""
        outcome = self._execute_node(branch_context, branch)
        branch_context.run_context.discard_workspace(branch_context.get_node_log(branch).path)
        return outcome

    def _handle_event(self, _run_id: str, event: Event) -> None:
        if isinstance(event, InputProvided):
            self._wakeup.set()


def _find_earliest_resume_time(suspensions: Collection[Suspension]) -> float | None:
    resume_times = (suspension.resume_at for suspension in suspensions)
    return min((resume_at for resume_at in resume_times if resume_at is not None), default=None)


def _is_aborted(end_event: NodeEnded) -> bool:
    return end_event.outcome.status == "aborted"


def _format_outputs(end_events: Sequence[NodeEnded]) -> str:
    if len(end_events) == 1 and not end_events[0].outcome.is_failure:
        return end_events[0].outcome.output
    return "\n\n".join(
        f"{event.node_id} {event.outcome.status}: {event.outcome.output}" for event in end_events
    )
