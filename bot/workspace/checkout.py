"""A working tree in the sandbox. Content enters by restore, and leaves only by capture."""

import os
import re
import secrets
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, suppress
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from bot.cancellation import CancellationToken, spawn_thread
from bot.errors import ProofbotError
from bot.git.command import GitError
from bot.git.diff import list_changes
from bot.git.external_content import ContentFetcher
from bot.git.mirror import Mirror
from bot.git.snapshot import UNCOMMITTED_DIRECTORIES, Snapshot, is_under_any
from bot.sandbox.command import (
    CommandResult,
    NetworkPolicy,
    Sandbox,
    SandboxCommand,
    SandboxDirectories,
)
from bot.workspace.activation import Activation, find_setup_activation
from bot.workspace.change_detector import ChangeDetector
from bot.workspace.discarded_changes import parse_discarded_changes, revert_unfetchable_changes
from bot.workspace.failure import SetupFailure
from bot.workspace.sandbox_scripts import (
    SCRIPTS_DIRECTORY,
    SetupOutputs,
    build_capture_script,
    build_restore_script,
    build_script,
)
from bot.workspace.services.group import (
    PerCommandServiceGroup,
    PersistentServiceGroup,
    ServiceGroup,
)
from bot.workspace.services.launcher import Server, ServiceLauncher

MAX_PACK_BYTES = 100 * 2**20
REMOVAL_TIMEOUT_SEC = 1
CAPTURED_REFS = ("HEAD", "MERGE_HEAD", "refs/stash")


class WorkspaceError(ProofbotError):
    """A workspace's changes cannot be recorded. The node fails, and the run can be retried."""


@dataclass(frozen=True)
class CheckoutContext:
    """The dependencies and settings that all checkouts of a run share."""

    mirror: Mirror
    fetcher: ContentFetcher
    sandbox: Sandbox
    network_policy: NetworkPolicy
    branch: str
    base_branch: str
    run_directory: str


