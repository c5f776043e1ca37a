"""Renders a finding for the summary comment or as an inline comment."""

from collections.abc import Iterable
from urllib.parse import quote

from bot.github.markdown import (
    MarkdownBlock,
    escape_inline_markdown,
    escape_markdown,
    format_code_block,
    format_code_span,
    format_collapsible_section,
    join_paragraphs,
    sanitize_text,
    truncate_end,
    truncate_start,
)
from bot.verification.finding import Finding

MAX_TITLE_CHARS = 200
MAX_PATH_CHARS = 300
MAX_DETAIL_CHARS = 4000
MAX_CODE_CHARS = 3000
MAX_OUTPUT_CHARS = 2000
VERIFIED_LABEL = (
    "**Verified suggestion:** with it, the reproduction passes and no check newly fails."
)
UNTESTED_LABEL = "Suggestion, not tested:"

# The statuses of open findings, in display order.
STATUS_LABELS = frozendict(
    {
        "reproduced": "reproduced",
        "opinion": "opinion",
        "not-reproduced": "did not reproduce",
    }
)


def rank_open_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Return the open `findings`: blocking before minor, then in the order of STATUS_LABELS."""
    statuses = list(STATUS_LABELS)
    return sorted(
        (finding for finding in findings if finding.is_open),
        key=lambda finding: (not finding.is_blocking, statuses.index(finding.status)),
    )


def render_finding_block(finding: Finding, files_url: str, priority: int) -> MarkdownBlock:
    """Render a heading and collapsed details. The location links to a file under `files_url`."""
    title = _render_title(finding)
    location = f"{finding.path}:{finding.line}" if finding.line else finding.path
    location = format_code_span(truncate_end(location, MAX_PATH_CHARS))
    short_text = f"{title} · {location} · {format_code_span(finding.id)}"
    if finding.path:
        file_url = f"{files_url}/{quote(truncate_end(finding.path, MAX_PATH_CHARS))}"
        location = f"[{location}]({file_url}#L{finding.line or 1})"
    heading = f"{title}<br>{location} · {_render_metadata(finding)}"
    details = format_collapsible_section(
        "Details and reproduction" if finding.reproduction_script else "Details",
        escape_markdown(truncate_end(finding.detail, MAX_DETAIL_CHARS)),
        _render_reproduction(finding),
        _render_suggestion(finding),
    )
    return MarkdownBlock(join_paragraphs(heading, details), priority, short_text)


def render_closed_finding(finding: Finding) -> str:
    note = f": {_render_short_text(finding.note)}" if finding.note else ""
    return f"- {_render_short_text(finding.title)} · **{finding.status}**{note}"


def render_inline_comment(finding: Finding) -> str:
    dismiss_command = format_code_span(f"/proofbot dismiss {finding.id} REASON")
    return join_paragraphs(
        f"{_render_title(finding)}<br>{_render_metadata(finding)}",
        escape_markdown(truncate_end(finding.detail, MAX_DETAIL_CHARS)),
        _render_suggestion(finding, "suggestion"),
        format_collapsible_section("Reproduction", _render_reproduction(finding)),
        f"<sub>Not a defect? Reply {dismiss_command}</sub>",
    )


def _render_short_text(text: str) -> str:
    return escape_inline_markdown(truncate_end(text, MAX_TITLE_CHARS))


def _render_title(finding: Finding) -> str:
    return f"{'🔴' if finding.is_blocking else '🟡'} **{_render_short_text(finding.title)}**"


def _render_metadata(finding: Finding) -> str:
    status = STATUS_LABELS.get(finding.status, finding.status)
    if finding.fails_on_base:
        status += ", fails on the base too"
    return f"{finding.severity} · {status} · {format_code_span(finding.id)}"


def _render_reproduction(finding: Finding) -> str:
    if not finding.reproduction_script:
        return ""
    script = format_code_block(truncate_end(finding.reproduction_script, MAX_CODE_CHARS), "sh")
    if (record := finding.record) is None:
        return script
    outcome = "it timed out" if record.timed_out else f"it exited with {record.exit_code}"
    output = record.output.strip() and format_code_block(
        truncate_start(record.output, MAX_OUTPUT_CHARS)
    )
    return join_paragraphs(f"Proofbot ran this, and {outcome}:", script, output)


def _render_suggestion(finding: Finding, language: str = "") -> str:
    """Use `language`, and claim a test, only if truncation and sanitizing preserve the text."""
    if not (text := finding.suggestion):
        return ""
    is_exact = len(text) <= MAX_CODE_CHARS and sanitize_text(text) == text.replace("\r\n", "\n")
    return join_paragraphs(
        VERIFIED_LABEL if finding.is_suggestion_verified and is_exact else UNTESTED_LABEL,
        format_code_block(truncate_end(text, MAX_CODE_CHARS), language if is_exact else ""),
    )
