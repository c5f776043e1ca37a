"""Starts runs on a user's checkout, and assembles the topic of each local run."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from bot.bots.keys import get_run_topic_key, parse_worker_key
from bot.document.file_source import DirectoryFiles
from bot.engine.configuration.plan import find_configure_node
from bot.engine.events import RunOrigin
from bot.engine.node_context import NoPullRequest
from bot.engine.report import Report
from bot.engine.run import Run, list_runs
from bot.errors import InputError
from bot.git.upstream.local import LocalUpstream
from bot.git.user_checkout import UserCheckout
from bot.github.site import GitHubEndpoints
from bot.journal.journal import Journal
from bot.journal.topic_name import TopicKind, TopicName
from bot.recipe.builder import RECIPE_WRITER_AGENT
from bot.recipe.load import load_plan
from bot.recipe.nodes import WatchNode, walk_nodes
from bot.recipe.plan import Plan
from bot.runtime.artifacts import ArtifactRecorder, list_artifacts
from bot.runtime.channels import (
    DEFAULT_POLL_INTERVAL_SEC,
    Channel,
    Poller,
    Publisher,
)
from bot.runtime.processor import Topic
from bot.runtime.resources import HostResources
from bot.runtime.run_start import LocalRunRequest, record_run_start, remove_ci_checks
from bot.runtime.topic_database import TopicDatabase
from bot.storage.run_index import RunRecord
from bot.topics.recipe_authoring import RecipeAuthoringIntegration, find_accepted_recipe
from bot.topics.review_continuation import continue_incomplete_review
from bot.workspace.checkout import remove_directory
lazy from bot.topics.local_bots import LocalBotHost
lazy from bot.topics.local_config import LocalConfigIntegration
lazy from bot.topics.local_pull_request import create_report_channel

MAX_ARTIFACT_BYTES = 2**30


def start_run_on_checkout(
    topic_database: TopicDatabase,
    request: LocalRunRequest,
    directory: Path,
    base: str | None = None,
) -> RunRecord:
    checkout = UserCheckout(directory)
    plan = load_plan(request.recipe, DirectoryFiles(checkout.root), from_disk=True)
    return start_run_from_plan(
        topic_database, request, plan, checkout, base or checkout.detect_default_branch()
    )


def start_run_from_plan(
    topic_database: TopicDatabase,
    request: LocalRunRequest,
    plan: Plan,
    checkout: UserCheckout,
    base: str,
    commit: str | None = None,
) -> RunRecord:
    """Record the start of a run of `plan` against `base`, on `commit` or the working tree."""
    resources = topic_database.resources
    origin = RunOrigin(
        "local",
        checkout.get_base_branch_name(base),
        str(checkout.root),
        _detect_github_repository(resources, checkout, plan),
    )
    run_starter = remove_ci_checks(request.create_run_starter(plan, origin))
    # Reject invalid inputs early, and load the model's SDK while git runs.
    run_starter.resolve_inputs(resources)
    if commit is None:
        working_tree = checkout.capture_working_tree(resources.list_credentials(plan))
        notes = (*run_starter.notes, *working_tree.format_notes())
        run_starter, commit = copy.replace(run_starter, notes=notes), working_tree.commit
    base_commit = checkout.resolve_commit(base)
    if base_commit is None:
        raise InputError(f"The base {base!r} is not a branch or commit of this checkout.")
    checkout.copy_commits_to(resources.open_mirror(origin.repository), commit, base_commit)
    run_record = record_run_start(
        topic_database,
        run_starter.run_id,
        run_starter.build_start_event(resources, commit, base_commit),
    )
    continue_incomplete_review(topic_database, run_record)
    return run_record


def create_local_topic(
    topic_database: TopicDatabase, run: Run, channels: Sequence[Channel] = ()
) -> Topic:
    topic_name = str(TopicName(TopicKind.LOCAL_RUN, run.id))
    origin = run.start_event.origin
    channels = [
        _LocalResultExporter(topic_database.resources),
        ArtifactRecorder(topic_database.resources),
        topic_database.create_channel(topic_name),
        *channels,
    ]
    dependencies = (
        topic_database.create_lease(topic_name),
        topic_database.resources,
        topic_database.open_ledger(origin.repository),
    )
    local_upstream = LocalUpstream(Path(origin.checkout_path))
    if not origin.github_repository:
        topic = Topic(*dependencies, local_upstream, channels, _create_local_integration)
        if owning_bot := parse_worker_key(get_run_topic_key(run.id)):
            return open_local_bot_host(
                topic_database, Path(origin.checkout_path)
            ).create_worker_topic(topic, owning_bot)
        return topic
    report_channel = create_report_channel(topic_database.resources, origin)
    upstream = local_upstream if origin.checkout_path else report_channel.upstream
    return Topic(
        *dependencies, upstream, [*channels, report_channel], report_channel.create_integration
    )


def open_local_bot_host(topic_database: TopicDatabase, root: Path) -> LocalBotHost:
    return LocalBotHost(topic_database, root, create_local_topic)


def get_artifact_directory(resources: HostResources, run_id: str) -> Path:
    return resources.state_directory / "artifacts" / run_id


def add_local_results(run: Run, report: Report) -> Report:
    """Return `report` with the recipe that `run` wrote, or a note if its local branch is stale."""
    root = Path(run.start_event.origin.checkout_path)
    if report.status == "completed" and (recipe := find_accepted_recipe(run)):
        summary = f"The recipe is valid. Read it, then run it with:\n\n  {recipe.command}"
        artifacts = {"recipe": str(root / recipe.path)}
        return copy.replace(report, summary=summary, artifacts=artifacts)
    if not (report.branch and run.start_event.origin.checkout_path):
        return report
    if UserCheckout(root).resolve_commit(f"refs/heads/{report.branch}") == report.commit:
        return report
    note = (
        f"The branch {report.branch} lacks the latest work: it is checked out, or has your own "
        f"commits. Switch away from it or rename it, then run `proofbot resume {run.id}`."
    )
    return copy.replace(report, notes=(*report.notes, note))


def _create_local_integration(run: Run) -> NoPullRequest:
    if node := find_configure_node(run.plan):
        return LocalConfigIntegration(node)
    is_authoring = RECIPE_WRITER_AGENT in run.plan.agents
    return RecipeAuthoringIntegration() if is_authoring else NoPullRequest()


def _detect_github_repository(resources: HostResources, checkout: UserCheckout, plan: Plan) -> str:
    """Return the checkout's `OWNER/NAME` if `plan` needs GitHub and a token is set."""
    watches = (node for node in walk_nodes(plan.recipe.steps) if isinstance(node, WatchNode))
    needs_github = any(agent.role.startswith("pr-") for agent in plan.agents.values()) or any(
        watch.watches_pull_request for watch in watches
    )
    if not (needs_github and resources.github_token):
        return ""
    host_pattern = re.escape(
        urlsplit(GitHubEndpoints.from_environment(resources.environ).server_url).netloc
    )
    match = re.search(
        rf"[/@]{host_pattern}[/:]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", checkout.get_origin_url()
    )
    return match[1] if match else ""


