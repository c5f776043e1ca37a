"""Implements the engine's PullRequestIntegration protocol for GitHub."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from functools import partial
from typing import Any

from bot.agents.tools.base import Tool, ToolResult
from bot.engine.node_context import (
    NodeContext,
    NodeFailed,
    PollResult,
    PullRequestIntegration,
    WatchResult,
)
from bot.engine.nodes.watch import WatchPolled
from bot.engine.run import Run
from bot.errors import WaitSuspension
from bot.git.mirror import MergeConflict
from bot.github.errors import GitHubError
from bot.github.models import PullRequest
from bot.model.protocol import Json
from bot.pull_requests.ci import record_ci_results
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.push.branch_sync import BranchSync, PushResult
from bot.pull_requests.state import PullRequestState
from bot.pull_requests.tools.read import build_github_read_tools
from bot.pull_requests.tools.write import (
    PullRequestOpener,
    build_open_pull_request_tool,
    build_reply_tool,
    queue_pending_replies,
)
from bot.pull_requests.watch import PullRequestWatch
from bot.recipe.agent import Agent
from bot.runtime.processor import can_write_code
from bot.verification.results import CiResult
from bot.workspace.workspace import Workspace

CI_POLL_INTERVAL_SEC = 60
OUTAGE_RETRY_DELAY_SEC = 120


class GitHubIntegration(PullRequestIntegration):
    """The only class in this package that reads a NodeContext. It passes on the needed parts."""

    def __init__(self, issue_context: IssueContext, run: Run) -> None:
        self._issue_context = issue_context
        self._options = issue_context.repository_context.options
        self._run = run

    def build_tools(self, node_context: NodeContext, agent: Agent) -> Sequence[Tool]:
        tools = build_github_read_tools(
            self._issue_context.repository,
            self._issue_context.list_issue_numbers(self._run.journal),
            self._run.plan.config.trusted_bots,
            self._options.own_workflow,
        )
        if agent.role == "pr-submitter":
            tools.append(build_open_pull_request_tool(self._create_opener(node_context)))
        if agent.role == "pr-responder":
            pull_number = self._parse_pull_request_number(self._get_last_watched_url())
            tools.append(build_reply_tool(self._issue_context, pull_number))
        return [replace(tool, handler=partial(_call_tool_or_suspend, tool)) for tool in tools]

    def push_changes(self, node_context: NodeContext) -> None:
        with suspend_on_outage():
            if _is_watch_node(node_context) or can_write_code(self._run):
                self._issue_context.clear_cache()
            pull = self._find_own_pull_request()
            if pull is None or not can_write_code(self._run):
                queue_pending_replies(self._run)
            elif pull.is_open:
                self._sync_pull_request(pull, node_context)

    def wait_for_ci(self, node_context: NodeContext) -> None:
        if not self._run.plan.config.ci_checks:
            return
        with suspend_on_outage():
            if self._create_branch_sync(node_context).has_unpushed_commits:
                return
            results = self._record_ci_results(node_context)
            pull = self._find_own_pull_request()
        pending_results = [result for result in results if result.state == "pending"]
        if pending_results and pull and pull.is_open:
            resume_at = time.time() + max(CI_POLL_INTERVAL_SEC, self._get_min_poll_interval())
            raise WaitSuspension(f"CI: {', '.join(pending_results[0].jobs)}.", resume_at)

    def poll_pull_request(
        self, node_context: NodeContext, config: dict[str, Any], cursor: Any
    ) -> WatchResult:
        with suspend_on_outage():
            poll = self._poll_activity(node_context, config, cursor)
        waiting_reason = poll.payload if poll.outcome == "idle" else ""
        return WatchResult(poll, waiting_reason, self._get_min_poll_interval())

    def _create_branch_sync(self, node_context: NodeContext) -> BranchSync:
        return BranchSync(
            issue_context=self._issue_context,
            run=self._run,
            workspace=node_context.workspace,
            mirror=node_context.run_context.services.mirror,
            commit_builder=node_context.commit_builder,
            verify_workspace=node_context.verify_workspace,
            update_workspace=node_context.update_workspace,
        )

    def _create_opener(self, node_context: NodeContext) -> PullRequestOpener:
        return PullRequestOpener(
            issue_context=self._issue_context,
            run=self._run,
            workspace=node_context.workspace,
            verifier=node_context.verifier,
            verify_workspace=node_context.verify_workspace,
            branch_sync=self._create_branch_sync(node_context),
        )

    def _sync_pull_request(self, pull: PullRequest, node_context: NodeContext) -> None:
        is_watching = _is_watch_node(node_context)
        branch_sync = self._create_branch_sync(node_context)
        if branch_sync.sync_pull_request(pull, follow_head=is_watching) is PushResult.SYNCED:
            queue_pending_replies(
                self._run, can_resolve_threads=not branch_sync.has_omitted_workflows
            )
        state = PullRequestState.from_journal(self._run.journal)
        if is_watching and self._run.id in state.get_pushing_run_ids(branch_sync.local_commit):
            node_context.verify_workspace()
            self._record_ci_results(node_context)

    def _record_ci_results(self, node_context: NodeContext) -> tuple[CiResult, ...]:
        scope = node_context.verifier.compute_scope(node_context.workspace.snapshot)
        return record_ci_results(self._issue_context, self._run, scope)

    def _poll_activity(
        self, node_context: NodeContext, config: dict[str, Any], cursor: Any
    ) -> PollResult:
        url = _get_watched_url(node_context.workspace, config)
        pull = self._issue_context.get_issue(self._parse_pull_request_number(url))
        if not isinstance(pull, PullRequest):
            raise NodeFailed(f"#{pull.number} is an issue, so there is no pull request to watch.")
        watch = PullRequestWatch(
            self._issue_context, self._run, node_context.verify_workspace, pull, config
        )
        is_own_pull_request = pull == self._find_own_pull_request()
        if not (is_own_pull_request and pull.is_open and can_write_code(self._run)):
            return watch.poll_activity(cursor, head=pull.head_sha, has_unpushed_commits=False)
        commits = self._issue_context.resolve_commits(self._run.journal)
        has_conflict = self._has_merge_conflict(commits.head, commits.base)
        snapshot = node_context.workspace.snapshot
        if has_conflict and snapshot.base_commit != commits.base:
            # The responder needs the current base in order to merge it.
            node_context.update_workspace(replace(snapshot, base_commit=commits.base))
        return watch.poll_activity(
            cursor,
            head=commits.head,
            has_unpushed_commits=self._create_branch_sync(node_context).has_unpushed_commits,
            conflicting_base=commits.base if has_conflict else "",
        )

    def _has_merge_conflict(self, head: str, base: str) -> bool:
        """Test the merge with git, because GitHub computes `mergeable` asynchronously."""
        try:
            self._issue_context.repository_context.mirror.compute_merge_tree(head, base)
        except MergeConflict:
            return True
        return False

    def _get_min_poll_interval(self) -> float:
        """Return how long a poll can be deferred, because a webhook will report any change."""
        return self._options.get_poll_interval_sec(self._run.journal)

    def _find_own_pull_request(self) -> PullRequest | None:
        """Return the pull request that the run was started on or has opened."""
        pull = self._issue_context.find_pull_request(self._run.journal)
        if pull is None:
            return None
        is_origin = pull.number == self._run.start_event.origin.issue_number
        return pull if is_origin or pull.head_ref == self._run.branch else None

    def _get_last_watched_url(self) -> str:
        entry = self._run.journal.find_last_entry(WatchPolled, self._run.id)
        payload = entry.event.result.payload if entry else None
        return str(payload.get("url", "")) if isinstance(payload, dict) else ""

    def _parse_pull_request_number(self, reference: str) -> int:
        """Parse `reference`: a URL, "#N" or "N". If it is empty, use the input `pr_url`."""
        repository = self._issue_context.repository
        # The repository may have been renamed since the run started.
        names = (repository.full_name, self._run.start_event.origin.github_repository)
        server_pattern = re.escape(repository.client.endpoints.server_url)
        url_pattern = f"{server_pattern}/(?:{'|'.join(map(re.escape, names))})/pull/"
        reference = reference.strip() or self._run.inputs.get("pr_url", "")
        if not reference:
            raise NodeFailed("There is no pull request: start the run on one, or open one first.")
        if match := re.fullmatch(
            rf"(?i)(?:#|{url_pattern})?([0-9]{{1,10}})(?:[/?#].*)?", reference
        ):
            return int(match[1])
        raise NodeFailed(f"{reference!r} is not a pull request of {repository.full_name}.")


@contextmanager
def suspend_on_outage() -> Iterator[None]:
    """Convert a transient GitHubError to a WaitSuspension of OUTAGE_RETRY_DELAY_SEC."""
    try:
        yield
    except GitHubError as error:
        if error.is_permanent:
            raise
        resume_at = time.time() + OUTAGE_RETRY_DELAY_SEC
        raise WaitSuspension(f"GitHub to become available. {error}", resume_at) from error


def _is_watch_node(node_context: NodeContext) -> bool:
    """Return False for the root context, the only other context that pushes changes."""
    return bool(node_context.log.path)


def _call_tool_or_suspend(tool: Tool, arguments: Json) -> ToolResult:
    with suspend_on_outage():
        return tool.handler(arguments)


def _get_watched_url(workspace: Workspace, config: dict[str, Any]) -> str:
    """Return the URL from `url` or the file `prRef` in `config`, or "" for the run's own."""
    if "prRef" not in config or config.get("url"):
        return str(config.get("url", ""))
    content = workspace.read_file(workspace.resolve_relative_path(config["prRef"]))
    try:
        return str(json.loads(content)["url"]) if content is not None else ""
    except (ValueError, KeyError, TypeError) as error:
        raise NodeFailed(f"{config['prRef']} must contain a JSON object with a `url`.") from error
