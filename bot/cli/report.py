"""Formats a run's report for a terminal."""

import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator

import click
lazy from rich.text import Text

from bot.engine.report import NodeExecution, Report
from bot.formatting import escape_control_characters, format_duration
from bot.model.protocol import Usage
from bot.verification.comparison import Comparison, describe_comparison, describe_line_change
from bot.verification.finding import Finding
from bot.verification.results import CommandRecord

# The symbol and colour of each node status.
STATUS_STYLES = frozendict(
    running=("●", "cyan"),
    waiting=("◌", "yellow"),
    paused=("‖", "yellow"),
    completed=("✓", "green"),
    failed=("✗", "red"),
    aborted=("■", "red"),
    skipped=("-", "bright_black"),
)
VERDICT_COLOURS = frozendict(APPROVED="green", CHANGES_REQUESTED="red", UNVERIFIED="yellow")
ANSI_DIM = click.style("", dim=True, reset=False)
MAX_TREE_ROWS = 60
MAX_OUTPUT_LINES = 12
MAX_COMMAND_CHARS = 100


def render_live_tree(report: Report, max_rows: int) -> Text:
    """Return the node tree of a run in progress, fitted to `max_rows` rows."""
    footer = [click.style(line, "yellow") for line in _format_input_requests(report)]
    active_paths = {node.path for node in report.nodes if node.ended_at is None}
    parent_paths = {node.parent_path for node in report.nodes}
    if report.status == "running" and active_paths <= parent_paths:
        footer.append(_dim_text("Running setup, checks or a merge."))
    lines = [*_format_tree(report, max(max_rows - len(footer), 2)), *footer]
    return Text.from_ansi("\n".join(lines), no_wrap=True, overflow="ellipsis")


def wrap_text(text: str, margin: int = 0) -> str:
    """Escape control characters in `text`, and wrap it to the terminal's width less `margin`."""
    width = max(shutil.get_terminal_size().columns - margin, 20)
    lines = escape_control_characters(text).split("\n")
    return "\n".join(textwrap.fill(line, width) for line in lines)


def print_report(report: Report) -> None:
    sections = [
        [_truncate_to_terminal(line) for line in _format_tree(report, MAX_TREE_ROWS)],
        [escape_control_characters(report.summary.strip())],
        [line for record in report.active_records for line in _format_command_record(record)],
        [line for item in report.active_comparisons for line in _format_comparison(item)],
        [line for finding in report.findings for line in _format_finding(finding)],
        [f"Note: {escape_control_characters(note)}" for note in report.notes],
        list(_format_footer(report)),
    ]
    print_text("\n\n".join("\n".join(lines) for lines in sections if any(lines)))


def print_text(text: str, *, err: bool = False) -> None:
    """Print `text` like `click.echo`, without styles if NO_COLOR is set."""
    click.echo(click.unstyle(text) if os.environ.get("NO_COLOR") else text, err=err)


def format_usage(usage: Usage) -> str:
    if usage == Usage():
        return "no model used"
    return f"{usage.input_tokens:,} in, {usage.output_tokens:,} out, ${usage.cost_usd:.2f}"


def _format_input_requests(report: Report) -> list[str]:
    """Describe pending input, which cannot be prompted for while other branches are running."""
    requests = [f"An agent asks: {report.question}"] if report.question else []
    if report.approval_requests:
        requests.append(f"Approval required: {report.approval_requests[0].action}")
    if not requests:
        return []
    lines = [escape_control_characters(" ".join(request.split())) for request in requests]
    return [*lines, f"In another terminal: {_format_next_commands(report)}"]


def _truncate_to_terminal(line: str) -> str:
    """Truncate the dimmed details of a tree `line` at a terminal, so that it does not wrap."""
    excess_columns = len(click.unstyle(line)) - shutil.get_terminal_size().columns
    if excess_columns <= 0 or not sys.stdout.isatty():
        return line
    label, _, details = line.rpartition(ANSI_DIM)
    return label + _dim_text(f"{click.unstyle(details)[: -excess_columns - 1]}…")


def _format_tree(report: Report, max_rows: int) -> Iterator[str]:
    usage = "scripted model" if report.is_scripted else format_usage(report.usage)
    title = click.style(escape_control_characters(report.recipe), bold=True)
    yield f"{title}  {_format_details(report.id, _format_elapsed_time(report), usage)}"
    children_by_path: dict[str, list[NodeExecution]] = {}
    # A retry executes a path again. Show only the last attempt.
    for node in {node.path: node for node in report.nodes}.values():
        children_by_path.setdefault(node.parent_path, []).append(node)
    lines = list(_format_subtree(children_by_path, "", ""))
    if len(lines) > max_rows:
        yield _dim_text(f"… {len(lines) - max_rows + 1} earlier")
        lines = lines[-max_rows + 1 :]
    yield from lines