class _LocalResultExporter(Publisher, Poller):
    """Exports a run's commits to a branch in the user's checkout, and its artifacts to disk."""

    interval_sec = DEFAULT_POLL_INTERVAL_SEC

    def __init__(self, resources: HostResources) -> None:
        self._resources = resources
        self._exported_snapshots: dict[str, object] = {}

    def needs_publishing(self, journal: Journal) -> bool:
        return True

    def sync_state(self, journal: Journal) -> None:
        self.publish_state(journal)

    def publish_state(self, journal: Journal) -> None:
        for run in list_runs(journal):
            snapshot = run.snapshot
            origin = run.start_event.origin
            if self._exported_snapshots.get(run.id, run.start_event.snapshot) == snapshot:
                continue
            self._export_artifacts(run)
            if origin.checkout_path and snapshot.commit != run.start_event.snapshot.commit:
                mirror = self._resources.open_mirror(origin.repository)
                UserCheckout(Path(origin.checkout_path)).update_branch(
                    run.branch, mirror, snapshot.commit
                )
            self._exported_snapshots[run.id] = snapshot

    def _export_artifacts(self, run: Run) -> None:
        """Write the artifacts as regular files. Symlinks resolve only within the snapshot."""
        output_directory = get_artifact_directory(self._resources, run.id)
        mirror = self._resources.open_mirror(run.start_event.origin.repository)
        remove_directory(output_directory)
        for path in list_artifacts(run, mirror):
            data = mirror.get_files(run.snapshot.workspace_tree).read_file(path, MAX_ARTIFACT_BYTES)
            if data is not None:
                (output_directory / path).parent.mkdir(parents=True, exist_ok=True)
                (output_directory / path).write_bytes(data)
