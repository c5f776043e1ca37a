"""Renders a run's status: its headline, its progress, and the commands that apply next."""

from bot.engine.report import TERMINAL_STATUSES, ApprovalRequest, Report
from bot.github.markdown import (
    escape_inline_markdown,
    escape_markdown,
    format_code_block,
    format_code_span,
    join_paragraphs,
    truncate_end,
)
from bot.pull_requests.rendering.findings import (
    rank_open_findings,
)

MAX_MESSAGE_CHARS = 6000
MAX_ACTION_CHARS = 8000
MAX_PROGRESS_LINES = 8

VERDICT_LABELS = frozendict(
    {
        "APPROVED": ("✅", "Approved"),
        "CHANGES_REQUESTED": ("❌", "Changes requested"),
        "UNVERIFIED": ("⚠️", "Unverified"),
    }
)
STATUS_LABELS = frozendict(
    {
        "running": ("⏳", "Running"),
        "waiting": ("⏳", "Waiting"),
        "paused": ("⏸️", "Paused"),
        "completed": ("☑️", "Completed"),
        "failed": ("💥", "Could not finish"),
        "aborted": ("🚫", "Cancelled"),
    }
)


def get_publishable_verdict(report: Report) -> str | None:
    """Return `report.verdict`, or None if the run was interrupted or can still change it."""
    is_ci_pending = any(result.state == "pending" for result in report.ci_results)
    is_final = report.verdict == "CHANGES_REQUESTED" or not is_ci_pending
    is_active = report.status == "completed" or (report.status == "waiting" and is_final)
    return report.verdict if is_active else None


def get_headline(report: Report) -> tuple[str, str]:
    """Return the icon and label of the active verdict, or else of the status."""
    verdict = get_publishable_verdict(report)
    return VERDICT_LABELS[verdict] if verdict else STATUS_LABELS[report.status]


def render_run_state(report: Report) -> list[str]:
    """Return paragraphs with the run's progress, its error, or what it is waiting for."""
    if report.status == "running":
        return [_render_progress(report)]
    if report.status in TERMINAL_STATUSES:
        return [_render_message(report.error)]
    approval_requests = [_render_approval_request(request) for request in report.approval_requests]
    if question := _render_message(report.question):
        return [join_paragraphs("**A question for you:**", question), *approval_requests]
    return approval_requests or [_render_message(report.waiting_for)]


def render_next_commands(report: Report) -> str:
    choices = " · ".join(
        f"{format_code_span(f'/proofbot {command}')} {purpose}"
        for command, purpose in _list_next_commands(report)
    )
    return f"**Next:** {choices}" if choices else ""


def _render_message(message: str | None) -> str:
    return escape_markdown(truncate_end(message or "", MAX_MESSAGE_CHARS))


def _render_approval_request(request: ApprovalRequest) -> str:
    return join_paragraphs(
        f"Approval request {format_code_span(request.id)} is for this action:",
        format_code_block(truncate_end(request.action, MAX_ACTION_CHARS)),
        "**The action is longer than is shown.**" if len(request.action) > MAX_ACTION_CHARS else "",
    )


def _render_progress(report: Report) -> str:
    parent_paths = {node.parent_path for node in report.nodes}
    leaf_nodes = [node for node in report.nodes if not node.path or node.path not in parent_paths]
    lines = []
    for node in leaf_nodes[-MAX_PROGRESS_LINES:]:
        icon, _ = STATUS_LABELS.get(node.status, ("▫️", ""))
        line = f"{icon} {format_code_span(truncate_end(node.id, 80))}"
        if node.rounds:
            line += f" (round {node.rounds[-1]})"
        if node.status == "running" and node.activity:
            line += f": {escape_inline_markdown(truncate_end(node.activity, 120))}"
        lines.append(line)
    return "<br>".join(lines)


def _list_next_commands(report: Report) -> list[tuple[str, str]]:
    """Return each command that applies to `report`, with its purpose."""
    verdict, cancel_command = get_publishable_verdict(report), ("cancel", "to stop")
    if report.status == "paused":
        if report.question:
            return [("tell ANSWER", "to continue"), cancel_command]
        if requests := report.approval_requests:
            request_id = requests[0].id if len(requests) == 1 else "ID"
            return [
                (f"approve {request_id}", "to allow it"),
                (f"deny {request_id}", "to reject it"),
            ]
        return [("resume", "to continue"), cancel_command]
    if report.status == "failed":
        return [("retry", "to try again")]
    if verdict == "CHANGES_REQUESTED":
        blocking_ids = [
            finding.id for finding in rank_open_findings(report.findings) if finding.is_blocking
        ]
        commands = [("fix", "to have it fixed")]
        if blocking_ids:
            commands.append((f"dismiss {blocking_ids[0]} REASON", "if a finding is wrong"))
        return commands
    if verdict == "UNVERIFIED" and report.includes_review:
        return [("review", "once that is fixed"), ("override REASON", "to pass this commit")]
    return [] if report.status in TERMINAL_STATUSES or verdict else [cancel_command]
