"""Renders replies to commands."""

from collections.abc import Mapping, Sequence

from bot.engine.budget.ledger import MonthlySpend
from bot.engine.report import Report
from bot.github.markdown import (
    escape_inline_markdown,
    escape_table_cell,
    format_code_block,
    format_code_span,
    join_paragraphs,
    truncate_end,
)
from bot.pull_requests.rendering.run_status import get_headline

MAX_REASON_CHARS = 10_000
MAX_USAGE_ROWS = 31
MAX_HELP_RECIPES = 60

COMMAND_DESCRIPTIONS = frozendict(
    {
        "RECIPE [NAME=VALUE ...] [text]": "Runs a recipe",
        "status": "Shows the status of this thread's runs",
        "pause": "Pauses the run",
        "resume": "Resumes the run, and renews an exhausted loop limit or budget",
        "retry": "Restarts the run from the node that failed",
        "cancel": "Cancels the run",
        "tell TEXT": "Answers the open question, or sends a message to the running step",
        "approve [ID]": "Grants an approval request",
        "deny [ID]": "Denies an approval request",
        "dismiss FINDING [reason]": "Dismisses a finding permanently",
        "override REASON": "Makes the check pass for the current commit only",
        "usage": "Shows this month's spending",
    }
)


def render_rejection(reason: str) -> str:
    """Render `reason`. A multi-line reason holds diagnostics, so it goes in a code block."""
    text = truncate_end(reason, MAX_REASON_CHARS)
    if "\n" in text:
        details = format_code_block(text)
    else:
        details = escape_inline_markdown(text[:1].upper() + text[1:])
    return join_paragraphs("**Proofbot could not do that.**", details)


def render_help(recipe_descriptions: Mapping[str, str]) -> str:
    """Render the built-in commands and `recipe_descriptions`, which is keyed by recipe name."""
    recipe_rows = {
        name: escape_inline_markdown(truncate_end(recipe_descriptions[name], 150))
        for name in sorted(recipe_descriptions)[:MAX_HELP_RECIPES]
    }
    return join_paragraphs(
        "Anyone with write access can begin a line with one of these commands.",
        _render_command_table("Command", COMMAND_DESCRIPTIONS),
        _render_command_table("Recipe", recipe_rows) if recipe_rows else "",
    )


def render_status(reports: Sequence[Report]) -> str:
    return "\n".join(map(_render_status_line, reports)) or "Nothing has run here yet."


def render_usage(spend: MonthlySpend) -> str:
    tables = (_render_usage_table(title, amounts) for title, amounts in spend.breakdowns.items())
    total = f"This repository has spent **${spend.total_usd:.2f}** in {spend.month}."
    return join_paragraphs(total, *tables)


def _render_command_table(title: str, descriptions: Mapping[str, str]) -> str:
    rows = [f"| {title} | Description |", "| --- | --- |"]
    for name, description in descriptions.items():
        command = format_code_span(f"/proofbot {name}")
        rows.append(f"| {escape_table_cell(command)} | {escape_table_cell(description)} |")
    return "\n".join(rows)


def _render_status_line(report: Report) -> str:
    icon, label = get_headline(report)
    running_steps = ", ".join(
        node.id for node in report.nodes if node.status == "running" and node.agent
    )
    detail = report.error or report.waiting_for or running_steps or next(iter(report.reasons), "")
    recipe = format_code_span(truncate_end(report.recipe, 80))
    metadata = f"{recipe}, run {format_code_span(report.id)}, ${report.usage.cost_usd:.2f}"
    return f"- {icon} **{label}** ({metadata}) {escape_inline_markdown(truncate_end(detail, 600))}"


def _render_usage_table(title: str, usd_by_name: Mapping[str, float]) -> str:
    rows = (
        f"| {escape_table_cell(format_code_span(truncate_end(name, 80)))} | ${usd:.2f} |"
        for name, usd in list(usd_by_name.items())[-MAX_USAGE_ROWS:]
    )
    return "\n".join([f"| {title} | Spent |", "| --- | --: |", *rows])
