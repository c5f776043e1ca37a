"""Token providers: a static token, or a GitHub App's installation token for one repository."""

import threading
import time
from functools import cached_property

from github.Auth import AppAuth
from jwt import PyJWTError
from msgspec import Struct

from bot.errors import InputError
from bot.github import payloads
from bot.github.client import GitHubClient
from bot.github.errors import GitHubError, GitHubUnavailable
from bot.github.site import GitHubEndpoints, TokenProvider
from bot.masking import TOKEN_MASK_TTL_SEC, register_secret

# An installation token starts with its App's id, and 15368 is GitHub Actions.
ACTIONS_TOKEN_PREFIX = "ghs_15368_"
ACTIONS_LOGIN = "github-actions[bot]"
# A token expires after an hour. The margin lets a long push finish.
TOKEN_REFRESH_INTERVAL_SEC = 45 * 60


class StaticTokenProvider(TokenProvider):
    """Provides `GITHUB_TOKEN`, a personal access token, or an externally created App token."""

    def __init__(self, token: str) -> None:
        self._token = token.strip()
        if not (self._token.isascii() and self._token.isprintable() and self._token):
            raise InputError(
                "GITHUB_TOKEN is empty, or contains non-printable or non-ASCII characters."
            )
        register_secret(self._token)

    def get_token(self) -> str:
        return self._token

    def invalidate_token(self) -> None:
        """Do nothing, because a static token cannot be renewed."""

    def get_login(self) -> str | None:
        return ACTIONS_LOGIN if self._token.startswith(ACTIONS_TOKEN_PREFIX) else None


class _AppPayload(Struct):
    slug: str
    owner: payloads.UserPayload


class _AccessTokenPayload(Struct):
    token: str


class GitHubApp:
    """A GitHub App. Use one instance per process, so that installation tokens are reused."""

    def __init__(self, endpoints: GitHubEndpoints, app_id: str, private_key: str) -> None:
        register_secret(private_key)
        self.client = GitHubClient(endpoints, _AppJwtProvider(app_id, private_key))
        self._token_providers: dict[tuple[str, int | None], InstallationTokenProvider] = {}

    @property
    def login(self) -> str:
        return f"{self._metadata.slug}[bot]"

    @property
    def owner(self) -> str:
        return self._metadata.owner.login

    def get_token_provider(
        self, repository: str, installation_id: int | None = None
    ) -> InstallationTokenProvider:
        """Return a provider of tokens restricted to `repository`, given as `owner/name`.

        Passing `installation_id` saves one request.
        """
        provider = InstallationTokenProvider(self, repository, installation_id)
        return self._token_providers.setdefault((repository, installation_id), provider)

    @cached_property
    def _metadata(self) -> _AppPayload:
        return self.client.get_resource("/app", _AppPayload)


class InstallationTokenProvider(TokenProvider):
    """Creates and refreshes the installation token of `app` for one repository.

    With `repository_id`, the token follows that repository even if another one takes its name.
    """

    def __init__(
        self,
        app: GitHubApp,
        repository: str,
        installation_id: int | None,
        *,
        repository_id: int | None = None,
        is_read_only: bool = False,
    ) -> None:
        self._permissions = {"permissions": {"contents": "read"}} if is_read_only else {}
        self._app = app
        self._repository = repository
        self._repository_id = repository_id
        self.installation_id = installation_id
        self._token = ""
        self._refresh_at = 0.0
        self._lock = threading.Lock()

    def get_token(self) -> str:
        with self._lock:
            if time.time() >= self._refresh_at:
                self._token = self._create_access_token()
                self._refresh_at = time.time() + TOKEN_REFRESH_INTERVAL_SEC
            return self._token

    def invalidate_token(self) -> None:
        self._refresh_at = 0

    def get_login(self) -> str:
        return self._app.login

    def derive_read_only_provider(self, repository: str) -> TokenProvider:
        """Return a read-only provider for `repository`, or `self` if the App lacks access.

        The current token can still read a public repository outside the installation.
        """
        if repository.split("/")[0].lower() != self._repository.split("/")[0].lower():
            return self
        provider = InstallationTokenProvider(
            self._app, repository, self.installation_id, is_read_only=True
        )
        try:
            provider.get_token()
        except GitHubUnavailable:
            raise
        except GitHubError:
            return self
        return provider

    def _create_access_token(self) -> str:
        client = self._app.client
        scope: dict[str, object] = (
            {"repository_ids": [self._repository_id]}
            if self._repository_id
            else {"repositories": [self._repository.split("/")[1]]}
        )
        body, is_installation_cached = scope | self._permissions, self.installation_id is not None
        try:
            if self.installation_id is None:
                path = f"/repos/{self._repository}/installation"
                self.installation_id = client.get_resource(path, payloads.IdPayload).id
            path = f"/app/installations/{self.installation_id}/access_tokens"
            token = client.send_idempotent_request("POST", path, body, _AccessTokenPayload).token
        except GitHubError as error:
            if error.status not in (404, 422):
                raise
            # Reinstalling the App creates a new installation id.
            self.installation_id = None
            if is_installation_cached and self._repository_id:
                return self._create_access_token()
            raise GitHubError(f"The App is not installed on {self._repository}.", 401) from error
        register_secret(token, TOKEN_MASK_TTL_SEC)
        return token


class _AppJwtProvider(TokenProvider):
    """Provides the App's short-lived JWT, newly signed for each request."""

    def __init__(self, app_id: str, private_key: str) -> None:
        if not app_id.strip() or not private_key.strip():
            raise InputError("A GitHub App requires both PROOFBOT_APP_ID and its private key.")
        self._auth = AppAuth(app_id.strip(), private_key)
        self.get_token()

    def get_token(self) -> str:
        try:
            return self._auth.create_jwt()
        except (PyJWTError, ValueError, TypeError, AttributeError) as error:
            raise InputError("The App's private key is not an RSA key in PEM format.") from error

    def invalidate_token(self) -> None:
        """Do nothing, because each request gets a new JWT."""

    def get_login(self) -> None:
        """Return None, because a JWT cannot be used to write comments."""
