"""Builds a run's report from its journal alone, without git, a sandbox or a model."""

from collections import defaultdict
from collections.abc import Iterator
from copy import replace

from bot.agents.tools.message import parse_agent_messages
from bot.agents.transcript import (
    MessageAdded,
    ModelReplied,
    ToolCompleted,
    format_tool_call,
    list_tool_calls,
)
from bot.engine.budget.tracker import list_billed_usage
from bot.engine.events import (
    INTERRUPTED_REASON,
    NodeEnded,
    NodeStarted,
    NoteAdded,
    UserMessageSent,
    format_user_message_cause,
)
from bot.engine.report import ApprovalRequest, NodeExecution, NodeStatus, Report
from bot.engine.run import Run
from bot.journal.journal import JournalEntry, ScopedLog
from bot.model.protocol import Usage
from bot.recipe.nodes import StepNode, walk_nodes
from bot.verification.change_scope import ChangeScope
from bot.verification.check_reasons import is_failing_on_base
from bot.verification.events import CiReported, CommandRecorded, ComparisonRecorded
from bot.verification.evidence import Evidence, collect_evidence
from bot.verification.verdict import compute_verdict
from bot.verification.verifier import VerificationCompleted

MAX_ACTIVITY_CHARS = 120
MAX_NOTE_EXCERPT_CHARS = 300
INTERRUPTED_MESSAGE = "A process to resume the run. The previous process was interrupted."


def build_report(run: Run) -> Report:
    journal, snapshot, end_entry = run.journal, run.snapshot, run.end_entry
    requests = run.open_input_requests
    evidence = collect_evidence(
        journal, run.id, snapshot.tree, max_sequence=end_entry.sequence if end_entry else None
    )
    executions = _list_executions(run)
    outcome = end_entry.event.outcome if end_entry else None
    report = Report(
        id=run.id,
        recipe=run.plan.recipe.name,
        status=run.status,
        notes=(*run.start_event.notes, *_iter_notes(run, executions)),
        error=outcome.output if outcome and outcome.is_failure else None,
        waiting_for=None if end_entry else _describe_suspension(run),
        question=next((request.text for request in requests if request.kind == "question"), None),
        approval_requests=tuple(
            ApprovalRequest(request.id, request.text)
            for request in requests
            if request.kind == "approval"
        ),
        branch=run.branch if snapshot.commit != run.start_event.snapshot.commit else None,
        commit=snapshot.commit,
        tree=snapshot.tree,
        includes_review=run.plan.includes_review,
        summary=_join_review_summaries(run, evidence)
        or (outcome.output if outcome and not outcome.is_failure else ""),
        nodes=tuple(executions),
        records=tuple(
            entry.event.record
            for entry in journal.list_entries(CommandRecorded, run_id=run.id)
            if not entry.event.is_baseline
        ),
        findings=tuple(evidence.findings.values()),
        comparisons=tuple(
            entry.event.comparison
            for entry in journal.list_entries(ComparisonRecorded, run_id=run.id)
        ),
        artifacts=run.artifacts,
        usage=sum((usage for _, usage in list_billed_usage(journal, run.id)), Usage()),
        is_scripted=run.start_event.model_script is not None,
        started_at=run.start_entry.timestamp,
        ended_at=end_entry.timestamp if end_entry else None,
    )
    scope = find_evaluated_scope(run)
    return _add_verdict(report, run, scope, evidence) if scope else report


def find_evaluated_scope(run: Run) -> ChangeScope | None:
    """Return the scope of the tree at which `run` stopped, or None if it was not evaluated."""
    if run.status == "running" or (run.end_entry and not run.end_entry.event.has_verdict):
        return None
    snapshot = run.snapshot
    for entry in reversed(run.journal.list_entries(VerificationCompleted, run_id=run.id)):
        if entry.event.scope.tree == snapshot.tree:
            return replace(entry.event.scope, commit=snapshot.commit)
    return None


def _describe_suspension(run: Run) -> str | None:
    if (suspension := run.suspension) is None:
        return None
    return INTERRUPTED_MESSAGE if suspension.reason == INTERRUPTED_REASON else suspension.reason


def _add_verdict(report: Report, run: Run, scope: ChangeScope, evidence: Evidence) -> Report:
    ci_reports = (entry.event.results for entry in reversed(run.journal.list_entries(CiReported)))
    ci_results = next(
        (results for results in ci_reports if results and results[0].commit == scope.commit), ()
    )
    verdict = compute_verdict(scope, evidence, ci_results)
    return replace(
        report,
        verdict=verdict.name,
        merge_tree=scope.clean_merge.tree if scope.clean_merge else None,
        reasons=tuple(reason.text for reason in verdict.reasons),
        notes=(*verdict.notes, *report.notes),
        failing_on_base=tuple(
            name for name in scope.checks if is_failing_on_base(scope, evidence, name)
        ),
        ci_results=tuple(result for result in ci_results if result.name in scope.ci_checks),
        ignored_paths=scope.ignored_paths if scope.includes_review else (),
    )


