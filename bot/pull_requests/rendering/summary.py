"""Renders the summary comment, which shows a thread's verdict and is edited in place."""

from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from bot.engine.report import TERMINAL_STATUSES, Report
from bot.formatting import format_count, format_duration
from bot.github.markdown import (
    MarkdownBlock,
    escape_inline_markdown,
    escape_markdown,
    format_code_span,
    format_collapsible_section,
    join_paragraphs,
    truncate_blocks,
    truncate_end,
)
from bot.pull_requests.rendering.comparisons import render_comparisons
from bot.pull_requests.rendering.findings import (
    rank_open_findings,
    render_closed_finding,
    render_finding_block,
)
from bot.pull_requests.rendering.results import render_failure_output, render_results_table
from bot.pull_requests.rendering.run_status import (
    get_headline,
    render_next_commands,
    render_run_state,
)
from bot.verification.finding import Finding

SUMMARY_MARKER = "verdict"
MAX_LIST_ITEMS = 20
MAX_SENTENCE_CHARS = 600
MAX_SUMMARY_CHARS = 6000
MAX_ANSWER_CHARS = 30_000
MAX_UNCOLLAPSED_SUMMARY_CHARS = 400
MAX_OTHER_REPORTS = 5
# When the comment is too long, blocks with a higher value are truncated first. The default is 0.
PRIORITY_PROMPT = 1
PRIORITY_EVIDENCE = 2
PRIORITY_FINDINGS = 3
PRIORITY_BACKGROUND = 4


class CheckOverride(Struct, frozen=True):
    login: str
    reason: str
    commit: str


class SummaryView(Struct, frozen=True, kw_only=True):
    """`review_report` is the latest review. `other_reports` are shown below it, in order."""

    repository_url: str
    head_sha: str = ""
    review_report: Report | None = None
    other_reports: Sequence[Report] = ()
    override: CheckOverride | None = None


def render_summary_comment(view: SummaryView) -> str:
    """Return the comment body without its marker, truncated to GitHub's size limit."""
    body, omitted_blocks = truncate_blocks(render_summary_blocks(view))
    if not omitted_blocks:
        return body
    return join_paragraphs(body, "*Shortened to fit. There is more on the check run's page.*")


def render_override(override: CheckOverride) -> str:
    login, commit = format_code_span(override.login), format_code_span(override.commit[:7])
    reason = _render_sentence(override.reason)
    return f"**Overridden** by {login} for {commit}, so the check passes: {reason}"


def render_summary_blocks(view: SummaryView) -> list[MarkdownBlock]:
    blocks = []
    if view.override and view.override.commit == view.head_sha:
        blocks.append(MarkdownBlock(f"☑️ {render_override(view.override)}"))
    reports = [*filter(None, [view.review_report]), *view.other_reports[-MAX_OTHER_REPORTS:]]
    for index, report in enumerate(reports):
        heading = "---\n\n###" if index else "##"
        blocks.append(MarkdownBlock(f"{heading} {_render_title(report)}"))
        blocks += _render_run_blocks(report, view)
    return blocks or [
        MarkdownBlock("Nothing has run here yet. Type `/proofbot help` for the commands.")
    ]


def _render_title(report: Report) -> str:
    icon, label = get_headline(report)
    if report.recipe == "review":
        return f"{icon} {label}"
    return f"{icon} {label} · {format_code_span(truncate_end(report.recipe, 80))}"


def _render_run_blocks(report: Report, view: SummaryView) -> list[MarkdownBlock]:
    # The findings of other runs either duplicate the review's or are outdated.
    findings = report.findings if view.review_report in (None, report) else ()
    open_findings = rank_open_findings(findings)
    files_url = f"{view.repository_url}/blob/{report.commit or view.head_sha}"
    first_reason = _render_sentences(report.reasons[:1])
    return [
        MarkdownBlock(_render_outdated_notice(report, view)),
        MarkdownBlock(_render_sentences(report.reasons), PRIORITY_PROMPT, first_reason),
        *(MarkdownBlock(text, PRIORITY_PROMPT) for text in render_run_state(report)),
        MarkdownBlock(render_results_table(report), PRIORITY_EVIDENCE),
        MarkdownBlock(render_failure_output(report), PRIORITY_FINDINGS),
        _render_run_summary(report),
        MarkdownBlock(
            f"#### {format_count(len(open_findings), 'finding')}" if open_findings else ""
        ),
        *(render_finding_block(finding, files_url, PRIORITY_FINDINGS) for finding in open_findings),
        MarkdownBlock(render_comparisons(report.active_comparisons), PRIORITY_BACKGROUND),
        MarkdownBlock(_render_notes(report), PRIORITY_EVIDENCE),
        MarkdownBlock(_render_closed_findings(findings), PRIORITY_BACKGROUND),
        MarkdownBlock(_render_ignored_paths(report), PRIORITY_EVIDENCE),
        MarkdownBlock(_render_branch_link(report, view)),
        MarkdownBlock(render_next_commands(report)),
        MarkdownBlock(_render_footer(report, view)),
    ]


