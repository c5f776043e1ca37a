"""The journal events that record evidence."""

from typing import Literal

import msgspec

from bot.journal.journal import Event
from bot.verification.comparison import Comparison
from bot.verification.finding import Finding
from bot.verification.results import CiResult, CommandRecord
from bot.verification.shadowing import InstalledCopy

type ReviewDecision = Literal["APPROVED", "CHANGES_REQUESTED"]


class CommandRecorded(Event, frozen=True):
    """`is_baseline` marks a command that ran on an older tree, only for comparison."""

    stored_name = "Ran"

    record: CommandRecord = msgspec.field(name="receipt")
    is_baseline: bool = msgspec.field(default=False, name="baseline")


class ImportsVerified(Event, frozen=True):
    """`shadowing_copies` are the installed copies that `checks` imported instead of the source."""

    stored_name = "ImportsVerified"

    tree: str
    checks: tuple[str, ...]
    shadowing_copies: tuple[InstalledCopy, ...] = msgspec.field(default=(), name="shadowed")


class ReviewCompleted(Event, frozen=True):
    """The result of a reviewer's or aggregator's step. `decision` is None if it submitted none."""

    stored_name = "Reviewed"

    id: str
    node_id: str = msgspec.field(name="node")
    agent_name: str = msgspec.field(name="agent")
    tree: str
    decision: ReviewDecision | None = msgspec.field(default=None, name="opinion")
    summary: str = ""
    # The digests of the changes that the reviewer received and submitted a decision on.
    covered_changes: tuple[str, ...] = msgspec.field(default=(), name="covered")
    findings: tuple[Finding, ...] = ()
    withdrawal_reasons: dict[str, str] = msgspec.field(default={}, name="withdrawn")
    # The open findings that the reviewer received and did not mention.
    omitted_finding_ids: tuple[str, ...] = msgspec.field(default=(), name="left_out")
    # Earlier reviews that no longer count, and those whose decisions this review merges.
    replaced_review_ids: tuple[str, ...] = msgspec.field(default=(), name="replaces")
    merged_review_ids: tuple[str, ...] = msgspec.field(default=(), name="merges")
    # The reason for accepting the changed tests that match each glob.
    accepted_tests: dict[str, str] = {}


class ComparisonRecorded(Event, frozen=True):
    stored_name = "ComparisonRecorded"

    comparison: Comparison


class FindingDismissed(Event, frozen=True):
    stored_name = "Dismissed"

    finding_id: str = msgspec.field(name="finding")
    author: str = msgspec.field(name="by")
    reason: str = ""


class CiReported(Event, frozen=True):
    stored_name = "CiReported"

    results: tuple[CiResult, ...]
