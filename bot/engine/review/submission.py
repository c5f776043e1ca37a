"""Tests a submitted verdict, and decides whether it goes back to its reviewer."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import replace
from dataclasses import dataclass

from bot.agents.tools.base import ToolError
from bot.agents.tools.verdict import ReviewSubmission, SubmitVerdictArguments, list_submissions
from bot.cancellation import CancellationToken
from bot.engine.review.feedback import (
    format_evidence,
    format_suggestion_failures,
    format_unreproduced_findings,
    join_feedback,
)
from bot.git.snapshot import Snapshot
from bot.journal.journal import ScopedLog
from bot.verification.change_scope import ChangeScope
from bot.verification.finding import Finding
from bot.verification.reproduction import evaluate_finding
from bot.verification.review_notes import describe_evidence, list_unaccepted_tests
from bot.verification.suggestions import SuggestionFailure, SuggestionVerifier
from bot.verification.verifier import Verifier

MAX_CORRECTIONS = 3


@dataclass(frozen=True, kw_only=True)
class SubmissionEvaluator:
    """Evaluates the submissions of the conversation in `log`, which is all the state it keeps."""

    log: ScopedLog
    verifier: Verifier
    snapshot: Snapshot
    cancel: CancellationToken
    known_findings: Mapping[str, Finding]
    withdrawable_ids: Collection[str]
    # Returns the scope once the checks have ended. None if another conversation gets the evidence.
    wait_for_checks: Callable[[], ChangeScope] | None

    def evaluate_submission(
        self, arguments: SubmitVerdictArguments
    ) -> tuple[ReviewSubmission, str]:
        """Return the submission, and the feedback with which it is returned, if any."""
        for withdrawal in arguments.withdraw:
            if withdrawal.id not in self.withdrawable_ids:
                raise ToolError(f"{withdrawal.id!r} is not a finding that you can withdraw.")
        findings = [
            evaluate_finding(item, self.known_findings, self.verifier, self.snapshot, self.cancel)
            for item in arguments.findings
        ]
        failures = SuggestionVerifier(self.verifier, self.snapshot, self.cancel).find_failures(
            [
                finding
                for finding in findings
                if finding.suggestion and finding.status == "reproduced"
            ]
        )
        accepted_tests = {test.id.strip(): test.reason for test in arguments.accepted_tests}
        returned_submissions = list_submissions(self.log, is_accepted=False)
        unreproduced_findings, new_failures = _select_corrections(
            findings, failures, returned_submissions
        )
        evidence_text = ""
        has_seen_evidence = any(item.has_shown_evidence for item in returned_submissions)
        if arguments.verdict == "APPROVED" and not has_seen_evidence:
            evidence_text = self._format_unseen_evidence(accepted_tests)
        submission = ReviewSubmission(
            arguments.verdict,
            arguments.summary,
            tuple(_resolve_suggestion(finding, failures) for finding in findings),
            {withdrawal.id: withdrawal.reason for withdrawal in arguments.withdraw},
            accepted_tests,
            failed_suggestion_ids=tuple(failure.finding.id for failure in new_failures),
            has_shown_evidence=bool(evidence_text),
            is_fallback=not unreproduced_findings,
        )
        return submission, join_feedback(
            format_unreproduced_findings(unreproduced_findings),
            format_suggestion_failures(new_failures),
            evidence_text,
        )

    def _format_unseen_evidence(self, accepted_tests: Mapping[str, str]) -> str:
        if self.wait_for_checks is None:
            return ""
        scope = self.wait_for_checks()
        evidence = self.verifier.collect_evidence(scope.tree)
        # A reviewer knows of a test that it names, but not of every test that its glob matches.
        unseen_tests = (test for test in scope.changed_tests if test.name not in accepted_tests)
        notes = describe_evidence(replace(scope, changed_tests=tuple(unseen_tests)), evidence)
        needs_acceptance = bool(list_unaccepted_tests(scope, evidence, accepted_tests))
        return format_evidence(notes, needs_acceptance=needs_acceptance)


def _select_corrections(
    findings: Sequence[Finding],
    failures: Sequence[SuggestionFailure],
    returned_submissions: Sequence[ReviewSubmission],
) -> tuple[list[Finding], list[SuggestionFailure]]:
    """Return the unreproduced findings and the `failures` that the reviewer has yet to see."""
    if len(returned_submissions) >= MAX_CORRECTIONS:
        return [], []
    returned_scripts = {
        finding.reproduction_script
        for submission in returned_submissions
        for finding in submission.findings
    }
    returned_ids = {
        finding_id
        for submission in returned_submissions
        for finding_id in submission.failed_suggestion_ids
    }
    unreproduced_findings = [
        finding
        for finding in findings
        if finding.status == "not-reproduced"
        and finding.reproduction_script not in returned_scripts
    ]
    return unreproduced_findings, [item for item in failures if item.finding.id not in returned_ids]


def _resolve_suggestion(finding: Finding, failures: Sequence[SuggestionFailure]) -> Finding:
    """Mark the suggestion as verified, or drop it. Without a reproduction, it stays untested."""
    if not finding.suggestion or finding.status not in ("reproduced", "not-reproduced"):
        return finding
    if finding.status == "reproduced" and all(item.finding != finding for item in failures):
        return replace(finding, is_suggestion_verified=True)
    return replace(finding, suggestion=None)
