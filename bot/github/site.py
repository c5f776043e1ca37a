"""The URLs of a GitHub instance (github.com, GHE.com or Enterprise Server) and its tokens."""

from collections.abc import Mapping
from typing import Protocol
from urllib.parse import urlsplit

from msgspec import Struct

from bot.errors import InputError


class TokenProvider(Protocol):
    def get_token(self) -> str:
        """Return a token for the API and git that stays valid for at least several minutes."""

    def invalidate_token(self) -> None:
        """Discard a token that GitHub rejected, so that `get_token` renews it if possible."""

    def get_login(self) -> str | None:
        """Return the login that the token belongs to, or None if that requires a request."""

    def derive_read_only_provider(self, repository: str) -> TokenProvider:
        """Return a provider for reading another `repository`, given as `owner/name`."""
        return self


class GitHubEndpoints(Struct, frozen=True):
    server_url: str
    api_url: str
    graphql_url: str

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> GitHubEndpoints:
        """Read the `GITHUB_*_URL` variables, deriving each unset URL from the previous one."""
        server_url = _read_url_variable(environment, "GITHUB_SERVER_URL", "https://github.com")
        host = urlsplit(server_url).netloc
        is_cloud = host == "github.com" or host.endswith(".ghe.com")
        default_api_url = f"https://api.{host}" if is_cloud else f"{server_url}/api/v3"
        api_url = _read_url_variable(environment, "GITHUB_API_URL", default_api_url)
        default_graphql_url = f"{api_url.removesuffix('/v3')}/graphql"
        graphql_url = _read_url_variable(environment, "GITHUB_GRAPHQL_URL", default_graphql_url)
        return cls(server_url, api_url, graphql_url)


def _read_url_variable(environment: Mapping[str, str], name: str, default: str) -> str:
    url = environment.get(name, "").strip().rstrip("/") or default
    if not url.startswith(("https://", "http://")):
        raise InputError(f"{name} must start with https://, got {url!r}.")
    return url
