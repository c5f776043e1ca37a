"""The report of a run, which `--json`, the terminal, comments and the dashboard display."""

from typing import Literal

import msgspec
from msgspec import Struct

from bot.model.protocol import Usage
from bot.verification.comparison import Comparison
from bot.verification.finding import Finding
from bot.verification.results import CiResult, CommandRecord

RunStatus = Literal["running", "waiting", "paused", "completed", "failed", "aborted"]
type NodeStatus = RunStatus | Literal["skipped"]

TERMINAL_STATUSES: tuple[RunStatus, ...] = ("completed", "failed", "aborted")


class NodeExecution(Struct, frozen=True, rename="camel"):
    """One execution of a node. `parent_path` is the `path` of the enclosing execution."""

    id: str
    type: str
    status: NodeStatus
    output: str = ""
    path: str = ""
    parent_path: str = msgspec.field(default="", name="parent")
    rounds: tuple[int, ...] = ()
    agent: str | None = None
    activity: str = ""
    started_at: float = 0
    ended_at: float | None = None
    usage: Usage = Usage()


class ApprovalRequest(Struct, frozen=True):
    """An action that is waiting for a user's approval."""

    id: str
    action: str


class Report(Struct, frozen=True, kw_only=True, rename="camel"):
    id: str
    recipe: str
    status: RunStatus
    verdict: Literal["APPROVED", "CHANGES_REQUESTED", "UNVERIFIED"] | None = None
    # The reasons for the verdict, each with its remedy. Empty for APPROVED.
    reasons: tuple[str, ...] = ()
    # Information that does not affect the verdict, such as tests that an agent edited.
    notes: tuple[str, ...] = ()
    error: str | None = None
    waiting_for: str | None = None
    question: str | None = None
    approval_requests: tuple[ApprovalRequest, ...] = msgspec.field(default=(), name="cards")
    branch: str | None = None
    # The run's latest commit, and its tree, to which the verdict applies.
    commit: str = ""
    tree: str = ""
    # The merge with a pull request's base, if the checks ran on that instead of on `tree`.
    merge_tree: str | None = None
    includes_review: bool = msgspec.field(default=False, name="reviews")
    # The reviewers' summaries, or else the output of the last node.
    summary: str = ""
    nodes: tuple[NodeExecution, ...] = ()
    # Every executed command, on any tree, oldest first.
    records: tuple[CommandRecord, ...] = msgspec.field(default=(), name="receipts")
    failing_on_base: tuple[str, ...] = ()
    ci_results: tuple[CiResult, ...] = msgspec.field(default=(), name="ci")
    findings: tuple[Finding, ...] = ()
    # The commands that agents ran on both the merge base and any tree, oldest first.
    comparisons: tuple[Comparison, ...] = ()
    ignored_paths: tuple[str, ...] = msgspec.field(default=(), name="ignored")
    artifacts: dict[str, str] = {}
    usage: Usage = Usage()
    is_scripted: bool = msgspec.field(default=False, name="rehearsed")
    started_at: float = 0
    ended_at: float | None = None

    @property
    def is_watching(self) -> bool:
        return any(node.type == "watch" and node.status == "waiting" for node in self.nodes)

    @property
    def active_records(self) -> list[CommandRecord]:
        """The latest record of each command on the tree from which the verdict takes it."""
        checked_tree = self.merge_tree or self.tree
        records = (
            record
            for record in self.records
            if record.tree == (self.tree if record.kind == "reproduction" else checked_tree)
        )
        return list({(record.kind, record.name): record for record in records}.values())

    @property
    def active_comparisons(self) -> list[Comparison]:
        """The latest comparison of each command on `tree`."""
        comparisons = (item for item in self.comparisons if item.tree == self.tree)
        return list({comparison.command: comparison for comparison in comparisons}.values())
