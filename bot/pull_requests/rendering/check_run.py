"""Builds the conclusion and output of a check run."""

from collections.abc import Mapping

from bot.engine.report import Report
from bot.github.check_runs import CheckRunOutcome, Conclusion
from bot.github.markdown import join_paragraphs, truncate_blocks, truncate_end
from bot.github.markers import CHECK_NAME
from bot.pull_requests.rendering.run_status import get_headline, get_publishable_verdict
from bot.pull_requests.rendering.summary import (
    CheckOverride,
    SummaryView,
    render_override,
    render_summary_blocks,
)

MAX_TITLE_CHARS = 140
CONCLUSION_BY_VERDICT: Mapping[str, Conclusion] = frozendict(
    {
        "APPROVED": "success",
        "CHANGES_REQUESTED": "failure",
        "UNVERIFIED": "action_required",
    }
)
CONCLUSION_BY_STATUS: Mapping[str, Conclusion] = frozendict(
    {
        "paused": "action_required",
        "failed": "action_required",
        "aborted": "cancelled",
    }
)


def build_check_run_outcome(
    report: Report, repository_url: str, override: CheckOverride | None = None
) -> CheckRunOutcome:
    """Return the outcome for `report`. `override` applies only to a review of its own commit."""
    view = SummaryView(repository_url=repository_url, head_sha=report.commit, review_report=report)
    summary, omitted_blocks = truncate_blocks(render_summary_blocks(view))
    text, _ = truncate_blocks(omitted_blocks)
    if report.includes_review and override and override.commit == report.commit:
        override_outcome = build_override_outcome(override)
        return CheckRunOutcome(
            CHECK_NAME,
            "success",
            override_outcome.title,
            join_paragraphs(override_outcome.summary, summary),
            text,
        )
    name = CHECK_NAME if report.includes_review else f"{CHECK_NAME}/{report.recipe}"
    return CheckRunOutcome(name, _get_conclusion(report), _render_title(report), summary, text)


def build_override_outcome(override: CheckOverride) -> CheckRunOutcome:
    title = _truncate_title(f"Overridden by {override.login}: {override.reason}")
    return CheckRunOutcome(CHECK_NAME, "success", title, render_override(override))


def build_merge_queue_outcome(outcomes: Mapping[int, CheckRunOutcome | None]) -> CheckRunOutcome:
    """Combine `outcomes`, the head outcomes of a merge group by pull request number."""
    conclusions = {
        outcome and outcome.name == CHECK_NAME and outcome.conclusion
        for outcome in outcomes.values()
    }
    conclusion: Conclusion = "action_required"
    if "failure" in conclusions:
        conclusion = "failure"
    elif conclusions == {"success"}:
        conclusion = "success"
    titles = {
        f"#{number}": outcome.title.partition(":")[0] if outcome else "Not reviewed"
        for number, outcome in outcomes.items()
    }
    descriptions = [f"{number} {title}" for number, title in titles.items()]
    summary = join_paragraphs(
        "These verdicts are carried over from the pull requests. Nothing was run on this commit.",
        "\n".join(f"- {line}" for line in descriptions),
    )
    title = _truncate_title(f"Carried over: {', '.join(descriptions) or 'no pull request found'}")
    return CheckRunOutcome(CHECK_NAME, conclusion, title, summary)


def _get_conclusion(report: Report) -> Conclusion | None:
    if verdict := get_publishable_verdict(report):
        return CONCLUSION_BY_VERDICT[verdict]
    if report.status == "completed":
        return "action_required" if report.includes_review else "success"
    return CONCLUSION_BY_STATUS.get(report.status)


def _render_title(report: Report) -> str:
    _, label = get_headline(report)
    blocking_reason = report.error or report.waiting_for
    reason = next(iter(report.reasons), "") if get_publishable_verdict(report) else blocking_reason
    return _truncate_title(f"{label}: {reason}" if reason else label)


def _truncate_title(text: str) -> str:
    return truncate_end(" ".join(text.split()), MAX_TITLE_CHARS)
