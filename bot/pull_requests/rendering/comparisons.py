"""Renders the commands that ran on both the base and the change, and what differed."""

from collections.abc import Sequence

from bot.github.markdown import (
    format_code_block,
    format_code_span,
    format_collapsible_section,
    join_paragraphs,
    truncate_end,
)
from bot.verification.comparison import Comparison, describe_comparison, describe_line_change

MAX_COMPARISONS = 6
MAX_CHANGES = 3
MAX_COMMAND_CHARS = 1500


def render_comparisons(comparisons: Sequence[Comparison]) -> str:
    """Render `comparisons`, starting with those that showed a difference."""
    if not comparisons:
        return ""
    ranked_comparisons = sorted(comparisons, key=lambda comparison: not comparison.change_count)
    shown_comparisons = ranked_comparisons[:MAX_COMPARISONS]
    lines = []
    for comparison in shown_comparisons:
        lines.append(f"- {format_code_span(comparison.title)}: {describe_comparison(comparison)}")
        lines += [
            f"  - {describe_line_change(change, format_code_span)}"
            for change in comparison.changes[:MAX_CHANGES]
        ]
    if omitted_count := len(comparisons) - len(shown_comparisons):
        lines.append(f"- and {omitted_count:,} more")
    commands = (
        format_code_block(truncate_end(comparison.command, MAX_COMMAND_CHARS), "sh")
        for comparison in shown_comparisons
    )
    return join_paragraphs(
        "**Behaviour compared with the base**",
        "\n".join(lines),
        format_collapsible_section("Compared commands", *commands),
    )
