"""Builds a job's RepositoryContext, restricted by its lease and the operator limits."""

import copy
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from subprocess import Popen

from bot.cancellation import CancellationToken
from bot.engine.budget.ledger import Ledger
from bot.engine.events import NodeStarted
from bot.engine.run_context import RunServices
from bot.git.upstream.protocol import RootUpstream
from bot.github.repository import GitHubRepository
from bot.journal.journal import Journal
from bot.model.claude import ClaudeModel
from bot.pull_requests.repository_context import HostOptions, RepositoryContext
from bot.runtime.resources import HostResources
from bot.sandbox.command import (
    CommandResult,
    NetworkPolicy,
    Sandbox,
    SandboxCommand,
    SandboxDirectories,
    SharedNetwork,
)
from bot.server.context import ServerContext
from bot.server.jobs.lease import JobLeaseGuard, LeaseGuardedModel, LeaseGuardedTokenProvider
from bot.server.settings import ServerTimings


def build_repository_context(
    server_context: ServerContext,
    repository: GitHubRepository,
    lease_guard: JobLeaseGuard,
    cache_directory: Path,
) -> RepositoryContext:
    operator_limits = server_context.settings.operator_limits
    client, full_name = repository.client, repository.full_name
    token_provider = LeaseGuardedTokenProvider(client.token_provider, lease_guard)
    secrets = operator_limits.get_granted_secrets(full_name, server_context.resources.environ)
    resources = _TenantResources(
        cache_directory,
        secrets,
        operator_limit=operator_limits.budget,
        has_one_repository=True,
        server_context=server_context,
        lease_guard=lease_guard,
    )
    return RepositoryContext(
        resources,
        GitHubRepository(client.copy_with_token_provider(token_provider), full_name),
        options=HostOptions(
            repository_key=lease_guard.job_lease.job.repository,
            supports_buttons=True,
            get_run_url=server_context.build_run_url,
            restrict_config=operator_limits.validate_config,
            network_limit=operator_limits.network_policy,
            get_poll_interval_sec=partial(_compute_watch_poll_interval, server_context.timings),
        ),
    )


def _compute_watch_poll_interval(timings: ServerTimings, journal: Journal) -> float:
    last_start = journal.find_last_entry(NodeStarted)
    idle_sec = time.time() - last_start.timestamp if last_start else 0
    return timings.compute_poll_interval(idle_sec)


@dataclass(frozen=True, kw_only=True)
class _TenantResources(HostResources):
    """Applies the current operator limits, regardless of the config that a run started with."""

    server_context: ServerContext
    lease_guard: JobLeaseGuard

    @cached_property
    def model(self) -> ClaudeModel:
        return self.server_context.resources.model

    def create_services(
        self,
        repository: str,
        work: str,
        ledger: Ledger,
        upstream: RootUpstream,
        *,
        unconfined: bool = False,
    ) -> RunServices:
        services = super().create_services(
            repository, work, ledger, upstream, unconfined=unconfined
        )
        sandbox = _NetworkLimitedSandbox(
            services.sandbox, self.server_context.settings.operator_limits.network_policy
        )
        return copy.replace(
            services, model=LeaseGuardedModel(services.model, self.lease_guard), sandbox=sandbox
        )


@dataclass(frozen=True)
class _NetworkLimitedSandbox:
    sandbox: Sandbox
    operator_limit: NetworkPolicy

    def get_workdir(self, directories: SandboxDirectories) -> str:
        return self.sandbox.get_workdir(directories)

    @property
    def is_relocatable(self) -> bool:
        return self.sandbox.is_relocatable

    @property
    def can_share_network(self) -> bool:
        return self.sandbox.can_share_network

    def open_shared_network(self, policy: NetworkPolicy) -> AbstractContextManager[SharedNetwork]:
        return self.sandbox.open_shared_network(self._limit_policy(policy))

    def run_command(
        self, directories: SandboxDirectories, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        return self.sandbox.run_command(directories, self._apply_network_limit(command), cancel)

    def start_process(
        self, directories: SandboxDirectories, command: SandboxCommand
    ) -> AbstractContextManager[Popen[bytes]]:
        return self.sandbox.start_process(directories, self._apply_network_limit(command))

    def _apply_network_limit(self, command: SandboxCommand) -> SandboxCommand:
        return copy.replace(command, network_policy=self._limit_policy(command.network_policy))

    def _limit_policy(self, policy: NetworkPolicy) -> NetworkPolicy:
        if policy == NetworkPolicy():
            return policy
        return copy.replace(policy, operator_limit=self.operator_limit)
