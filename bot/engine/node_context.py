"""The context of one node execution, and its interface to a pull request."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec import Struct

from bot.agents.tools.base import Tool
from bot.agents.untrusted_text import wrap_untrusted_text
from bot.cancellation import CancellationToken
from bot.engine.budget.tracker import BudgetTracker
from bot.engine.events import NodeEnded, NodeOutcome, NoteAdded, WorkspaceUpdated
from bot.engine.run import Run
from bot.engine.run_context import RunContext
from bot.errors import ProofbotError
from bot.git.commits import CommitBuilder
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.journal.journal import JournalEntry, ScopedLog
from bot.model.protocol import Model
from bot.recipe.agent import Agent
from bot.recipe.nodes import Node, RepeatNode, Template, TemplateReference
from bot.recipe.template import fill_template
from bot.verification.verdict import Verdict
from bot.verification.verifier import Verifier
from bot.workspace.discarded_changes import format_discarded_changes
from bot.workspace.workspace import Workspace

MAX_UNWRAPPED_CHARS = 120


class NodeFailed(ProofbotError):
    """Fails the current node. The message becomes the node's output."""


class PollResult(Struct, frozen=True):
    """A watch handler's response. If it is idle, `payload` may describe what is awaited."""

    outcome: Literal["idle", "new-activity", "terminal-state"]
    cursor: Any
    payload: Any = ""


@dataclass(frozen=True)
class WatchResult:
    """An idle watch waits at least `min_interval_sec` and reports `waiting_reason`."""

    poll: PollResult
    waiting_reason: str = ""
    min_interval_sec: float = 0


class PullRequestIntegration(Protocol):
    """Everything that the engine needs from a pull request."""

    @abstractmethod
    def build_tools(self, node_context: NodeContext, agent: Agent) -> Sequence[Tool]:
        """Return the tools with which `agent` reads and writes the pull request."""

    @abstractmethod
    def poll_pull_request(
        self, node_context: NodeContext, config: dict[str, Any], cursor: Any
    ) -> WatchResult:
        """Return the pull request's activity after `cursor`, for a `github-pr` watch."""

    @abstractmethod
    def push_changes(self, node_context: NodeContext) -> None:
        """Push the run's commits. Called before each poll of a watch and at the end of the run."""

    @abstractmethod
    def wait_for_ci(self, node_context: NodeContext) -> None:
        """Record CI's result for the final commit. Raise WaitSuspension while CI is running."""


class NoPullRequest(PullRequestIntegration):
    """The integration of a run that has no access to GitHub."""

    GITHUB_REQUIRED_MESSAGE = "needs GitHub: set GITHUB_TOKEN, and pass --pr URL or run in a clone."

    def build_tools(self, node_context: NodeContext, agent: Agent) -> Sequence[Tool]:
        if agent.role in ("pr-submitter", "pr-responder"):
            raise NodeFailed(f"The agent {agent.name} {self.GITHUB_REQUIRED_MESSAGE}")
        return ()

    def poll_pull_request(
        self, node_context: NodeContext, config: dict[str, Any], cursor: Any
    ) -> WatchResult:
        raise NodeFailed(f"The watch handler github-pr {self.GITHUB_REQUIRED_MESSAGE}")

    def push_changes(self, node_context: NodeContext) -> None:
        """Do nothing, since there is no branch to push to."""

    def wait_for_ci(self, node_context: NodeContext) -> None:
        """Do nothing, since there is no pushed commit for CI to run on."""


type ToolProvider = Callable[[NodeContext, Agent], Sequence[Tool]]


def list_no_tools(node_context: NodeContext, agent: Agent) -> Sequence[Tool]:
    return ()


