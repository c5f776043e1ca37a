"""Creates checkouts and runs `setup` in them, or reuses a cached environment."""

import os
import posixpath
import secrets
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from filelock import FileLock

from bot.cancellation import CancellationToken
from bot.config.settings import Config
from bot.digests import compute_short_digest
from bot.git.diff import SUBMODULE_MODE, list_changes
from bot.git.snapshot import Snapshot, is_under_any
from bot.sandbox.command import NetworkPolicy, SandboxCommand, SandboxDirectories
from bot.sandbox.live_output import LineWriter, discard_line, open_live_output
from bot.workspace.access_tracker import AccessedPaths, AccessTracker
from bot.workspace.activation import Activation
from bot.workspace.checkout import Checkout, CheckoutContext, WorkspaceError, remove_directory
from bot.workspace.failure import SetupError, SetupFailure
from bot.workspace.provisioning import Provisions, provision_config
from bot.workspace.remote_cache import RemoteCache
from bot.workspace.sandbox_scripts import SetupOutputs
from bot.workspace.tools.store import ToolStore

SETUP_TIMEOUT_SEC = 1800
# Unpinned dependencies get new releases, so cached environments expire.
ENVIRONMENT_TTL_SEC = 24 * 3600
# How much of the base branch's history is searched for the tree of a cached environment.
MAX_BASE_COMMITS = 1000
MAX_CACHED_ENVIRONMENTS = 4
MANIFEST_FILENAME = "environment.json"


class SetupEnvironment(msgspec.Struct, frozen=True):
    """The inputs and outputs of a successful setup on `tree`."""

    tree: str
    accessed_paths: AccessedPaths = msgspec.field(default=AccessedPaths(), name="footprint")
    outputs: SetupOutputs = SetupOutputs()
    cache_scope: str = ""


@dataclass(frozen=True)
class PreparedCheckout:
    checkout: Checkout
    environment: SetupEnvironment | None = None
    failure: SetupFailure | None = None


@dataclass(frozen=True)
class SetupResources:
    """What a host provides for setup.

    A repository's runs share `environment_cache`, but not `scratch_directory`.
    """

    environment_cache: Path
    scratch_directory: Path
    tool_store: ToolStore
    remote_cache: RemoteCache = field(default_factory=RemoteCache)
    write_output: LineWriter = discard_line
    # The pull request or run whose unmerged code setup executes. Empty if that code is trusted.
    cache_scope: str = ""