def _render_outdated_notice(report: Report, view: SummaryView) -> str:
    if report is not view.review_report or report.status not in TERMINAL_STATUSES:
        return ""
    if not (report.commit and view.head_sha) or report.commit == view.head_sha:
        return ""
    return (
        f"> This review is of {format_code_span(report.commit[:7])}, not of the latest commit, "
        f"{format_code_span(view.head_sha[:7])}. Type `/proofbot review` for a new one."
    )


def _render_run_summary(report: Report) -> MarkdownBlock:
    """Render `report.summary`: in full if there is no verdict, otherwise quoted or collapsed."""
    if report.status == "running":
        return MarkdownBlock("")
    text = escape_markdown(truncate_end(report.summary, MAX_SUMMARY_CHARS))
    if report.verdict is None:
        full_text = escape_markdown(truncate_end(report.summary, MAX_ANSWER_CHARS))
        return MarkdownBlock(full_text, PRIORITY_FINDINGS, text)
    if len(text) <= MAX_UNCOLLAPSED_SUMMARY_CHARS:
        # Quoted, so that the model's opinion is not mistaken for the reason for the verdict.
        return MarkdownBlock(text and "> " + text.replace("\n", "\n> "), PRIORITY_EVIDENCE)
    return MarkdownBlock(format_collapsible_section("Summary", text), PRIORITY_FINDINGS)


def _render_sentence(sentence: str) -> str:
    return escape_inline_markdown(truncate_end(sentence, MAX_SENTENCE_CHARS))


def _render_sentences(sentences: Sequence[str]) -> str:
    if len(sentences) == 1:
        return _render_sentence(sentences[0])
    lines = [f"- {_render_sentence(sentence)}" for sentence in sentences]
    return _truncate_list(lines, MAX_LIST_ITEMS)


def _render_notes(report: Report) -> str:
    return f"**Notes**\n\n{_render_sentences(report.notes)}" if report.notes else ""


def _render_closed_findings(findings: Sequence[Finding]) -> str:
    lines = [render_closed_finding(finding) for finding in findings if not finding.is_open]
    return _render_collapsed_list(format_count(len(lines), "closed finding"), lines)


def _render_ignored_paths(report: Report) -> str:
    lines = [f"- {format_code_span(truncate_end(path, 200))}" for path in report.ignored_paths]
    label = f"{format_count(len(lines), 'ignored file')}, not reviewed"
    return _render_collapsed_list(label, lines)


def _render_collapsed_list(label: str, lines: Sequence[str]) -> str:
    return format_collapsible_section(label, _truncate_list(lines, 2 * MAX_LIST_ITEMS))


def _truncate_list(lines: Sequence[str], limit: int) -> str:
    overflow_lines = [f"- and {len(lines) - limit:,} more"] if len(lines) > limit else []
    return "\n".join([*lines[:limit], *overflow_lines])


def _render_branch_link(report: Report, view: SummaryView) -> str:
    if not report.branch:
        return ""
    url = f"{view.repository_url}/tree/{quote(report.branch)}"
    return f"The work is on the branch [{format_code_span(report.branch)}]({url})."


def _render_footer(report: Report, view: SummaryView) -> str:
    parts = ["Proofbot", f"run {format_code_span(report.id)}"]
    if report.commit:
        commit_url = f"{view.repository_url}/commit/{report.commit}"
        parts.append(f"[{format_code_span(report.commit[:7])}]({commit_url})")
    if report.ended_at and report.started_at:
        parts.append(format_duration(report.ended_at - report.started_at))
    token_count = report.usage.input_tokens + report.usage.output_tokens
    parts.append(
        f"${report.usage.cost_usd:.2f}, {token_count:,} tokens" if token_count else "no model used"
    )
    if report.is_scripted:
        parts.append("**the model's replies were scripted (`--rehearse`)**")
    return f"<sub>{' · '.join(parts)}</sub>"
