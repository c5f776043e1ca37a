"""Decides what a job restores from the Actions cache, and what it saves.

Setup runs a pull request's code, so each topic has its own scope: a directory and an entry for its
setup results. A topic also reads the default branch's entry, which only `cache_refresh` writes.
This does not rely on which of GitHub's own scopes an event may write. Tools and Git LFS objects
have no scope, because they are verified by hash and no sandbox can write them.
"""

import threading
from collections.abc import Callable
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from bot.action.cache_store import CachedDirectory, CacheStore, log_cache_errors
from bot.bots.keys import get_run_topic_key
from bot.engine.run_context import RunServices
from bot.git.mirror import Mirror
from bot.workspace.remote_cache import RemoteCache
from bot.workspace.setup import ENVIRONMENT_TTL_SEC, MANIFEST_FILENAME, SetupEnvironment
from bot.workspace.tools.store import SOLUTION_TTL_SEC

DEFAULT_BRANCH_SCOPE = "default"
LFS_OBJECT_TTL_SEC = 30 * 24 * 3600
LFS_OBJECT_PATTERNS = ("lfs/??/??/*", "modules/*/objects/lfs/??/??/*")
TOOL_PATTERNS = ("prefixes/*", "solutions/*.json")
# The trees on which setup ran. A new mirror lacks them after a force push or an agent's edit.
TREES_FILENAME = "trees.pack"


class JobCache:
    """Attaches a `RemoteCache` to each run's services, and remembers what it has restored."""

    def __init__(self, store: CacheStore) -> None:
        self.store = store
        self._lock = threading.Lock()
        self._restored_downloads: dict[CachedDirectory, list[Path]] = {}
        self._scope_caches: dict[str, _ScopeCache] = {}

    def attach_topic_cache(self, services: RunServices, scratch_name: str) -> RunServices:
        """`scratch_name` is a run's id, or a digest that identifies a bot's workspace."""
        scope = f"topic-{get_run_topic_key(scratch_name) or scratch_name}"
        return self._attach_cache(services, scope, [scope, DEFAULT_BRANCH_SCOPE])

    def attach_default_branch_cache(self, services: RunServices, _scratch_name: str) -> RunServices:
        """Restore no setup result, so that the saved one has its full time to live."""
        return self._attach_cache(services, DEFAULT_BRANCH_SCOPE, [])

    def save_new_items(self) -> None:
        for directory, restored_items in self._restored_downloads.items():
            if set(items := directory.list_items()) - set(restored_items):
                self.store.save_items(directory, items)
        for scope_cache in self._scope_caches.values():
            scope_cache.save_new_environments()

    def _attach_cache(self, services: RunServices, scope: str, sources: list[str]) -> RunServices:
        root = services.environment_cache / scope
        restore_downloads = partial(self._restore_downloads, services)
        cache = self._scope_caches.setdefault(
            scope, _ScopeCache(self.store, services.mirror, root, sources, restore_downloads)
        )
        return replace(services, environment_cache=root, remote_cache=cache)

    def _restore_downloads(self, services: RunServices) -> None:
        objects_directory = services.mirror.objects_directory
        with self._lock:
            for directory in (
                CachedDirectory("tools", services.tools_directory, TOOL_PATTERNS, SOLUTION_TTL_SEC),
                CachedDirectory("lfs", objects_directory, LFS_OBJECT_PATTERNS, LFS_OBJECT_TTL_SEC),
            ):
                if directory not in self._restored_downloads:
                    self._restored_downloads[directory] = self.store.restore_items(directory)


@dataclass
class _ScopeCache(RemoteCache):
    """The setup results in `root`. Each miss restores the entry of the next of `source_scopes`."""

    store: CacheStore
    mirror: Mirror
    root: Path
    source_scopes: list[str]
    restore_job_downloads: Callable[[], None]
    _restored_items: set[Path] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def restore_downloads(self) -> None:
        self.restore_job_downloads()

    def restore_environments(self) -> bool:
        with self._lock:
            if not self.source_scopes:
                return False
            directory = self._describe_directory(self.source_scopes.pop(0))
            self._restored_items.update(self.store.restore_items(directory))
            if (pack_file := self.root / TREES_FILENAME).exists():
                with log_cache_errors(f"restore {directory.name}"):
                    self.mirror.unpack_objects(pack_file.read_bytes())
                pack_file.unlink()
            return True

    def save_new_environments(self) -> None:
        manifests = [
            manifest
            for manifest in self.root.glob(f"*/{MANIFEST_FILENAME}")
            if manifest.parent not in self._restored_items
        ]
        if not manifests:
            return
        directory = self._describe_directory(self.root.name)
        with log_cache_errors(f"save {directory.name}"):
            trees = [
                msgspec.json.decode(manifest.read_bytes(), type=SetupEnvironment).tree
                for manifest in manifests
            ]
            pack_file = self.root / TREES_FILENAME
            pack_file.write_bytes(self.mirror.pack_objects(trees, ()))
            self.store.save_items(directory, [pack_file, *(path.parent for path in manifests)])

    def _describe_directory(self, scope: str) -> CachedDirectory:
        return CachedDirectory(f"setup-{scope}", self.root, ("*",), ENVIRONMENT_TTL_SEC)