class SetupRunner:
    """Provides the `tools`, `services` and `env` of `config`, and runs its `setup`."""

    def __init__(self, context: CheckoutContext, config: Config, resources: SetupResources) -> None:
        self.context = context
        self.scratch_directory = resources.scratch_directory
        self._config = config
        self._resources = resources
        self._environment_cache = resources.environment_cache
        self._build_lock = threading.Lock()
        self._provision_lock = threading.Lock()
        self._provisions: Provisions | None = None

    def prepare_checkout(self, snapshot: Snapshot, cancel: CancellationToken) -> PreparedCheckout:
        """Return a new checkout of `snapshot` in which only setup has run, and start its services.

        `Checkout.remove_directories` stops them.
        """
        directories = SandboxDirectories(self.scratch_directory / secrets.token_hex(6))
        try:
            prepared = self.prepare_checkout_at(directories, snapshot, cancel)
            failure = prepared.failure or prepared.checkout.start_services(cancel)
        except BaseException:
            remove_directory(directories.root)
            raise
        return replace(prepared, failure=failure)

    @contextmanager
    def open_checkout(
        self, snapshot: Snapshot, cancel: CancellationToken
    ) -> Iterator[PreparedCheckout]:
        """Yield the result of `prepare_checkout`, and remove the checkout on exit."""
        prepared = self.prepare_checkout(snapshot, cancel)
        try:
            yield prepared
        finally:
            prepared.checkout.remove_directories()

    def prepare_checkout_at(
        self, directories: SandboxDirectories, snapshot: Snapshot, cancel: CancellationToken
    ) -> PreparedCheckout:
        """Return a new checkout in `directories`, whose services start when they are needed."""
        checkout = Checkout(self.context, directories)
        checkout.remove_directories()
        prepared = PreparedCheckout(checkout)
        try:
            provisions = self.ensure_provisions(cancel)
        except SetupError as error:
            checkout.activation = Activation(env=self._config.env)
            prepared = replace(prepared, failure=error.failure)
        else:
            checkout.activation = provisions.activation
            if self._config.setup:
                prepared = self._install_environment(checkout, snapshot, cancel)
            checkout.attach_services(provisions.servers)
        checkout.restore_snapshot(snapshot, cancel)
        return prepared

    def ensure_provisions(self, cancel: CancellationToken) -> Provisions:
        """Install the config's tools and services on the first call. Raise SetupError."""
        with self._provision_lock:
            if self._provisions is None:
                self._resources.remote_cache.restore_downloads()
                tool_store = self._resources.tool_store
                self._provisions = provision_config(self._config, tool_store, cancel)
            return self._provisions

    def can_reuse_environment(self, environment: SetupEnvironment, tree: str) -> bool:
        """Return whether setup on `tree` would produce the same result as `environment`."""
        setup_script = "\n".join(self._config.setup)
        return not any(
            environment.accessed_paths.is_affected_by(change)
            or is_under_any(change.path, environment.outputs.paths)
            or SUBMODULE_MODE in (change.old_entry[:6], change.new_entry[:6])
            or posixpath.basename(change.path) in (".gitattributes", ".gitmodules")
            or posixpath.basename(change.path) in setup_script
            for change in list_changes(self.context.mirror, environment.tree, tree)
        )

    def _install_environment(
        self, checkout: Checkout, snapshot: Snapshot, cancel: CancellationToken
    ) -> PreparedCheckout:
        if not self.context.sandbox.is_relocatable:
            return self._build_environment(checkout, snapshot, cancel)
        with self._build_lock:
            environment = self._restore_from_cache(checkout, snapshot)
            while not environment and self._resources.remote_cache.restore_environments():
                environment = self._restore_from_cache(checkout, snapshot)
            if environment:
                return PreparedCheckout(checkout, environment)
            prepared = self._build_environment(checkout, snapshot, cancel)
            is_complete = not self.context.fetcher.fetch_content(snapshot.tree).fetch_errors
            if prepared.environment and is_complete:
                self._save_to_cache(checkout, prepared.environment)
            return prepared

    def _build_environment(
        self, checkout: Checkout, snapshot: Snapshot, cancel: CancellationToken
    ) -> PreparedCheckout:
        # Omit uncommitted files, because setup has network access and checks use its outputs.
        checkout.restore_snapshot(strip_uncommitted_files(snapshot), cancel)
        access_tracker = AccessTracker(checkout.directories.work)
        failure = None
        for script in self._config.setup:
            with open_live_output(self._resources.write_output, script) as on_output:
                command = SandboxCommand(
                    f"set -eo pipefail; {script}",
                    timeout_sec=SETUP_TIMEOUT_SEC,
                    network_policy=NetworkPolicy(allow_public=True),
                    on_output=on_output,
                )
                result = checkout.run_command(command, cancel)
            if result.exit_code:
                failure = SetupFailure(script, result)
                break
        accessed_paths = access_tracker.collect_accessed_paths()
        checkout.setup_outputs = outputs = checkout.list_untracked(cancel)
        environment = SetupEnvironment(
            snapshot.tree, accessed_paths, outputs, self._resources.cache_scope
        )
        return PreparedCheckout(checkout, None if failure else environment, failure)

    def _compute_cache_key(self, checkout: Checkout) -> str:
        """The key has the tags because build tools derive the version from them."""
        tags = self.context.fetcher.fetch_tags()
        sandbox_inputs = (self.context.network_policy, os.environ.get("PATH"), checkout.activation)
        return compute_short_digest(repr((self._config.setup, sandbox_inputs, tags)))

    def _is_trusted(self, environment: SetupEnvironment, snapshot: Snapshot) -> bool:
        """Return whether this scope built `environment`, or the base branch has had its tree.

        `can_reuse_environment` is not enough, because setup can hide some of its reads. Nor is
        ancestry: a merge includes a pull request's early commits, which nobody may have reviewed.
        """
        if environment.cache_scope in ("", self._resources.cache_scope):
            return True
        base_trees = self.context.mirror.git.read_output(
            "log", "--first-parent", "--format=%T", f"-n{MAX_BASE_COMMITS}", snapshot.base_commit
        )
        return environment.tree in base_trees.split()

    def _restore_from_cache(
        self, checkout: Checkout, snapshot: Snapshot
    ) -> SetupEnvironment | None:
        pattern = f"{self._compute_cache_key(checkout)}-*/{MANIFEST_FILENAME}"
        with self._create_cache_lock():
            for manifest in self._environment_cache.glob(pattern):
                environment = msgspec.json.decode(manifest.read_bytes(), type=SetupEnvironment)
                is_fresh = time.time() - manifest.stat().st_mtime < ENVIRONMENT_TTL_SEC
                is_available = is_fresh and self.context.mirror.has_objects(environment.tree)
                if (
                    is_available
                    and self._is_trusted(environment, snapshot)
                    and self.can_reuse_environment(environment, snapshot.tree)
                ):
                    _copy_directory(manifest.parent, checkout.directories.root)
                    checkout.setup_outputs = environment.outputs
                    return environment
        return None

    def _save_to_cache(self, checkout: Checkout, environment: SetupEnvironment) -> None:
        with self._create_cache_lock():
            newest_first = sorted(
                self._environment_cache.glob("*-*"),
                key=lambda directory: -directory.stat().st_mtime,
            )
            for directory in newest_first[MAX_CACHED_ENVIRONMENTS - 1 :]:
                (directory / MANIFEST_FILENAME).unlink(missing_ok=True)
                remove_directory(directory)
            name = f"{self._compute_cache_key(checkout)}-{secrets.token_hex(4)}"
            directory = self._environment_cache / name
            try:
                _copy_directory(checkout.directories.root, directory)
                # The manifest is written last and atomically, so that a partial copy is never used.
                (directory / "new").write_bytes(msgspec.json.encode(environment))
                shutil.move(directory / "new", directory / MANIFEST_FILENAME)
            except WorkspaceError, OSError:  # The disk may be full, and the cache is optional.
                remove_directory(directory)

    def _create_cache_lock(self) -> FileLock:
        self._environment_cache.mkdir(parents=True, exist_ok=True)
        return FileLock(self._environment_cache / "lock")


def strip_uncommitted_files(snapshot: Snapshot) -> Snapshot:
    """Return `snapshot` with only the files of its commit."""
    return Snapshot(snapshot.commit, snapshot.tree, snapshot.tree, snapshot.base_commit)


def _copy_directory(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    result = subprocess.run(
        ["cp", "-a", source, target], capture_output=True, text=True, check=False
    )
    if result.returncode:
        raise WorkspaceError(f"Cannot copy the setup environment: {result.stderr.strip()[:500]}")
