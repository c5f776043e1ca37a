"""Fetches what a tree refers to but does not contain: submodule commits and LFS objects."""

import posixpath
import threading
from dataclasses import dataclass, field

from bot.digests import compute_short_digest
from bot.git.command import FetchError
from bot.git.lfs import list_attribute_files, list_lfs_pointers
from bot.git.mirror import Mirror
from bot.git.submodules import Submodule, list_disabled_submodules, list_submodules
from bot.git.upstream.protocol import RootUpstream, Upstream
from bot.masking import mask_secrets

MAX_SUBMODULES = 500
MAX_LFS_BYTES = 10 * 2**30
MAX_CAUSE_CHARS = 300


@dataclass(frozen=True)
class SubmoduleCheckout:
    """`path` is relative to the root repository. `mirror` is None if the directory stays empty."""

    path: str
    commit: str
    mirror: Mirror | None


@dataclass
class ExternalContent:
    # A parent precedes its nested submodules.
    submodules: list[SubmoduleCheckout] = field(default_factory=list)
    # The cause for each submodule or LFS file that could not be fetched, by path.
    fetch_errors: dict[str, str] = field(default_factory=dict)
    lfs_bytes: int = 0


class ContentFetcher:
    """Shared by a run's threads. It fetches the tags once, and attempts each commit once."""

    def __init__(self, mirror: Mirror, upstream: RootUpstream) -> None:
        self._mirror = mirror
        self._upstream = upstream
        self._lock = threading.Lock()
        self._tags: dict[str, str] | None = None
        self._contents: dict[str, ExternalContent] = {}
        self._submodules: dict[tuple[str, Submodule], tuple[Mirror, Upstream] | FetchError] = {}

    def fetch_tags(self) -> dict[str, str]:
        """Return each tag's object id, by its full ref name."""
        with self._lock:
            if self._tags is None:
                self._upstream.fetch_tags(self._mirror)
                self._tags = self._mirror.list_tags()
            return self._tags

    def fetch_content(self, tree: str) -> ExternalContent:
        with self._lock:
            if tree not in self._contents:
                content = ExternalContent()
                self._add_repository(content, self._mirror, self._upstream, tree, "")
                self._contents[tree] = content
            return self._contents[tree]

    def record_disabled_submodules(self, base: str, tree: str) -> None:
        """Record a fetch error for each submodule of `base` that `tree` leaves empty."""
        paths = list_disabled_submodules(self._mirror, base, tree)
        if not paths:
            return
        cause = (
            f"The change leaves the submodule `{paths[0]}` empty: `.gitmodules` has no `url` for "
            "it, or has `update = none`."
        )
        content = self.fetch_content(tree)
        # A verdict depends on the missing paths that changed, which may be only `.gitmodules`.
        content.fetch_errors = content.fetch_errors | dict.fromkeys([".gitmodules", *paths], cause)

    def _add_repository(
        self, content: ExternalContent, mirror: Mirror, upstream: Upstream, tree: str, prefix: str
    ) -> None:
        self._add_lfs_objects(content, mirror, upstream, tree, prefix)
        for submodule in list_submodules(mirror, tree):
            path = posixpath.join(prefix, submodule.path)
            if len(content.submodules) >= MAX_SUBMODULES:
                content.fetch_errors[path] = f"The repository has over {MAX_SUBMODULES} submodules."
                return
            key = (upstream.location, submodule)
            if submodule.url and key not in self._submodules:
                self._submodules[key] = self._fetch_submodule(upstream, submodule)
            result = self._submodules.get(key)
            if isinstance(result, tuple):
                content.submodules.append(SubmoduleCheckout(path, submodule.commit, result[0]))
                self._add_repository(content, *result, submodule.commit, path)
                continue
            content.submodules.append(SubmoduleCheckout(path, submodule.commit, None))
            if result:
                content.fetch_errors[path] = _format_cause(result)

    def _fetch_submodule(
        self, parent: Upstream, submodule: Submodule
    ) -> tuple[Mirror, Upstream] | FetchError:
        """Return the submodule's mirror and upstream, or the error, so that it is cached too."""
        try:
            upstream = parent.open_submodule(submodule)
            return fetch_submodule_mirror(self._mirror, upstream, submodule.commit), upstream
        except FetchError as error:
            return error

    def _add_lfs_objects(
        self, content: ExternalContent, mirror: Mirror, upstream: Upstream, tree: str, prefix: str
    ) -> None:
        pointers = list_lfs_pointers(mirror, tree)
        content.lfs_bytes += sum(pointer.size for pointer in set(pointers.values()))
        uncached = {
            path: pointer
            for path, pointer in pointers.items()
            if not pointer.get_path(mirror.lfs_directory).exists()
        }
        cause = "The LFS server does not have the object."
        if content.lfs_bytes > MAX_LFS_BYTES:
            cause = f"The repository's LFS files exceed {MAX_LFS_BYTES >> 30} GiB."
        elif uncached:
            endpoint = mirror.read_config(tree, ".lfsconfig").get("lfs.url", "")
            try:
                upstream.fetch_lfs_objects(mirror, list({*uncached.values()}), endpoint)
            except FetchError as error:
                cause = _format_cause(error)
        for path, pointer in uncached.items():
            if not pointer.get_path(mirror.lfs_directory).exists():
                content.fetch_errors[posixpath.join(prefix, path)] = cause


def fetch_submodule_mirror(root_mirror: Mirror, upstream: Upstream, commit: str) -> Mirror:
    """Return the mirror of the submodule at `upstream`, after fetching `commit` if it is absent."""
    mirror = root_mirror.open_submodule_mirror(upstream.location)
    if not mirror.has_fetched(commit):
        upstream.fetch_commit(mirror, commit)
    return mirror


def compute_attributes_digest(mirror: Mirror, tree: str) -> str:
    """Return a digest of the tree's `.gitattributes` files, or an empty string if it has none."""
    attribute_files = list_attribute_files(mirror, tree)
    return compute_short_digest(repr(attribute_files), 64) if attribute_files else ""


def _format_cause(error: FetchError) -> str:
    return " ".join(mask_secrets(str(error)).split())[:MAX_CAUSE_CHARS]
