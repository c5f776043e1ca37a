"""The `submit_verdict` tool, and the submissions that its calls store."""

from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from bot.agents.tools.base import Tool, ToolResult, build_typed_tool
from bot.agents.transcript import ToolCompleted
from bot.journal.journal import ScopedLog
from bot.verification.events import ReviewDecision
from bot.verification.finding import Finding
from bot.verification.reproduction import ReportedFinding

VERDICT_TOOL_NAME = "submit_verdict"
MAX_FINDINGS = 200

type NonBlankText = Annotated[str, Meta(pattern=r"\S")]


class FindingWithdrawal(Struct, frozen=True):
    id: str
    reason: Annotated[str, Meta(min_length=1)]


class AcceptedTest(Struct, frozen=True):
    id: Annotated[
        NonBlankText, Meta(description="The test's name as the runtime gives it, or a glob.")
    ]
    reason: Annotated[NonBlankText, Meta(description="Why the task requires this change.")]


class SubmitVerdictArguments(Struct, frozen=True, rename="camel"):
    """Submit your verdict. Call this last: it ends your step, unless a reproduction or a
    suggestion fails its test, or the checks showed something that you have not seen. Then you are
    told, and can submit again."""

    verdict: Annotated[
        ReviewDecision, Meta(description="CHANGES_REQUESTED if a finding is blocking.")
    ]
    summary: Annotated[
        str, Meta(description="What the change does, what you tried, and what you could not check.")
    ]
    findings: Annotated[list[ReportedFinding], Meta(max_length=MAX_FINDINGS)] = []
    withdraw: Annotated[
        list[FindingWithdrawal], Meta(description="Open findings that were wrong.")
    ] = []
    accepted_tests: Annotated[
        list[AcceptedTest],
        Meta(description="Existing tests that the change rightly breaks, skips or removes."),
    ] = []


class ReviewSubmission(Struct, frozen=True):
    """The arguments of one call, after the runtime has tested them."""

    decision: ReviewDecision = msgspec.field(name="opinion")
    summary: str
    findings: tuple[Finding, ...]
    withdrawal_reasons: dict[str, str] = msgspec.field(name="withdrawn")
    accepted_tests: dict[str, str] = {}
    # What the tool's result told the reviewer.
    failed_suggestion_ids: tuple[str, ...] = ()
    has_shown_evidence: bool = False
    # Whether it counts if it was returned to the reviewer, who then submitted no other.
    is_fallback: bool = False


def build_verdict_tool(
    evaluate_submission: Callable[[SubmitVerdictArguments], tuple[ReviewSubmission, str]],
) -> Tool:
    """`evaluate_submission` also returns the text with which a submission is returned, if any."""

    def submit_verdict(arguments: SubmitVerdictArguments) -> ToolResult:
        submission, feedback = evaluate_submission(arguments)
        data = msgspec.to_builtins(submission)
        return ToolResult(feedback or "Recorded.", ends_turn=not feedback, data=data)

    return build_typed_tool(VERDICT_TOOL_NAME, SubmitVerdictArguments, None, submit_verdict)


def find_accepted_submission(log: ScopedLog) -> ReviewSubmission | None:
    accepted_submissions = list_submissions(log, is_accepted=True)
    return accepted_submissions[-1] if accepted_submissions else None


def find_final_submission(log: ScopedLog) -> ReviewSubmission | None:
    """Return the submission that counts once the conversation has ended."""
    if submission := find_accepted_submission(log):
        return submission
    # After a call with invalid arguments, the reviewer may have changed its decision.
    last_results = [result for result in _list_results(log)[-1:] if result.data]
    return next((item for item in map(_parse_submission, last_results) if item.is_fallback), None)


def list_submissions(log: ScopedLog, *, is_accepted: bool) -> list[ReviewSubmission]:
    return [
        _parse_submission(result)
        for result in _list_results(log)
        if result.data and result.ends_turn == is_accepted
    ]


def _list_results(log: ScopedLog) -> list[ToolCompleted]:
    results = log.list_events(ToolCompleted)
    return [result for result in results if result.tool_name == VERDICT_TOOL_NAME]


def _parse_submission(result: ToolCompleted) -> ReviewSubmission:
    return msgspec.convert(result.data, ReviewSubmission)
