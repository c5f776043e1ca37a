"""Folds journal events into the evidence about one tree."""

from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass, field
from typing import Any

from bot.journal.journal import Journal
from bot.verification.events import (
    CommandRecorded,
    FindingDismissed,
    ImportsVerified,
    ReviewCompleted,
)
from bot.verification.expected_output import contains_expected_output
from bot.verification.finding import Finding, FindingStatus
from bot.verification.results import CommandRecord
from bot.verification.shadowing import InstalledCopy


@dataclass
class Evidence:
    """One run's command records, and the reviews and findings of all the topic's runs."""

    # By kind, name and tree.
    records: dict[tuple[str, str, str], CommandRecord] = field(default_factory=dict)
    reviews: list[ReviewCompleted] = field(default_factory=list)
    findings: dict[str, Finding] = field(default_factory=dict)
    # The ids of reviews that no longer count.
    replaced_review_ids: set[str] = field(default_factory=set)
    # The installed copies that checks imported instead of the source, by tree.
    shadowing_copies: dict[str, tuple[InstalledCopy, ...]] = field(default_factory=dict)

    def find_record(self, kind: str, name: str, tree: str | None) -> CommandRecord | None:
        return self.records.get((kind, name, tree or ""))

    @property
    def active_reviews(self) -> list[ReviewCompleted]:
        return [review for review in self.reviews if review.id not in self.replaced_review_ids]

    @property
    def merged_review_ids(self) -> set[str]:
        """The ids of the reviews that an aggregator has merged into its own."""
        return {review_id for review in self.reviews for review_id in review.merged_review_ids}

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings.values() if finding.is_open]

    @property
    def reproducible_findings(self) -> list[Finding]:
        """The findings with a working reproduction, including fixed ones, which can regress."""
        return [
            finding
            for finding in self.findings.values()
            if finding.status in ("reproduced", "fixed") and finding.reproduction_script
        ]


def collect_evidence(
    journal: Journal, run_id: str, tree: str, max_sequence: int | None = None
) -> Evidence:
    """Return the evidence about `tree` for `run_id`.

    Events after `max_sequence` are ignored, except for dismissals.
    """
    entries = journal.list_entries(
        CommandRecorded, ImportsVerified, ReviewCompleted, FindingDismissed
    )
    events = (
        (entry.run_id == run_id, entry.event)
        for entry in entries
        if max_sequence is None
        or entry.sequence <= max_sequence
        or isinstance(entry.event, FindingDismissed)
    )
    return fold_events(events, tree)


def fold_events(events: Iterable[tuple[bool, object]], tree: str) -> Evidence:
    """Return the evidence about `tree`. Each of `events` is a pair (is_current_run, event)."""
    evidence = Evidence()
    tree_reproductions: list[CommandRecord] = []
    # The current run's reviews of `tree`, and other runs' reviews of other trees.
    current_review_ids: set[str] = set()
    unrelated_review_ids: set[str] = set()
    for is_current_run, event in events:
        match event:
            case CommandRecorded(record=record):
                if is_current_run:
                    evidence.records[record.kind, record.name, record.tree] = record
                if record.kind == "reproduction" and not event.is_baseline:
                    _apply_reproductions(evidence.findings, [record])
                    tree_reproductions += [record] if record.tree == tree else []
            case ImportsVerified() if is_current_run:
                evidence.shadowing_copies[event.tree] = event.shadowing_copies
            case ReviewCompleted():
                if is_current_run and event.tree == tree and event.decision:
                    current_review_ids.add(event.id)
                elif not is_current_run and event.tree != tree:
                    unrelated_review_ids.add(event.id)
                retained_ids = current_review_ids if event.id in unrelated_review_ids else set()
                evidence.reviews.append(event)
                evidence.replaced_review_ids |= set(event.replaced_review_ids) - retained_ids
                _apply_review(evidence, event)
            case FindingDismissed() if event.finding_id in evidence.findings:
                note = f"{event.author}: {event.reason}" if event.reason else event.author
                _close_finding(evidence.findings, event.finding_id, status="dismissed", note=note)
    # Runs can overlap. Once the current run has reviewed `tree`, unrelated reviews do not count.
    evidence.replaced_review_ids |= unrelated_review_ids if current_review_ids else set()
    # A reproduction on `tree` overrides the result of a parallel branch on another tree.
    _apply_reproductions(evidence.findings, tree_reproductions)
    return evidence


def reproduces_defect(record: CommandRecord, expected_output: str | None) -> bool:
    return record.failed and contains_expected_output(record.output, expected_output)


def _apply_review(evidence: Evidence, review: ReviewCompleted) -> None:
    """Add the findings of `review`, and close those that it omitted or withdrew."""
    findings = evidence.findings
    for finding in review.findings:
        findings[finding.id] = _merge_finding(findings.get(finding.id), finding)
    reported_ids = {
        finding.id
        for active_review in evidence.active_reviews
        if active_review.id not in review.merged_review_ids and active_review.tree == review.tree
        for finding in active_review.findings
    }
    for finding_id in review.omitted_finding_ids:
        if finding_id in reported_ids:
            continue
        if findings[finding_id].status in ("opinion", "not-reproduced"):
            status = "withdrawn" if findings[finding_id].tree == review.tree else "fixed"
            note = "A later review did not report it again."
            _close_finding(findings, finding_id, status=status, note=note, reproduction_script=None)
    for finding_id, reason in review.withdrawal_reasons.items():
        if findings[finding_id].is_open:
            _close_finding(findings, finding_id, status="withdrawn", note=reason)


def _merge_finding(existing: Finding | None, update: Finding) -> Finding:
    """Apply `update`, but keep a dismissal, and a reproduction and its blocking severity."""
    if existing is None or existing.status not in ("dismissed", "reproduced"):
        return update
    if existing.status == "dismissed":
        return existing
    if update.status != "reproduced":
        update = replace(
            existing,
            title=update.title,
            detail=update.detail,
            suggestion=update.suggestion,
            is_suggestion_verified=update.is_suggestion_verified,
            path=update.path,
            line=update.line,
            tree=update.tree,
        )
    return replace(update, severity="blocking") if existing.is_blocking else update


def _apply_reproductions(findings: dict[str, Finding], records: Sequence[CommandRecord]) -> None:
    for record in records:
        finding = findings.get(record.name)
        if finding is None or finding.reproduction_script != record.command:
            continue
        if finding.status == "reproduced":
            status: FindingStatus = "fixed" if record.passed else "reproduced"
            findings[finding.id] = replace(finding, status=status, record=record)
        elif finding.status == "fixed" and reproduces_defect(record, finding.expected_output):
            findings[finding.id] = replace(finding, status="reproduced", record=record)


def _close_finding(findings: dict[str, Finding], finding_id: str, **changes: Any) -> None:
    findings[finding_id] = replace(findings[finding_id], **changes)
