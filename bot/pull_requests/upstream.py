"""A repository on GitHub as the source of tags, submodules and LFS objects."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass
from functools import cache, partial
from urllib.parse import urlsplit

from bot.git.command import FetchError
from bot.git.external_content import fetch_submodule_mirror
from bot.git.lfs import LfsPointer
from bot.git.mirror import TAGS_REFSPEC, Mirror
from bot.git.submodules import Submodule, list_submodules
from bot.git.upstream.protocol import RootUpstream, Upstream
from bot.git.upstream.public import PublicUpstream, get_lfs_endpoint
from bot.github.errors import GitHubError, GitHubUnavailable
from bot.github.remote import GitHubRemote
from bot.pull_requests.integration import suspend_on_outage
from bot.pull_requests.repository_context import RepositoryContext
lazy from bot.git.lfs_client import LfsClient, LfsServerUnavailable, create_session

MAX_TRUSTED_DEPTH = 5


def open_github_upstream(repository_context: RepositoryContext) -> RootUpstream:
    is_trusted = cache(partial(_is_submodule_of_default_branch, repository_context))
    return _GitHubUpstream(
        repository_context, repository_context.repository.full_name, is_trusted, uses_token=True
    )


@dataclass(frozen=True)
class _GitHubUpstream:
    """`is_trusted` returns whether the token may be sent to the repository `owner/name`."""

    repository_context: RepositoryContext
    full_name: str
    is_trusted: Callable[[str], bool]
    uses_token: bool

    @property
    def location(self) -> str:
        server_url = self.repository_context.repository.client.endpoints.server_url
        return f"{server_url}/{self.full_name}.git"

    def fetch_tags(self, mirror: Mirror) -> None:
        remote = self._open_remote(mirror)
        with suspend_on_outage(), mirror.lock:
            has_tags = remote.fetch_refs(TAGS_REFSPEC, options=("--prune",))
            if has_tags and mirror.shallow_commits:
                remote.fetch_refs(TAGS_REFSPEC, options=("--unshallow",))

    def fetch_commit(self, mirror: Mirror, commit: str) -> None:
        with self._convert_errors():
            self._open_remote(mirror).fetch_without_history(commit)

    def fetch_lfs_objects(
        self, mirror: Mirror, pointers: Sequence[LfsPointer], endpoint: str
    ) -> None:
        if endpoint:
            url = endpoint.rstrip("/").removesuffix("/info/lfs")
            if not isinstance(upstream := self._open_url(url), _GitHubUpstream):
                return upstream.fetch_lfs_objects(mirror, pointers, endpoint)
            return upstream.fetch_lfs_objects(mirror, pointers, "")
        endpoint = get_lfs_endpoint(self.location)
        with self._convert_errors(), create_session(endpoint) as session:
            headers = self._open_remote(mirror).build_auth_headers()
            LfsClient(session, endpoint, headers).download_objects(mirror, pointers)

    def open_submodule(self, submodule: Submodule) -> Upstream:
        return self._open_url(submodule.resolve_url(self.location))

    def _open_url(self, url: str) -> Upstream:
        repository = self.repository_context.repository
        full_name = parse_repository_name(url, repository.client.endpoints.server_url)
        if full_name is None:
            return PublicUpstream(url, self.repository_context.options.network_limit)
        is_same_repository = full_name.lower() == repository.full_name.lower()
        return replace(
            self, full_name=full_name, uses_token=is_same_repository or self.is_trusted(full_name)
        )

    def _open_remote(self, mirror: Mirror) -> GitHubRemote:
        repository = self.repository_context.repository
        token_provider = repository.client.token_provider if self.uses_token else None
        if token_provider and self.full_name.lower() != repository.full_name.lower():
            token_provider = token_provider.derive_read_only_provider(self.full_name)
        return GitHubRemote(repository.client.endpoints, token_provider, self.full_name, mirror)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        """Suspend the run on an outage, and raise FetchError for any other failure."""
        with suspend_on_outage():
            try:
                yield
            except LfsServerUnavailable as error:
                raise GitHubUnavailable(str(error)) from error
            except GitHubUnavailable:
                raise
            except (GitHubError, FetchError) as error:
                auth_description = (
                    "with Proofbot's token"
                    if self.uses_token
                    else "without a token, because the default branch's `.gitmodules` omits it"
                )
                raise FetchError(
                    f"{self.full_name} was read {auth_description}. {error}"
                ) from error


def parse_repository_name(url: str, server_url: str) -> str | None:
    """Return `owner/name` if `url` is an HTTP, SSH or git URL on `server_url`."""
    server = urlsplit(server_url)
    host, authority = re.escape(server.hostname or ""), re.escape(server.netloc)
    prefix = rf"https?://(?:[\w.-]+@)?{authority}/|(?:ssh://git@|git://){host}/|git@{host}:/?"
    match = re.fullmatch(
        rf"(?ai)(?:{prefix})(\w[\w.-]*/(?!\.+(?:git)?/?$)[\w.-]+?)(?:\.git)?/?", url
    )
    return match[1] if match else None


def _is_submodule_of_default_branch(repository_context: RepositoryContext, full_name: str) -> bool:
    with suspend_on_outage():
        [commit] = repository_context.fetch_refs(
            f"refs/heads/{repository_context.repository.default_branch}"
        )
    root = _GitHubUpstream(
        repository_context, repository_context.repository.full_name, lambda _: True, True
    )
    return full_name.lower() in _walk_submodule_names(
        root, repository_context.mirror, commit, MAX_TRUSTED_DEPTH
    )


def _walk_submodule_names(
    parent: _GitHubUpstream, mirror: Mirror, commit: str, remaining_depth: int
) -> Iterator[str]:
    """Yield the names of `commit`'s submodules on this GitHub server, then nested ones."""
    children = [
        (child, submodule.commit)
        for submodule in list_submodules(mirror, commit)
        if isinstance(child := parent.open_submodule(submodule), _GitHubUpstream)
    ]
    yield from (child.full_name.lower() for child, _ in children)
    root_mirror = parent.repository_context.mirror
    for child, child_commit in children if remaining_depth else ():
        try:
            child_mirror = fetch_submodule_mirror(root_mirror, child, child_commit)
        except FetchError:
            continue
        yield from _walk_submodule_names(child, child_mirror, child_commit, remaining_depth - 1)
