"""A repository that is fetched over HTTPS, from a public address and with no credentials."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bot.git.command import (
    ANONYMOUS_ENV,
    STALL_TIMEOUT_CONFIG,
    FetchError,
    GitError,
    build_git_config_env,
)
from bot.git.lfs import LfsPointer
from bot.git.mirror import Mirror
from bot.git.submodules import Submodule
from bot.sandbox.command import NetworkPolicy
lazy from bot.git.lfs_client import LfsClient, create_session
lazy from bot.sandbox.proxy import HttpProxy
lazy from bot.sandbox.relay import serve_connections


@dataclass(frozen=True)
class PublicUpstream:
    """A pull request chooses `location`, so the sandbox's proxy applies its address policy."""

    location: str
    operator_limit: NetworkPolicy | None = None

    def fetch_commit(self, mirror: Mirror, commit: str) -> None:
        with self._open_proxy(self.location) as proxy_url:
            env = {
                **ANONYMOUS_ENV,
                **build_git_config_env({"http.proxy": proxy_url, **STALL_TIMEOUT_CONFIG}),
                "GIT_ALLOW_PROTOCOL": "https",
                # No host may bypass the proxy.
                "no_proxy": "",
                "NO_PROXY": "",
            }
            try:
                mirror.fetch_without_history(self.location, commit, env)
            except GitError as error:
                raise FetchError(str(error)) from error

    def fetch_lfs_objects(
        self, mirror: Mirror, pointers: Sequence[LfsPointer], endpoint: str
    ) -> None:
        endpoint = endpoint or get_lfs_endpoint(self.location)
        with (
            self._open_proxy(endpoint) as proxy_url,
            create_session(endpoint, proxy_url) as session,
        ):
            LfsClient(session, endpoint).download_objects(mirror, pointers)

    def open_submodule(self, submodule: Submodule) -> PublicUpstream:
        return PublicUpstream(submodule.resolve_url(self.location), self.operator_limit)

    @contextmanager
    def _open_proxy(self, url: str) -> Iterator[str]:
        """Yield the proxy's URL. Raise FetchError unless `url` is HTTPS."""
        if not (url.startswith("https://") and url.isprintable()):
            raise FetchError(f"{url!r} is not a public HTTPS URL.")
        proxy = HttpProxy(NetworkPolicy(allow_public=True, operator_limit=self.operator_limit))
        listener = socket.create_server(("127.0.0.1", 0))
        with serve_connections(lambda: {listener: proxy}):
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            except FetchError as error:
                if not proxy.denials:
                    raise
                raise FetchError(f"The host of {url!r} is not an allowed public host.") from error


def get_lfs_endpoint(repository_url: str) -> str:
    """Return the LFS server that Git LFS derives from a repository's URL."""
    return f"{repository_url.rstrip('/').removesuffix('.git')}.git/info/lfs"