@dataclass(frozen=True)
class NodeContext:
    """The state of one node execution. The root of a run has one too, at the empty path."""

    run_context: RunContext
    integration: PullRequestIntegration
    extra_tools: ToolProvider
    workspace: Workspace
    cancel: CancellationToken
    log: ScopedLog
    # The round number of each enclosing loop, outermost first.
    rounds: tuple[int, ...] = ()
    # The innermost enclosing loop, and the failures of its previous round.
    loop: RepeatNode | None = None
    feedback: str = ""
    # The outcome of the preceding node, which conditions test.
    previous_outcome: NodeOutcome = field(default_factory=NodeOutcome)
    # Events up to this sequence number belong to an abandoned attempt.
    min_sequence: int = 0

    @property
    def run(self) -> Run:
        return self.run_context.run

    @property
    def nodes_by_id(self) -> Mapping[str, Node]:
        return self.run_context.nodes_by_id

    @property
    def mirror(self) -> Mirror:
        return self.run_context.services.mirror

    @property
    def secrets(self) -> Mapping[str, str]:
        return self.run_context.services.secrets

    @property
    def commit_builder(self) -> CommitBuilder:
        return self.run_context.commit_builder

    @property
    def verifier(self) -> Verifier:
        return self.run_context.verifier

    @property
    def model(self) -> Model:
        return self.run_context.model

    @property
    def budget_tracker(self) -> BudgetTracker:
        return self.run_context.budget_tracker

    def get_node_log(self, node: Node) -> ScopedLog:
        """Return the log of `node`'s execution, which its unique id and the rounds identify."""
        path = node.id + "".join(f"@{round_number}" for round_number in self.rounds)
        return ScopedLog(self.log.journal, self.log.run_id, path, self.min_sequence)

    def find_end_entry(self, node: Node) -> JournalEntry[NodeEnded] | None:
        """Return the end of `node`, or None if it has not ended or failed before a retry."""
        entry = self.get_node_log(node).find_last_entry(NodeEnded)
        if (
            entry
            and entry.event.outcome.is_failure
            and entry.sequence < self.run.attempt_log.after_sequence
        ):
            return None
        return entry

    def fork_context(
        self, workspace_name: str, cancel: CancellationToken, snapshot: Snapshot
    ) -> NodeContext:
        """Return a copy of this context with its own workspace, which is at `snapshot`."""
        workspace = self.run_context.open_workspace(workspace_name, snapshot)
        return replace(self, workspace=workspace, cancel=cancel)

    def render_text(self, template: Template) -> str:
        """Render `template` for a path or a setting, with node outputs inserted verbatim."""
        return fill_template(template, self._resolve_reference)

    def render_prompt(self, template: Template) -> str:
        """Render `template`, marking node outputs of more than one word as untrusted."""

        def resolve_and_wrap(reference: TemplateReference) -> str:
            value = self._resolve_reference(reference)
            is_single_word = len(value) <= MAX_UNWRAPPED_CHARS and len(value.split()) <= 1
            if reference.kind != "output" or is_single_word:
                return value
            return wrap_untrusted_text(f"output of {reference.name}", value)

        return fill_template(template, resolve_and_wrap)

    def render_path(self, template: Template) -> str:
        return self.workspace.resolve_relative_path(self.render_text(template))

    def prepare_workspace(self, artifact_paths: Sequence[str] = ()) -> None:
        """Declare `artifact_paths` and the recipe's referenced paths, before a node writes."""
        referenced_paths = [
            self.render_path(template)
            for template in self.run_context.referenced_paths
            if self._can_render(template)
        ]
        self.workspace.discard_stale_environment()
        self.workspace.declare_output_paths([*artifact_paths, *referenced_paths])

    def preview_commit(self) -> Snapshot:
        """Return the workspace as if it were committed now, without changing it."""
        return self.commit_builder.commit_changes(self.workspace.snapshot, "Work in progress")

    def verify_workspace(self, *, fail_fast: bool = False) -> Verdict:
        """Return the verdict on the workspace as if it were committed now."""
        return self.verifier.evaluate_snapshot(
            self.preview_commit(), self.cancel, fail_fast=fail_fast or bool(self.rounds)
        )

    def commit_workspace(self, message: str) -> Snapshot:
        """Commit the workspace, and add a note to the report for each uncommittable change."""
        for text in format_discarded_changes(self.workspace.snapshot.discarded_paths):
            self.add_note(text)
        return self.workspace.commit_changes(message)

    def add_note(self, text: str) -> None:
        self.run.log.append_events(NoteAdded(text))

    def update_workspace(self, snapshot: Snapshot) -> None:
        """Advance the workspace to `snapshot`, which has commits from outside the run."""
        self.log.append_events(WorkspaceUpdated(self.workspace.advance_to_snapshot(snapshot)))

    def _resolve_reference(self, reference: TemplateReference) -> str:
        if reference.kind == "input":
            return self.run.inputs.get(reference.name, "")
        if reference.kind == "artifact":
            return self.run.artifacts.get(reference.name, "")
        outcome = self.run.find_node_outcome(reference.name)
        return outcome.output.strip() if outcome else ""

    def _can_render(self, template: Template) -> bool:
        """Return whether every output and artifact that `template` refers to has a value."""
        return all(
            self._resolve_reference(part)
            for part in template
            if isinstance(part, TemplateReference) and part.kind != "input"
        )


# Executes a child node. Composite nodes receive the interpreter this way, to avoid an import cycle.
type NodeExecutor = Callable[[NodeContext, Node], NodeOutcome]
