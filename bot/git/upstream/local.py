"""A user's own repository as the source of tags, submodules and LFS objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bot.git.command import FetchError, GitError
from bot.git.lfs import LfsPointer, store_lfs_object
from bot.git.mirror import Mirror
from bot.git.repository_reader import RepositoryReader
from bot.git.submodules import Submodule
from bot.git.upstream.protocol import Upstream
from bot.git.upstream.public import PublicUpstream
from bot.git.user_checkout import UserCheckout, build_local_remote

CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class LocalUpstream:
    """`directory` is a working tree or a git directory. `fallback` has the commits it lacks."""

    directory: Path
    fallback: PublicUpstream | None = None

    @property
    def location(self) -> str:
        return str(self.directory)

    def fetch_tags(self, mirror: Mirror) -> None:
        # If the checkout was deleted, the run keeps the tags that were last fetched.
        if (self.directory / ".git").exists():
            UserCheckout(self.directory).copy_tags_to(mirror)

    def fetch_commit(self, mirror: Mirror, commit: str) -> None:
        try:
            mirror.fetch_without_history("checkout", commit, build_local_remote(self.directory))
        except GitError:
            self._fetch_from_fallback(mirror, commit)

    def fetch_lfs_objects(
        self, mirror: Mirror, pointers: Sequence[LfsPointer], endpoint: str
    ) -> None:
        objects_directory = self._open_reader().get_lfs_directory()
        sources = {pointer: pointer.get_path(objects_directory) for pointer in pointers}
        available = {pointer: source for pointer, source in sources.items() if source.is_file()}
        for pointer, source in available.items():
            with source.open("rb") as file:
                store_lfs_object(mirror, pointer, iter(partial(file.read, CHUNK_BYTES), b""))
        if len(available) < len(sources):
            raise FetchError("Your checkout lacks the LFS object. Run `git lfs fetch`.")

    def open_submodule(self, submodule: Submodule) -> Upstream:
        reader = self._open_reader()
        fallback = PublicUpstream(submodule.resolve_url(reader.get_origin_url()))
        if directory := reader.find_submodule(submodule.name, submodule.path):
            return LocalUpstream(directory, fallback)
        if not fallback.location.startswith("https://"):
            raise FetchError(
                "It is not initialized. Run `git submodule update --init --recursive`."
            )
        return fallback

    def _fetch_from_fallback(self, mirror: Mirror, commit: str) -> None:
        message = f"Your checkout lacks commit {commit[:12]}. Run `git fetch` in the submodule."
        if self.fallback is None:
            raise FetchError(message)
        try:
            self.fallback.fetch_commit(mirror, commit)
        except FetchError as error:
            raise FetchError(f"{message} {error}") from error

    def _open_reader(self) -> RepositoryReader:
        if not self.directory.is_dir():
            raise FetchError(f"The checkout {self.directory} no longer exists.")
        return RepositoryReader(self.directory)