def _format_subtree(
    children_by_path: dict[str, list[NodeExecution]], parent_path: str, indent: str
) -> Iterator[str]:
    nodes = children_by_path.get(parent_path, [])
    for node in nodes:
        connector, child_indent = ("└─", "   ") if node is nodes[-1] else ("├─", "│  ")
        symbol, colour = STATUS_STYLES[node.status]
        label = f"{click.style(symbol, colour)} {escape_control_characters(node.id)}"
        details = _format_details(
            f"round {node.rounds[-1]}" if node.rounds else "",
            node.agent or node.type,
            "skipped" if node.status == "skipped" else _format_elapsed_time(node),
            format_usage(node.usage) if node.usage.input_tokens else "",
            node.activity,
        )
        yield f"{indent}{connector} {label}  {details}"
        yield from _format_subtree(children_by_path, node.path, indent + child_indent)


def _format_elapsed_time(execution: Report | NodeExecution) -> str:
    return format_duration((execution.ended_at or time.time()) - execution.started_at)


def _format_command_record(record: CommandRecord) -> Iterator[str]:
    symbol, colour = STATUS_STYLES["completed" if record.passed else "failed"]
    tests = record.tests
    details = _format_details(
        "timed out" if record.timed_out else f"exit {record.exit_code}",
        f"{tests.passed} passed, {tests.failed} failed, {tests.skipped} skipped" if tests else "",
        format_duration(record.seconds),
        f"tree {record.tree[:7]}",
    )
    command = " ".join(record.command.split())[:MAX_COMMAND_CHARS]
    title = escape_control_characters(f"{record.kind} {record.name}: {command}")
    yield f"{click.style(symbol, colour)} {title}  {details}"
    if not record.passed:
        for line in record.output.splitlines()[-MAX_OUTPUT_LINES:]:
            yield f"    {escape_control_characters(line)}"


def _format_comparison(comparison: Comparison) -> Iterator[str]:
    title = escape_control_characters(f"Compared with the base: {comparison.title}")
    yield f"{title}  {_format_details(describe_comparison(comparison))}"
    for change in comparison.changes:
        yield f"    {escape_control_characters(describe_line_change(change, '`{}`'.format))}"


def _format_finding(finding: Finding) -> Iterator[str]:
    colour = "red" if finding.is_blocking else None
    label = click.style(f"{finding.severity}, {finding.status}", colour)
    title = escape_control_characters(f"{finding.path}:{finding.line}: {finding.title}")
    yield f"{finding.id}  {label}  {title}"
    if finding.is_open:
        for line in finding.detail.splitlines():
            yield f"    {escape_control_characters(line)}"
        if finding.suggestion:
            state = "verified" if finding.is_suggestion_verified else "not tested"
            yield f"    Suggestion for line {finding.line} ({state}):"
            yield textwrap.indent(escape_control_characters(finding.suggestion), " " * 6)


def _format_footer(report: Report) -> Iterator[str]:
    for name, path in report.artifacts.items():
        yield escape_control_characters(f"Artifact {name}: {path}")
    if report.branch:
        yield f"The changes are on the branch {report.branch}."
    if report.verdict:
        yield click.style(report.verdict, VERDICT_COLOURS[report.verdict], bold=True)
        yield from (f"  {escape_control_characters(reason)}" for reason in report.reasons)
    if report.status != "completed" or not report.verdict:
        detail = report.error or (report.waiting_for and f"Waiting for: {report.waiting_for}")
        yield f"The run is {report.status}. {escape_control_characters(detail or '')}".strip()
    if len(report.approval_requests) > 1 or (report.approval_requests and report.question):
        for request in report.approval_requests:
            yield f"Approval request {request.id}: {escape_control_characters(request.action)}"
    if commands := _format_next_commands(report):
        yield f"Next: {commands}"


def _format_next_commands(report: Report) -> str:
    return " or ".join(f"`proofbot {command}`" for command in _list_next_commands(report))


def _list_next_commands(report: Report) -> list[str]:
    if report.question:
        return [f"tell {report.id} ANSWER"]
    if requests := report.approval_requests:
        arguments = f"{report.id} {requests[0].id}" if len(requests) > 1 else report.id
        return [f"approve {arguments}", f"deny {arguments}"]
    if report.status in ("paused", "waiting"):
        return [f"resume {report.id}"]
    return [f"retry {report.id}"] if report.status in ("failed", "aborted") else []


def _format_details(*details: str) -> str:
    return _dim_text(escape_control_characters("  ".join(filter(None, details))))


def _dim_text(text: str) -> str:
    return click.style(text, dim=True)
