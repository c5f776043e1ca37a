"""Renders the table of check and CI results, and the output of failed commands."""

import re
from collections.abc import Mapping

from bot.engine.report import Report
from bot.formatting import format_duration
from bot.github.markdown import (
    escape_inline_markdown,
    escape_table_cell,
    format_code_block,
    format_code_span,
    format_collapsible_section,
    join_paragraphs,
    truncate_end,
    truncate_start,
)
from bot.verification.results import CiResult, CiState, CommandRecord

MAX_ROWS = 40
MAX_NAMES = 5
MAX_COMMAND_CHARS = 160
MAX_OUTPUT_CHARS = 3000

CI_STATE_LABELS: Mapping[CiState, tuple[str, str]] = frozendict(
    {
        "passed": ("✅", "passed"),
        "failed": ("❌", "failed"),
        "pending": ("⏳", "still running"),
        "absent": ("⚠️", "no result for this commit"),
        "awaiting-approval": ("⚠️", "awaits approval"),
        "overdue": ("⚠️", "past its deadline"),
    }
)


def render_results_table(report: Report) -> str:
    rows = [_render_record_row(record, report) for record in _list_visible_records(report)]
    rows += map(_render_ci_row, report.ci_results)
    if not rows:
        return ""
    lines = [f"| {' | '.join(map(escape_table_cell, row))} |" for row in rows[:MAX_ROWS]]
    if len(rows) > MAX_ROWS:
        lines.append(f"| and {len(rows) - MAX_ROWS} more | | | |")
    return "\n".join(["| Check | Ran | Result | Time |", "| --- | --- | --- | --: |", *lines])


def render_failure_output(report: Report) -> str:
    parts = (
        join_paragraphs(
            f"**{escape_inline_markdown(truncate_end(record.name, 80))}**",
            "\n".join(
                f"- {format_code_span(truncate_end(name, 200))}"
                for name in _get_failing_tests(record)[:20]
            ),
            record.output.strip()
            and format_code_block(truncate_start(record.output, MAX_OUTPUT_CHARS)),
        )
        for record in _list_visible_records(report)[:MAX_NAMES]
        if not record.passed and (record.output.strip() or _get_failing_tests(record))
    )
    return format_collapsible_section("Output of failed commands", *parts)


def _list_visible_records(report: Report) -> list[CommandRecord]:
    """Return the records of checks and of failed setup commands, failures first.

    Reproductions are excluded, because they are rendered with their findings.
    """
    records = [
        record
        for record in report.active_records
        if record.kind == "check" or (record.kind == "setup" and not record.passed)
    ]
    return sorted(records, key=lambda record: record.passed)


def _get_failing_tests(record: CommandRecord) -> tuple[str, ...]:
    return record.tests.failing_names if record.tests else ()


def _render_record_row(record: CommandRecord, report: Report) -> tuple[str, ...]:
    ran_no_tests = record.tests is not None and not record.tests.executed
    icon = "❌" if record.failed else "✅" if record.passed and not ran_no_tests else "⚠️"
    result = _render_result(record)
    if record.flaky:
        result += f" · **flaky**: took {record.attempts} attempts"
    if record.failed and record.name in report.failing_on_base:
        result += " · fails on the base too"
    result += "".join(
        f"<br>{format_code_span(truncate_end(name, 80))}" for name in _get_failing_tests(record)[:3]
    )
    return (
        f"{icon} {escape_inline_markdown(truncate_end(record.name, 80))}",
        format_code_span(truncate_end(record.command, MAX_COMMAND_CHARS)),
        result,
        format_duration(record.seconds).replace(" ", "&nbsp;"),
    )


def _render_result(record: CommandRecord) -> str:
    if record.timed_out:
        return "timed out"
    if not record.started:
        return f"could not start (exit {record.exit_code})"
    outcome = "passed" if record.passed else f"exit {record.exit_code}"
    if (tests := record.tests) is None:
        return outcome
    counts = {"failed": tests.failed, "passed": tests.passed, "skipped": tests.skipped}
    parts = [f"{count:,} {label}" for label, count in counts.items() if count]
    if not tests.executed:
        parts.insert(0, "no test ran")
    if record.failed and not tests.failed:
        parts.insert(0, outcome)
    return ", ".join(parts)


def _render_ci_row(result: CiResult) -> tuple[str, ...]:
    icon, label = CI_STATE_LABELS[result.state]
    jobs = ", ".join(format_code_span(truncate_end(job, 60)) for job in result.jobs[:MAX_NAMES])
    if len(result.jobs) > MAX_NAMES:
        jobs += f" and {len(result.jobs) - MAX_NAMES} more"
    # The URL is untrusted: the creator of a commit status chooses it.
    if re.fullmatch(r"https?://[\w.~:/?#&=%+-]{1,300}", result.url, re.A):
        label = f"[{label}]({result.url})"
    return (
        f"{icon} {escape_inline_markdown(truncate_end(result.name, 80))}",
        f"CI: {jobs}" if jobs else "CI",
        label,
        "",
    )
