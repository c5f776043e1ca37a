"""The workspace of one branch of a run: a snapshot, and a checkout that is created on demand."""

import posixpath
from collections.abc import Iterable
from contextlib import AbstractContextManager
from copy import replace
from subprocess import Popen

import msgspec

from bot.cancellation import CancellationToken
from bot.digests import compute_short_digest
from bot.git.commits import CommitBuilder
from bot.git.snapshot import Snapshot
from bot.sandbox.command import CommandResult, SandboxCommand, SandboxDirectories
from bot.workspace.checkout import Checkout, WorkspaceError
from bot.workspace.failure import SetupError, SetupFailure
from bot.workspace.pack_archive import PackArchive
from bot.workspace.sandbox_scripts import SetupOutputs
from bot.workspace.setup import PreparedCheckout, SetupEnvironment, SetupRunner

MAX_READ_BYTES = 10 * 2**20
SAVED_CHECKOUT_FILENAME = "parked"


class SavedCheckout(msgspec.Struct, frozen=True):
    """The state of an idle checkout, which is saved next to it when its run is suspended."""

    snapshot: Snapshot
    environment: SetupEnvironment | None
    setup_outputs: SetupOutputs
    # The tools that the setup outputs refer to.
    path_prefix: tuple[str, ...] = ()