def _join_review_summaries(run: Run, evidence: Evidence) -> str:
    merged_ids = evidence.merged_review_ids
    summaries = (
        review.summary
        for review in evidence.active_reviews
        if review.id.startswith(f"{run.id}/") and review.id not in merged_ids
    )
    return "\n\n".join(dict.fromkeys(filter(None, summaries)))


def _iter_notes(run: Run, executions: list[NodeExecution]) -> Iterator[str]:
    yield from dict.fromkeys(note.text for note in run.log.list_events(NoteAdded))
    joined_paths = {
        execution.path
        for execution in executions
        if execution.type == "parallel" and execution.status == "completed"
    }
    for execution in executions:
        if execution.status == "failed" and execution.parent_path in joined_paths:
            yield f"The branch `{execution.id}` failed: {execution.output[:MAX_NOTE_EXCERPT_CHARS]}"
    if run.end_entry and (user_entries := run.log.list_entries(UserMessageSent)):
        deliveries = run.journal.list_entries(MessageAdded, run_id=run.id)
        delivered_causes = {entry.event.cause for entry in deliveries}
        for entry in user_entries:
            if format_user_message_cause(entry.sequence) not in delivered_causes:
                excerpt = entry.event.text[:MAX_NOTE_EXCERPT_CHARS]
                yield f"No remaining step could receive this message: {excerpt}"


def _list_executions(run: Run) -> list[NodeExecution]:
    """Return every node execution of `run`, in starting order."""
    nodes_by_id = {node.id: node for node in walk_nodes(run.plan.recipe.steps)}
    usage_by_path: defaultdict[str, list[tuple[int, Usage]]] = defaultdict(list)
    for billed_entry, usage in list_billed_usage(run.journal, run.id):
        usage_by_path[billed_entry.path.partition("#")[0]].append((billed_entry.sequence, usage))
    executions: list[NodeExecution] = []
    start_sequences: list[int] = []
    latest_index_by_path: dict[str, int] = {}
    entries: list[JournalEntry[NodeStarted | NodeEnded]]
    entries = run.journal.list_entries(NodeStarted, NodeEnded, run_id=run.id)
    for entry in entries:
        event, node = entry.event, nodes_by_id[entry.event.node_id]
        if isinstance(event, NodeStarted):
            latest_index_by_path[entry.path] = len(executions)
            start_sequences.append(entry.sequence)
            executions.append(
                NodeExecution(
                    id=node.id,
                    type=node.kind,
                    status="running",
                    path=entry.path,
                    parent_path=event.parent_path,
                    rounds=event.rounds,
                    agent=node.agent if isinstance(node, StepNode) else None,
                    started_at=entry.timestamp,
                )
            )
        else:
            index = latest_index_by_path[entry.path]
            usages = [
                usage
                for sequence, usage in usage_by_path.pop(entry.path, [])
                if sequence > start_sequences[index]
            ]
            executions[index] = replace(
                executions[index],
                status=event.outcome.status,
                output=event.outcome.output,
                ended_at=entry.timestamp,
                usage=sum(usages, executions[index].usage),
            )
    for index, execution in enumerate(executions):
        if execution.ended_at is None:
            parent_path = execution.parent_path
            parent = executions[latest_index_by_path[parent_path]] if parent_path else None
            total_usage = sum((usage for _, usage in usage_by_path[execution.path]), Usage())
            executions[index] = _resolve_unfinished_execution(
                run, execution, parent, start_sequences[index], total_usage
            )
    return executions


def _resolve_unfinished_execution(
    run: Run,
    execution: NodeExecution,
    parent: NodeExecution | None,
    start_sequence: int,
    usage: Usage,
) -> NodeExecution:
    """Return `execution` with its current status: aborted if its `parent` or `run` has ended."""
    run_ended_at = run.end_entry.timestamp if run.end_entry else None
    aborted_at = parent.ended_at if parent else run_ended_at
    status: NodeStatus = "aborted" if aborted_at else run.status
    log = ScopedLog(run.journal, run.id, execution.path, start_sequence)
    activity = _describe_activity(log) if status == "running" else ""
    if status == "running" and any(
        entry.path == log.path for entry in run.open_input_request_entries
    ):
        status = "paused"  # Its sibling branches are still running.
    return replace(execution, status=status, ended_at=aborted_at, usage=usage, activity=activity)


def _describe_activity(log: ScopedLog) -> str:
    """Return the agent's latest progress message or tool call, on one line."""
    reply_entry, tool_entry = log.find_last_entry(ModelReplied), log.find_last_entry(ToolCompleted)
    if (
        tool_entry
        and (messages := parse_agent_messages([tool_entry.event]))
        and reply_entry
        and reply_entry.sequence < tool_entry.sequence
    ):
        text = messages[0].message
    else:
        calls = list_tool_calls(reply_entry.event.reply) if reply_entry else []
        text = format_tool_call(calls[-1]) if calls else ""
    return " ".join(text.split())[:MAX_ACTIVITY_CHARS]
