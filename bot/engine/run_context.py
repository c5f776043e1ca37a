"""The services and workspaces that a run uses while it is being advanced."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from bot.cancellation import CancellationToken, spawn_thread
from bot.config.settings import BudgetConfig, Config
from bot.engine.budget.ledger import Ledger
from bot.engine.budget.tracker import BudgetTracker
from bot.engine.missing_change import describe_missing_change
from bot.engine.run import Run, get_run_directory
from bot.errors import WaitSuspension
from bot.git.commits import CommitBuilder
from bot.git.external_content import ContentFetcher
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.git.upstream.protocol import RootUpstream
from bot.journal.journal import ScopedLog
from bot.model.protocol import Model
from bot.model.scripted import ScriptedModel
from bot.recipe.nodes import Node, RepeatNode, StepNode, Template, WatchNode, walk_nodes
from bot.sandbox.command import NetworkPolicy, Sandbox
from bot.sandbox.live_output import LineWriter, discard_line
from bot.verification.check_runner import CheckRunner
from bot.verification.verifier import Verifier
from bot.workspace.checkout import CheckoutContext, remove_directory_in_background
from bot.workspace.pack_archive import PackArchive
from bot.workspace.remote_cache import RemoteCache
from bot.workspace.setup import SetupResources, SetupRunner
from bot.workspace.tools.store import ToolStore
from bot.workspace.workspace import Workspace


@dataclass(frozen=True)
class RunServices:
    """The services that a host provides to a run. `mirror` has the run's initial commits."""

    mirror: Mirror
    upstream: RootUpstream
    sandbox: Sandbox
    model: Model
    ledger: Ledger
    # The directory of the repository's cached setup results.
    environment_cache: Path
    # A directory that only this run uses.
    scratch_directory: Path
    # The directory of installed tools, which repositories share.
    tools_directory: Path
    # The values of the config's `secrets`, which `command` nodes may request.
    secrets: Mapping[str, str] = field(default_factory=dict)
    operator_limit: BudgetConfig | None = None
    # `advance_run` sleeps through a wait of up to this duration, and returns for a longer one.
    max_wait_sec: float = 0
    remote_cache: RemoteCache = field(default_factory=RemoteCache)
    # Shows the output of setup while it runs.
    write_output: LineWriter = discard_line

    def build_setup_resources(self, cache_scope: str) -> SetupResources:
        return SetupResources(
            self.environment_cache,
            self.scratch_directory,
            ToolStore(self.tools_directory, self.sandbox, self.write_output),
            self.remote_cache,
            self.write_output,
            cache_scope,
        )


class RunContext:
    """The state that all nodes share during one call of `advance_run`."""

    def __init__(self, run: Run, services: RunServices) -> None:
        start_event, config = run.start_event, run.plan.config
        self.run = run
        self.services = services
        script = start_event.model_script
        self.model = ScriptedModel(script) if script else services.model
        self.commit_builder = CommitBuilder(services.mirror, run.id)
        self.archive = PackArchive(services.mirror, run.log)
        label = (run.plan.recipe.name, start_event.origin.issue_number)
        self.budget_tracker = BudgetTracker(
            run.log, config.budget, services.ledger, label, services.operator_limit
        )
        self._fetcher = ContentFetcher(services.mirror, services.upstream)
        self.setup_runner = self.create_setup_runner(config)
        evidence_log = ScopedLog(run.journal, run.id, "#evidence", run.attempt_log.after_sequence)
        self.verifier = Verifier(
            self.commit_builder,
            CheckRunner(self.setup_runner, evidence_log),
            config,
            evidence_log,
            run.plan.includes_review,
            start_event.origin.is_external_contributor,
            merges_base=start_event.origin.kind != "local",
            describe_missing_change=partial(describe_missing_change, run),
        )
        # The next poll of each watch, by path. It is not stored, so a new process polls at once.
        self.scheduled_polls: dict[str, WaitSuspension] = {}
        self._workspaces: dict[str, Workspace] = {}
        self._cancel_on_close = CancellationToken()
        self._background_tasks: list[Future[object]] = []

    @cached_property
    def nodes_by_id(self) -> dict[str, Node]:
        return {node.id: node for node in walk_nodes(self.run.plan.recipe.steps)}

    @cached_property
    def referenced_paths(self) -> list[Template]:
        """The paths that conditions and watches read."""
        nodes = self.nodes_by_id.values()
        conditions = [
            *(node.when for node in nodes),
            *(node.stop_condition for node in nodes if isinstance(node, RepeatNode)),
            *(node.completion for node in nodes if isinstance(node, StepNode)),
        ]
        watch_templates = (
            node.templates
            for node in nodes
            if isinstance(node, WatchNode) and node.watches_pull_request
        )
        return [
            *(
                condition.file_check.path
                for condition in conditions
                if condition and condition.file_check
            ),
            *(templates["prRef"] for templates in watch_templates if "prRef" in templates),
        ]

    def create_setup_runner(self, config: Config) -> SetupRunner:
        """Return a runner for checkouts under `config`, which may differ from the run's own."""
        services = self.services
        checkout_context = CheckoutContext(
            mirror=services.mirror,
            fetcher=self._fetcher,
            sandbox=services.sandbox,
            network_policy=NetworkPolicy(hosts=config.network, ports=config.ports),
            branch=self.run.branch,
            base_branch=self.run.start_event.origin.base_branch,
            run_directory=get_run_directory(self.run.id),
        )
        origin = self.run.start_event.origin
        cache_scope = "" if origin.kind == "local" else str(origin.issue_number or self.run.id)
        return SetupRunner(checkout_context, config, services.build_setup_resources(cache_scope))

    def open_workspace(self, name: str, snapshot: Snapshot) -> Workspace:
        """Return the workspace called `name`, reset to `snapshot`. It keeps its checkout."""
        if name not in self._workspaces:
            self._workspaces[name] = Workspace(
                name, snapshot, self.setup_runner, self.commit_builder, self.archive
            )
        self._workspaces[name].reset_to_snapshot(snapshot)
        return self._workspaces[name]

    def discard_workspace(self, name: str) -> None:
        if workspace := self._workspaces.pop(name, None):
            workspace.discard_checkout()

    def start_background_task(
        self, task: Callable[[CancellationToken], object], cancel: CancellationToken
    ) -> None:
        """Run `task` in a thread, to compute a result before it is needed.

        Errors are ignored, since the call that needs the result raises them again.
        """

        def run_task() -> object:
            with (
                cancel.create_child() as task_cancel,
                self._cancel_on_close.register_callback(task_cancel.request_cancellation),
            ):
                return task(task_cancel)

        self._background_tasks.append(spawn_thread(run_task))

    def close(self) -> None:
        self._cancel_on_close.request_cancellation()
        wait(self._background_tasks)
        for workspace in self._workspaces.values():
            workspace.stop_services()
        if self.run.status == "paused":
            for workspace in self._workspaces.values():
                workspace.save_checkout()
        else:
            remove_directory_in_background(self.services.scratch_directory)
        self.budget_tracker.release_reservations()
        if self.run.end_entry and not self.run.start_event.model_script:
            self.budget_tracker.reconcile_ledger()