class Workspace:
    """Not thread-safe. The checkout is updated to `snapshot` only when a command runs."""

    def __init__(
        self,
        name: str,
        snapshot: Snapshot,
        setup_runner: SetupRunner,
        commit_builder: CommitBuilder,
        pack_archive: PackArchive,
    ) -> None:
        self.snapshot = snapshot
        self._used_by_agent = self._may_contain_secret = False
        self._setup_runner = setup_runner
        self._commit_builder = commit_builder
        self._pack_archive = pack_archive
        self._directories = SandboxDirectories(
            setup_runner.scratch_directory / compute_short_digest(name, 12)
        )
        self._prepared: PreparedCheckout | None = None
        # The checkout's content, or None until a command's changes are captured.
        self._disk_snapshot: Snapshot | None = None
        self._is_dirty = False
        self._change_times: dict[str, int] = {}

    @property
    def workdir(self) -> str:
        return self._setup_runner.context.sandbox.get_workdir(self._directories)

    def run_command(self, command: SandboxCommand, cancel: CancellationToken) -> CommandResult:
        return self._ensure_checkout(cancel).run_command(command, cancel)

    def run_read_only_command(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult:
        """Run an internal `command` that writes nothing, so that no capture is needed."""
        was_dirty = self._is_dirty
        result = self.run_command(command, cancel)
        if not was_dirty:
            self._disk_snapshot, self._is_dirty = self.snapshot, False
        return result

    def prepare_checkout(self, cancel: CancellationToken) -> None:
        """Update the checkout for a process that is already running in it."""
        self._ensure_checkout(cancel)

    def find_setup_failure(self, cancel: CancellationToken) -> SetupFailure | None:
        """Create the checkout, and return the failure of its setup or of a service, if any."""
        self.prepare_checkout(cancel)
        self.capture_snapshot(cancel)
        assert self._prepared
        return self._prepared.failure or self._prepared.checkout.start_services(cancel)

    def start_process(
        self, command: SandboxCommand, cancel: CancellationToken
    ) -> AbstractContextManager[Popen[bytes]]:
        return self._ensure_checkout(cancel).start_process(command)

    def capture_snapshot(self, cancel: CancellationToken) -> Snapshot:
        """Store the changes that commands made since the last capture, and return the snapshot."""
        if self._prepared and self._is_dirty:
            checkout = self._prepared.checkout
            snapshot, pack = checkout.capture_snapshot(self.snapshot, cancel)
            self._pack_archive.save_pack(pack)
            change_times = checkout.get_change_times(snapshot.write_counts)
            written_paths = {
                path
                for path, change_time in change_times.items()
                if change_time != self._change_times.get(path)
            }
            write_counts = {
                path: count + (path in written_paths)
                for path, count in snapshot.write_counts.items()
            }
            self._change_times, self._is_dirty = change_times, False
            self.snapshot = self._disk_snapshot = replace(snapshot, write_counts=write_counts)
        return self.snapshot

    def reset_to_snapshot(self, snapshot: Snapshot) -> None:
        """Switch to the stored `snapshot`, discarding uncaptured changes."""
        self.snapshot, self._is_dirty = snapshot, False

    def advance_to_snapshot(self, snapshot: Snapshot, *stored_snapshots: Snapshot) -> Snapshot:
        """Switch to `snapshot`, storing its objects except those of `stored_snapshots`."""
        self._pack_archive.save_snapshot(snapshot, self.snapshot, *stored_snapshots)
        self.reset_to_snapshot(snapshot)
        return snapshot

    def commit_changes(self, message: str) -> Snapshot:
        return self.advance_to_snapshot(self._commit_builder.commit_changes(self.snapshot, message))

    def revert_code_changes(self) -> Snapshot:
        return self.advance_to_snapshot(self._commit_builder.revert_code_changes(self.snapshot))

    def declare_output_paths(self, paths: Iterable[str]) -> None:
        """Count writes to `paths`, and exclude the untracked ones from commits."""
        snapshot = self.snapshot
        if new_paths := set(paths) - snapshot.write_counts.keys():
            untracked_paths = new_paths - self._commit_builder.mirror.find_existing_paths(
                snapshot.tree, new_paths
            )
            uncommitted_paths = (*snapshot.uncommitted_paths, *sorted(untracked_paths))
            write_counts = dict.fromkeys(sorted(new_paths), 0)
            self.snapshot = replace(
                snapshot,
                uncommitted_paths=uncommitted_paths,
                write_counts=snapshot.write_counts | write_counts,
            )

    def resolve_relative_path(self, path: str) -> str:
        """Return `path` relative to the workspace root. Raise WorkspaceError if it is outside."""
        relative_path = posixpath.relpath(posixpath.join(self.workdir, path), self.workdir)
        if relative_path.split("/")[0] in ("..", ".", ".git") or not relative_path.isprintable():
            raise WorkspaceError(f"The path {path!r} does not name a file inside the workspace.")
        return relative_path

    def read_file(self, path: str) -> bytes | None:
        """Read `path` from the snapshot, so that no symbolic link leaves the workspace."""
        files = self._commit_builder.mirror.get_files(self.snapshot.workspace_tree)
        return files.read_file(path, MAX_READ_BYTES)

    def discard_stale_environment(self) -> None:
        """Discard the checkout if setup failed or its inputs changed. Call this between nodes."""
        environment = self._prepared and self._prepared.environment
        failure = self._prepared and self._prepared.failure
        if failure or (
            environment
            and not self._setup_runner.can_reuse_environment(environment, self.snapshot.tree)
        ):
            self.discard_checkout()

    def discard_agent_files(self, snapshot: Snapshot) -> None:
        """Switch to `snapshot`, in a checkout that no agent has used."""
        if self._used_by_agent or self._prepared is None:
            self.discard_checkout()
        self.advance_to_snapshot(snapshot)

    def mark_secret_exposed(self) -> None:
        """Record that a command received a secret, which it may write to an uncaptured file."""
        self._may_contain_secret = True

    def prepare_for_agent(self) -> None:
        if self._may_contain_secret:
            self.discard_checkout()
        self._used_by_agent = True

    def discard_checkout(self) -> None:
        """Delete the checkout, including every file that is not in the snapshot."""
        self.stop_services()
        Checkout(self._setup_runner.context, self._directories).remove_directories()
        self._prepared = self._disk_snapshot = None
        self._is_dirty = self._used_by_agent = self._may_contain_secret = False

    def stop_services(self) -> None:
        if self._prepared:
            self._prepared.checkout.stop_services()

    def save_checkout(self) -> None:
        """Save the checkout's state, so that its build output survives a suspension."""
        if self._prepared and self._disk_snapshot and not self._may_contain_secret:
            checkout = self._prepared.checkout
            saved_checkout = SavedCheckout(
                self._disk_snapshot,
                self._prepared.environment,
                checkout.setup_outputs,
                checkout.activation.path_prefix,
            )
            (self._directories.root / SAVED_CHECKOUT_FILENAME).write_bytes(
                msgspec.json.encode(saved_checkout)
            )

    def _ensure_checkout(self, cancel: CancellationToken) -> Checkout:
        if self._prepared is None:
            saved_checkout = self._load_saved_checkout(cancel)
            self._prepared = saved_checkout or self._setup_runner.prepare_checkout_at(
                self._directories, self.snapshot, cancel
            )
        elif not self._is_dirty and self._disk_snapshot != self.snapshot:
            self._prepared.checkout.restore_snapshot(self.snapshot, cancel)
        if not self._is_dirty:
            self._change_times = self._prepared.checkout.get_change_times(
                self.snapshot.write_counts
            )
        self._disk_snapshot, self._is_dirty = None, True
        return self._prepared.checkout

    def _load_saved_checkout(self, cancel: CancellationToken) -> PreparedCheckout | None:
        state_file = self._directories.root / SAVED_CHECKOUT_FILENAME
        try:
            saved_checkout = msgspec.json.decode(state_file.read_bytes(), type=SavedCheckout)
        except FileNotFoundError, msgspec.DecodeError:
            return None
        state_file.unlink()
        self._used_by_agent = True
        try:
            provisions = self._setup_runner.ensure_provisions(cancel)
        except SetupError:
            return None
        activation = provisions.activation
        has_same_tools = saved_checkout.path_prefix == activation.path_prefix
        if saved_checkout.snapshot != self.snapshot or not has_same_tools:
            return None
        checkout = Checkout(
            self._setup_runner.context, self._directories, saved_checkout.setup_outputs, activation
        )
        checkout.attach_services(provisions.servers)
        return PreparedCheckout(checkout, saved_checkout.environment)