@dataclass
class Checkout:
    context: CheckoutContext
    directories: SandboxDirectories
    setup_outputs: SetupOutputs = field(default_factory=SetupOutputs)
    activation: Activation = field(default_factory=Activation)
    _service_group: ServiceGroup | None = field(default=None, init=False)
    _change_detector: ChangeDetector = field(default_factory=ChangeDetector, init=False)

    @property
    def workdir(self) -> str:
        return self.context.sandbox.get_workdir(self.directories)

    def run_command(self, command: SandboxCommand, cancel: CancellationToken) -> CommandResult:
        if not command.uses_environment:
            return self.run_without_activation(command, cancel)
        if self._service_group:
            return self._service_group.run_with_services(command, cancel)
        return self._run_with_activation(command, cancel)

    def attach_services(self, servers: Sequence[Server]) -> None:
        """Give later commands the `servers`. They start with the first command that uses them."""
        if not servers:
            return
        sandbox, run_command = self.context.sandbox, self._run_with_activation
        launcher = ServiceLauncher(servers, self.workdir, self.directories.root / "services")
        if sandbox.can_share_network:
            open_network = partial(sandbox.open_shared_network, self.context.network_policy)
            self._service_group = PersistentServiceGroup(launcher, run_command, open_network)
        else:
            self._service_group = PerCommandServiceGroup(launcher, run_command)

    def start_services(self, cancel: CancellationToken) -> SetupFailure | None:
        """Start the services now, and return the failure of one that does not become ready."""
        return self._service_group.start_services(cancel) if self._service_group else None

    def stop_services(self) -> None:
        if self._service_group:
            self._service_group.stop_services()

    def run_without_activation(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        return self.context.sandbox.run_command(
            self.directories, self._add_network_and_mounts(command), cancel
        )

    def start_process(
        self, command: SandboxCommand
    ) -> AbstractContextManager[subprocess.Popen[bytes]]:
        return self.context.sandbox.start_process(
            self.directories,
            self._add_network_and_mounts(self.activation.apply_to_command(command)),
        )

    def restore_snapshot(self, snapshot: Snapshot, cancel: CancellationToken) -> None:
        context = self.context
        head = snapshot.refs.get("HEAD", snapshot.commit)
        refs = {
            f"refs/remotes/origin/{context.base_branch}": snapshot.base_commit,
            f"refs/heads/{context.base_branch}": snapshot.base_commit,
            f"refs/heads/{context.branch}": head,
        } | {
            name: object_id for name, object_id in snapshot.refs.items() if name.startswith("refs/")
        }
        fork_point = (
            context.mirror.find_merge_base(snapshot.commit, snapshot.base_commit)
            or snapshot.base_commit
        )
        context.fetcher.record_disabled_submodules(fork_point, snapshot.tree)
        script = build_restore_script(
            context.mirror,
            context.fetcher,
            snapshot,
            self.setup_outputs,
            branch=context.branch,
            run_directory=context.run_directory,
            is_reused="yes" if self._git_directory.exists() else "",
            ref_updates="".join(f"update {name} {object_id}\n" for name, object_id in refs.items()),
        )
        self._run_internal_command(SandboxCommand(script, split_stderr=True), cancel)

    def capture_snapshot(
        self, before: Snapshot, cancel: CancellationToken
    ) -> tuple[Snapshot, bytes]:
        """Import the checkout's state into the mirror. Return its snapshot and a pack of it.

        The pack contains only the objects that `before` lacks.
        """
        stat_index = self._change_detector.scan_directory(self.directories.work)
        if self._change_detector.is_unchanged(stat_index, before):
            return before, b""
        mirror = self.context.mirror
        script = build_capture_script(mirror, before, self.setup_outputs)
        with tempfile.TemporaryFile(dir=self.directories.root) as sink:
            self._run_internal_command(SandboxCommand(script, stdout_sink=sink), cancel)
            sink.seek(0)
            *refs, workspace_tree = (
                sink.readline(41).decode("ascii", "replace").strip() for _ in range(4)
            )
            listing, _, pack = sink.read(2 * MAX_PACK_BYTES).partition(b"\0\0")
        if len(pack) > MAX_PACK_BYTES:
            raise WorkspaceError(
                f"One command added over {MAX_PACK_BYTES >> 20} MiB of files that git does not "
                "ignore. List build output in .gitignore."
            )
        changed_refs = {
            name: object_id
            for name, object_id in zip(CAPTURED_REFS, refs, strict=True)
            if object_id
        }
        if changed_refs.get("HEAD") == before.commit:
            del changed_refs["HEAD"]
        discarded_paths = before.discarded_paths | parse_discarded_changes(listing)
        after = replace(
            before,
            workspace_tree=workspace_tree,
            refs=changed_refs,
            discarded_paths=discarded_paths,
        )
        if after != before:
            self._import_pack(after, pack)
            self._reject_setup_output_changes(after)
        if after.workspace_tree != before.workspace_tree:
            after = revert_unfetchable_changes(mirror, self.context.fetcher, before, after)
        if after.workspace_tree != workspace_tree:
            pack = mirror.pack_objects(after.object_ids - before.object_ids, before.object_ids)
        self._change_detector.set_baseline(stat_index, after)
        return after, pack

    def list_untracked(self, cancel: CancellationToken) -> SetupOutputs:
        script = build_script(SCRIPTS_DIRECTORY / "list_untracked.sh")
        listing = self._run_internal_command(
            SandboxCommand(script, max_captured_bytes=2**24, split_stderr=True), cancel
        )
        paths, empty_directories = [], []
        for path in (entry.rstrip("/") for entry in listing.split("\0")[:-1]):
            if is_under_any(path, UNCOMMITTED_DIRECTORIES):
                continue
            if directories := _list_empty_tree(self.directories.work / path):
                empty_directories += [
                    str(directory.relative_to(self.directories.work)) for directory in directories
                ]
            else:
                paths.append(path)
        return SetupOutputs(tuple(paths), tuple(empty_directories))

    def get_change_times(self, paths: Iterable[str]) -> dict[str, int]:
        """Return the ctime of each of `paths` that exists and resolves inside the checkout."""
        work_directory = self.directories.work.resolve()
        change_times = {}
        for path in paths:
            with suppress(OSError):
                file = Path(os.path.realpath(work_directory / path, strict=True))
                if file.is_relative_to(work_directory):
                    change_times[path] = file.lstat().st_ctime_ns
        return change_times

    def remove_directories(self) -> None:
        self.stop_services()
        remove_directory_in_background(self.directories.root)

    @property
    def _git_directory(self) -> Path:
        return self.directories.root / "git"

    def _run_with_activation(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        setup_activation = find_setup_activation(
            command.cwd, self.setup_outputs.paths, self.directories.work, self.workdir
        )
        activated_command = (setup_activation | self.activation).apply_to_command(command)
        return self.run_without_activation(activated_command, cancel)

    def _import_pack(self, snapshot: Snapshot, pack: bytes) -> None:
        object_ids = [snapshot.workspace_tree, *snapshot.refs.values()]
        try:
            if pack:
                self.context.mirror.unpack_objects(pack)
        except GitError as error:
            raise WorkspaceError(f"Git rejected the workspace's objects: {error}") from error
        is_well_formed = all(re.fullmatch(r"[0-9a-f]{40}", object_id) for object_id in object_ids)
        typed_revisions = [
            f"{snapshot.workspace_tree}:",
            *(f"{object_id}^{{commit}}" for object_id in snapshot.refs.values()),
        ]
        if not (is_well_formed and self.context.mirror.has_objects(*typed_revisions)):
            raise WorkspaceError("The workspace's git directory is corrupt.")

    def _reject_setup_output_changes(self, snapshot: Snapshot) -> None:
        """Raise WorkspaceError if `snapshot` would commit a setup output.

        capture.sh excludes them, but a submodule's config can run code while it does.
        """
        outputs = self.setup_outputs.paths
        if not outputs:
            return
        for change in list_changes(self.context.mirror, snapshot.tree, snapshot.workspace_tree):
            if is_under_any(change.path, outputs) and not snapshot.is_excluded_from_commits(change):
                raise WorkspaceError(f"{change.path!r} is a setup output and cannot be committed.")

    def _add_network_and_mounts(self, command: SandboxCommand) -> SandboxCommand:
        network_policy = replace(
            self.context.network_policy, allow_public=command.network_policy.allow_public
        )
        return replace(
            command,
            network_policy=network_policy,
            readable_paths=[self.context.mirror.objects_directory, *command.readable_paths],
        )

    def _run_internal_command(self, command: SandboxCommand, cancel: CancellationToken) -> str:
        self._git_directory.mkdir(parents=True, exist_ok=True)
        mounted_command = replace(
            command,
            env={"store": str(self._git_directory)},
            readable_paths=[self.context.mirror.objects_directory],
            writable_paths=[self._git_directory],
        )
        result = self.context.sandbox.run_command(self.directories, mounted_command, cancel)
        if result.exit_code:
            raise WorkspaceError(f"git failed in the workspace: {result.stderr.strip()}")
        return result.output


def remove_directory(directory: Path) -> None:
    """Delete `directory` with `rm`. `shutil.rmtree` would wait for the GIL at every file."""
    # Go's module cache, for example, has directories that their owner cannot write.
    script = 'rm -rf -- "$0" || { chmod -R -- u+rwx "$0"; rm -rf -- "$0"; }'
    if directory.exists():
        subprocess.run(["sh", "-c", script, directory], stdout=DEVNULL, stderr=DEVNULL, check=False)


def remove_directory_in_background(directory: Path) -> None:
    """Rename `directory`, then delete it in a thread, because that can take many seconds."""
    with suppress(FileNotFoundError):
        directory_to_delete = directory.rename(
            directory.with_name(f"abandoned-{secrets.token_hex(6)}")
        )
        wait([spawn_thread(partial(remove_directory, directory_to_delete))], REMOVAL_TIMEOUT_SEC)


def _list_empty_tree(root: Path) -> list[Path]:
    """Return `root` and its subdirectories if none of them contains a file, or else nothing."""
    directories = []
    for directory, _, file_names in root.walk() if not root.is_symlink() else ():
        if file_names:
            return []
        directories.append(directory)
    return directories
