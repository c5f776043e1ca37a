"""Holds the settings, database and GitHub clients that each App process needs."""

from collections.abc import Mapping

from bot.errors import ProofbotError
from bot.github.auth import GitHubApp
from bot.github.repository import GitHubRepository
from bot.github.site import GitHubEndpoints
from bot.masking import register_secret
from bot.runtime.resources import HostResources, ensure_state_directory
from bot.runtime.topic_database import TopicDatabase
from bot.server.repositories import RepositoryResolver
from bot.server.settings import ServerSettings, ServerTimings
from bot.server.telemetry import ServerMetrics
from bot.server.webhook_store import WebhookStore
from bot.storage.database import Database
from bot.storage.job_queue import JobQueue
from bot.storage.repository_registry import RepositoryRegistry
from bot.storage.timestamps import TimestampStore


class ServerContext:
    def __init__(self, environ: Mapping[str, str], timings: ServerTimings | None = None) -> None:
        self.settings = settings = ServerSettings.from_environment(environ)
        for _, variable_name in settings.operator_limits.secret_grants:
            register_secret(environ.get(variable_name, ""))
        self.timings = timings or ServerTimings()
        self.endpoints = GitHubEndpoints.from_environment(environ)
        self.github_app = GitHubApp(self.endpoints, settings.app_id, settings.read_private_key())
        self.allowed_accounts = settings.allowed_accounts or {self.github_app.owner.lower()}
        self.resources = HostResources(ensure_state_directory(environ), environ)
        database_url = settings.database_url
        self.topic_database = TopicDatabase(
            self.resources, Database.from_postgresql_url(database_url) if database_url else None
        )
        self.database = self.topic_database.database
        self.job_queue = JobQueue(self.database)
        self.timestamp_store = TimestampStore(self.database)
        self.webhook_store = WebhookStore(
            self.job_queue, self.timestamp_store, self.timings.min_poll_interval_sec
        )
        self.metrics = ServerMetrics(self.job_queue, self.topic_database.run_index)
        self.repository_registry = RepositoryRegistry(self.database)
        self._repository_resolver = RepositoryResolver(self.github_app, self.repository_registry)
        self._repository_resolver.identify_migrated_repositories()

    def is_repository_allowed(self, repository: str) -> bool:
        return repository.partition("/")[0].lower() in self.allowed_accounts

    def open_repository(self, key: str, *, refresh_name: bool = False) -> GitHubRepository:
        """Return the repository of `key`. Raise ProofbotError if its owner is not served."""
        repository = self._repository_resolver.open_repository(key, refresh_name=refresh_name)
        if not self.is_repository_allowed(name := repository.full_name):
            raise ProofbotError(f"The owner of {name} is no longer in PROOFBOT_ACCOUNTS.")
        return repository

    def has_write_access(self, key: str, login: str) -> bool:
        if not self.is_repository_allowed(self.repository_registry.get_record(key).name):
            return False
        return self.open_repository(key).has_write_access(login)

    def build_run_url(self, run_id: str) -> str:
        """Return the dashboard URL of `run_id`, or "" if PROOFBOT_PUBLIC_URL is unset."""
        return f"{self.settings.public_url}/runs/{run_id}" if self.settings.public_url else ""
