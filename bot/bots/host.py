"""The interface between a bot and its host: the command line, the Action or the App."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from bot.agents.tools.base import Tool
from bot.bots.budget import BotBudget
from bot.bots.state import Bot
from bot.cancellation import CancellationToken
from bot.config.load import load_config
from bot.config.settings import Config
from bot.document.file_source import FileSource
from bot.engine.budget.ledger import Ledger
from bot.engine.run import get_run_directory
from bot.engine.run_context import RunServices
from bot.errors import InputError
from bot.git.external_content import ContentFetcher
from bot.git.snapshot import Snapshot
from bot.git.upstream.protocol import RootUpstream
from bot.journal.journal import Journal
from bot.journal.store import Store
from bot.recipe.model_ids import resolve_model_id
from bot.recipe.plan import Plan
from bot.runtime.resources import HostResources
from bot.sandbox.command import NetworkPolicy
from bot.workspace.checkout import CheckoutContext, remove_directory
from bot.workspace.setup import SetupRunner


@dataclass(frozen=True)
class BranchHead:
    """The head of the default branch. Its commit is in the mirror."""

    branch: str
    snapshot: Snapshot


class BotHost(ABC):
    # How often an active bot and its active workers poll each other's journals.
    interval_sec: float

    def __init__(
        self, resources: HostResources, repository: str, ledger: Ledger, upstream: RootUpstream
    ) -> None:
        self.resources = resources
        self.repository = repository
        self.ledger = ledger
        self.upstream = upstream

    @abstractmethod
    def open_store(self, key: str) -> Store: ...

    @abstractmethod
    def load_worker_journal(self, run_id: str) -> Journal:
        """Return the current journal of the worker `run_id`."""

    @abstractmethod
    def get_files(self) -> FileSource:
        """Return the source of the bot's definition, the config and the recipes."""

    @abstractmethod
    def fetch_branch_head(self) -> BranchHead:
        """Fetch the current head of the default branch into the mirror, and return it."""

    @abstractmethod
    def start_worker(self, run_id: str, plan: Plan, inputs: Mapping[str, str], author: str) -> None:
        """Append the start event to the worker's journal. Raises InputError for bad `inputs`."""

    @abstractmethod
    def dispatch_worker(self, run_id: str, cancel: CancellationToken) -> None:
        """Process the worker's topic now, or schedule a job that does."""

    @abstractmethod
    def propose_commit(
        self, branch: str, commit: str, branch_head: BranchHead, title: str, body: str
    ) -> str:
        """Publish `commit` as `branch` for review, and return its location."""

    def build_tools(self) -> Sequence[Tool]:
        return ()

    def restrict_config(self, config: Config) -> Config:
        return config

    def register_secrets(self) -> None:
        """Mask the config's secrets from now on. `load_bot_config` reports an invalid config."""
        with suppress(InputError):
            self.resources.register_secrets(load_config(self.get_files()))

    def load_bot_config(self, bot: Bot) -> Config:
        """Return the repository's config with the model and permissions of `bot`."""
        config = self.restrict_config(load_config(self.get_files()))
        self.resources.register_secrets(config)
        definition = bot.definition
        model_name = definition.model or config.model
        if (model := resolve_model_id(model_name, config)) is None:
            raise InputError(
                f"The model {model_name!r} needs an entry under `models` in the config."
            )
        permissions = definition.permissions or config.permissions
        return self.restrict_config(copy.replace(config, model=model, permissions=permissions))

    def build_services(self, bot: Bot, purpose: str) -> RunServices:
        directory_name = self.resources.get_state_path(
            "work", f"{self.repository}/{bot.name}/{purpose}"
        ).name
        return self.resources.create_services(
            self.repository, directory_name, BotBudget(self.ledger, lambda: bot), self.upstream
        )

    def _build_branch_head(self, branch: str, commit: str) -> BranchHead:
        mirror = self.resources.open_mirror(self.repository)
        return BranchHead(branch, Snapshot.from_commit(mirror, commit, commit))


@contextmanager
def open_setup_runner(
    services: RunServices, config: Config, branch_head: BranchHead
) -> Iterator[SetupRunner]:
    """Yield a runner for sandboxed checkouts of `branch_head`, and delete them on exit."""
    network = NetworkPolicy(hosts=config.network, ports=config.ports)
    fetcher = ContentFetcher(services.mirror, services.upstream)
    checkout_context = CheckoutContext(
        services.mirror,
        fetcher,
        services.sandbox,
        network,
        "bot",
        branch_head.branch,
        get_run_directory("bot"),
    )
    try:
        yield SetupRunner(checkout_context, config, services.build_setup_resources(cache_scope=""))
    finally:
        remove_directory(services.scratch_directory)
