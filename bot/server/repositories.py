"""Resolves the key of a repository's state to its current name, and to a client for it."""

import logging
from datetime import datetime
from functools import lru_cache

from msgspec import Struct

from bot.errors import ProofbotError, WaitSuspension
from bot.github.auth import GitHubApp, InstallationTokenProvider
from bot.github.client import GitHubClient
from bot.github.repository import GitHubRepository
from bot.storage.repository_registry import RepositoryIdentity, RepositoryRecord, RepositoryRegistry

# Each client caches a token and at most 100 KB of responses.
MAX_CACHED_CLIENTS = 256

log = logging.getLogger(__name__)


class IdentityPayload(Struct):
    """A `push` webhook has `created_at` as a Unix time."""

    id: int
    full_name: str
    created_at: datetime | int = 0

    def convert_to_identity(self, installation_id: int | None) -> RepositoryIdentity:
        created_at = self.created_at
        timestamp = created_at if isinstance(created_at, int) else created_at.timestamp()
        return RepositoryIdentity(self.id, self.full_name, installation_id, timestamp)


class _InstalledRepositoriesPayload(Struct):
    repositories: list[IdentityPayload]


class RepositoryResolver:
    def __init__(self, github_app: GitHubApp, registry: RepositoryRegistry) -> None:
        self._github_app = github_app
        self._registry = registry
        self._get_cached_client = lru_cache(MAX_CACHED_CLIENTS)(self._create_client)

    def open_repository(self, key: str, *, refresh_name: bool = False) -> GitHubRepository:
        """Return the repository that owns the state under `key`.

        Its token is restricted to its id, so a later owner of its name is out of reach.
        """
        record = self._registry.get_record(key)
        if refresh_name or not record.is_name_current:
            record = self._refresh_record(record)
        return GitHubRepository(self._get_cached_client(record), record.name)

    def identify_migrated_repositories(self) -> None:
        """Look up each missing id now, before a webhook can arrive under a new name."""
        for key in self._registry.list_keys_without_id():
            try:
                self.open_repository(key)
            except (ProofbotError, WaitSuspension) as error:
                log.warning("Could not look up the id of %s: %s", key, error)

    def _refresh_record(self, record: RepositoryRecord) -> RepositoryRecord:
        identity = self._fetch_identity(record)
        owner_record = self._registry.find_record_by_id(identity.github_id) or record
        if owner_record.key != record.key or not record.can_belong_to(identity):
            raise ProofbotError(
                f"The state under {record.key} is not used: {identity.name} was created after "
                "it, or has newer state."
            )
        return self._registry.save_identity(record.key, identity, is_name_current=True)

    def _fetch_identity(self, record: RepositoryRecord) -> RepositoryIdentity:
        token_provider = self._create_token_provider(record)
        client = GitHubClient(self._github_app.client.endpoints, token_provider)
        # The list has only the repository to which the token is restricted.
        listing = client.get_resource("/installation/repositories", _InstalledRepositoriesPayload)
        if not listing.repositories:
            raise ProofbotError(f"The App is not installed on {record.name}.")
        return listing.repositories[0].convert_to_identity(token_provider.installation_id)

    def _create_client(self, record: RepositoryRecord) -> GitHubClient:
        return GitHubClient(self._github_app.client.endpoints, self._create_token_provider(record))

    def _create_token_provider(self, record: RepositoryRecord) -> InstallationTokenProvider:
        return InstallationTokenProvider(
            self._github_app, record.name, record.installation_id, repository_id=record.github_id
        )
