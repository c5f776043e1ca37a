"""Computes the verdict, as a pure function of the scope and evidence of one tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.verification.change_scope import ChangeScope
from bot.verification.check_reasons import build_not_run_reason, iter_check_reasons
from bot.verification.descriptions import describe_changed_tests, format_names
from bot.verification.events import ReviewCompleted
from bot.verification.evidence import Evidence
from bot.verification.reasons import ReasonKind, VerdictReason
from bot.verification.results import CiResult
from bot.verification.review_notes import iter_notes, list_unaccepted_tests

VerdictName = Literal["APPROVED", "CHANGES_REQUESTED", "UNVERIFIED"]

CI_STATE_MESSAGES = frozendict(
    {
        "pending": "is still running",
        "absent": "has no passing job on this commit. Start it, or correct the job's name",
        "awaiting-approval": (
            "awaits approval, as it does for a fork or after a push with GITHUB_TOKEN. "
            "A collaborator can approve it on the Actions tab"
        ),
        "overdue": "did not finish in time. The verdict is updated when it finishes",
    }
)


@dataclass(frozen=True)
class Verdict:
    reasons: tuple[VerdictReason, ...]
    notes: tuple[str, ...] = ()

    @property
    def reason_kinds(self) -> set[ReasonKind]:
        return {reason.kind for reason in self.reasons}

    @property
    def has_failures(self) -> bool:
        return ReasonKind.FAILURE in self.reason_kinds

    @property
    def has_only_inherited_failures(self) -> bool:
        return bool(self.reasons) and all(reason.is_inherited for reason in self.reasons)

    @property
    def name(self) -> VerdictName:
        if self.reason_kinds & {ReasonKind.FAILURE, ReasonKind.OBJECTION}:
            return "CHANGES_REQUESTED"
        return "UNVERIFIED" if self.reasons else "APPROVED"


def compute_verdict(
    scope: ChangeScope, evidence: Evidence, ci_results: Sequence[CiResult] | None = None
) -> Verdict:
    """Return the verdict on `scope.tree`.

    If `ci_results` is None, CI checks are ignored. Loops and pushes use that, as CI runs later.
    """
    reasons = [
        *iter_check_reasons(scope, evidence),
        *_iter_reproduction_reasons(scope, evidence),
        *(_iter_ci_reasons(scope, ci_results) if ci_results is not None else ()),
        *(_iter_review_reasons(scope, evidence) if scope.includes_review else ()),
        *_iter_scope_reasons(scope, evidence),
    ]
    kind_order = list(ReasonKind)
    reasons = sorted(dict.fromkeys(reasons), key=lambda reason: kind_order.index(reason.kind))
    return Verdict(tuple(reasons), tuple(iter_notes(scope, evidence)))


def _iter_reproduction_reasons(scope: ChangeScope, evidence: Evidence) -> Iterator[VerdictReason]:
    for finding in evidence.reproducible_findings:
        if not finding.is_blocking:
            continue
        subject, record = f"The reproduction of `{finding.id}`", finding.record
        if record is None or record.tree != scope.tree:
            yield build_not_run_reason(subject, scope.tree, evidence)
        elif record.failed:
            text = f"Finding `{finding.id}` is reproduced on this tree: {finding.title}"
            yield VerdictReason(ReasonKind.FAILURE, text, record)
        else:
            hint = "A reviewer can correct it, or a maintainer can dismiss the finding."
            text = f"{subject} could not start. {hint}"
            yield VerdictReason(ReasonKind.MISSING_EVIDENCE, text, record)


def _iter_ci_reasons(scope: ChangeScope, results: Sequence[CiResult]) -> Iterator[VerdictReason]:
    results_by_name = {result.name: result for result in results if result.commit == scope.commit}
    for name in scope.ci_checks:
        result = results_by_name.get(name, CiResult(name, scope.commit, "absent"))
        if result.state == "failed":
            yield VerdictReason(ReasonKind.FAILURE, f"CI failed: {format_names(result.jobs)}.")
        elif result.state != "passed":
            text = f"The CI check `{name}` {CI_STATE_MESSAGES[result.state]}."
            yield VerdictReason(ReasonKind.MISSING_EVIDENCE, text)


def _iter_review_reasons(scope: ChangeScope, evidence: Evidence) -> Iterator[VerdictReason]:
    merged_ids = evidence.merged_review_ids
    for review in evidence.active_reviews:
        subject = f"The reviewer `{review.node_id}`"
        if review.id not in merged_ids and _has_active_objection(review, evidence):
            yield VerdictReason(ReasonKind.OBJECTION, f"{subject} requests changes.")
        elif review.decision is None:
            text = f"{subject} submitted no verdict. Run the review again."
            yield VerdictReason(ReasonKind.MISSING_EVIDENCE, text)
        elif review.tree != scope.tree:
            text = f"{subject} reviewed a different tree. Run the review again."
            yield VerdictReason(ReasonKind.MISSING_EVIDENCE, text)
    covered_digests = {digest for review in evidence.reviews for digest in review.covered_changes}
    unreviewed_paths = sorted(
        path for digest, path in scope.paths_to_review.items() if digest not in covered_digests
    )
    if unreviewed_paths:
        hint = "Run the review again to cover the rest, or list generated files under `ignore`."
        text = f"No reviewer has seen {format_names(unreviewed_paths)}. {hint}"
        yield VerdictReason(ReasonKind.MISSING_EVIDENCE, text)


def _has_active_objection(review: ReviewCompleted, evidence: Evidence) -> bool:
    """Return whether `review` requests changes, and no dismissal has overruled it."""
    blocking_findings = [
        evidence.findings[finding.id]
        for finding in review.findings
        if finding.severity == "blocking"
    ]
    are_closed = not any(finding.is_open for finding in blocking_findings)
    has_dismissal = any(finding.status == "dismissed" for finding in blocking_findings)
    return review.decision == "CHANGES_REQUESTED" and not (are_closed and has_dismissal)


def _iter_scope_reasons(scope: ChangeScope, evidence: Evidence) -> Iterator[VerdictReason]:
    if not (scope.checks or scope.ci_checks):
        if not scope.skipped_checks:
            text = "There is no check to run. Add one under `checks` in `.github/proofbot.yml`."
            yield VerdictReason(ReasonKind.NO_CHECK, text)
        elif not (scope.includes_review and evidence.active_reviews):
            text = "No check applies to the changed files, and they have no review. Run `review`."
            yield VerdictReason(ReasonKind.NO_CHECK, text)
    if scope.protected_paths:
        text = (
            f"An agent or an external contributor changed {format_names(scope.protected_paths)}, "
            "which the checks depend on. Revert that, or have a maintainer review and accept it."
        )
        yield VerdictReason(ReasonKind.PROTECTED_PATH, text)
    if scope.missing_change:
        yield VerdictReason(ReasonKind.NO_CHANGE, scope.missing_change)
    if tests := list_unaccepted_tests(scope, evidence):
        text = (
            f"An agent or an external contributor changed what the tests require. "
            f"{describe_changed_tests(tests)} Make them pass unchanged, or have a reviewer accept "
            "each with a reason."
        )
        yield VerdictReason(ReasonKind.CHANGED_TEST, text)
