"""The interface to the repository that has a mirror's tags, submodules and LFS objects."""

from collections.abc import Sequence
from typing import Protocol

from bot.git.lfs import LfsPointer
from bot.git.mirror import Mirror
from bot.git.submodules import Submodule


class Upstream(Protocol):
    """One repository, and the credentials to use for it. Every method may raise FetchError."""

    @property
    def location(self) -> str:
        """The repository's URL or path, which identifies its cache."""

    def fetch_commit(self, mirror: Mirror, commit: str) -> None:
        """Fetch `commit` without its history."""

    def fetch_lfs_objects(
        self, mirror: Mirror, pointers: Sequence[LfsPointer], endpoint: str
    ) -> None:
        """Cache the available objects. `endpoint` is `lfs.url` from `.lfsconfig`, or empty."""

    def open_submodule(self, submodule: Submodule) -> Upstream:
        """Return the repository from which `submodule` may be fetched."""


class RootUpstream(Upstream, Protocol):
    """The repository that a run works on."""

    def fetch_tags(self, mirror: Mirror) -> None:
        """Make the mirror's tags match, and fetch the history that `git describe` needs."""
