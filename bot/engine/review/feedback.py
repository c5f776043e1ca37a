"""The texts with which a submitted verdict is returned to its reviewer."""

from collections.abc import Sequence

from bot.agents.tools.verdict import VERDICT_TOOL_NAME
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.verification.finding import Finding
from bot.verification.suggestions import SuggestionFailure


def join_feedback(*sections: str) -> str:
    """Return the tool's result, or an empty string if all `sections` are empty."""
    if not any(sections):
        return ""
    request = (
        f"Your verdict is not recorded yet. Read the following, then call {VERDICT_TOOL_NAME} "
        "again with all your findings."
    )
    return "\n\n".join(filter(None, (request, *sections)))


def format_unreproduced_findings(findings: Sequence[Finding]) -> str:
    heading = (
        "These reproductions do not reproduce their defect. Correct or remove them. A finding "
        "that you resubmit unchanged will be shown as not reproduced."
    )
    return "\n\n".join((heading, *map(_format_unreproduced_finding, findings))) if findings else ""


def format_suggestion_failures(failures: Sequence[SuggestionFailure]) -> str:
    heading = (
        "These suggestions do not fix their defect safely. Correct or remove them. A suggestion "
        "that fails again is dropped, and its finding is kept."
    )
    parts = (
        wrap_untrusted_text(
            "result with the suggestion applied",
            f"{failure.finding.title}: {failure.reason}.\n{failure.output}".rstrip(),
        )
        for failure in failures
    )
    return "\n\n".join((heading, *parts)) if failures else ""


def format_evidence(notes: Sequence[str], *, needs_acceptance: bool) -> str:
    if not notes:
        return ""
    instruction = "Decide whether this hides a defect, and keep or change your verdict."
    if needs_acceptance:
        instruction += (
            " The change is not approved unless `acceptedTests` lists each of these original, "
            "removed or skipped tests. Accept one only if the task requires the test to "
            "change. Otherwise report a blocking finding."
        )
    evidence = wrap_untrusted_text("evidence", "\n".join(notes))
    return f"The checks showed this:\n{evidence}\n{instruction}"


def _format_unreproduced_finding(finding: Finding) -> str:
    record = finding.record
    if record is None:
        return f"{finding.title}: it could not run, because setup fails on this tree."
    outcome = f"{finding.title}: exit code {record.exit_code}"
    if finding.script_error:
        outcome += f", from an error of the script or its environment ({finding.script_error})"
    elif record.failed:
        outcome += f", without printing {finding.expected_output!r} outside of quoted source"
    return f"{outcome}.\n{wrap_untrusted_text('output', record.output)}"
