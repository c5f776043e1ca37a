import tempfile
from pathlib import Path

import pytest

from bot.cancellation import CancellationToken
from bot.git.commits import CommitBuilder
from bot.git.external_content import ContentFetcher
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.git.upstream.local import LocalUpstream
from bot.git.user_checkout import UserCheckout
from bot.journal.journal import Journal, ScopedLog
from bot.sandbox.command import NetworkPolicy, SandboxCommand
from bot.sandbox.selection import open_sandbox
from bot.storage.database import Database
from bot.workspace.checkout import CheckoutContext
from bot.workspace.pack_archive import PackArchive
from bot.workspace.setup import SetupRunner
from bot.workspace.workspace import Workspace
from tests.support.product import CliProcess


class WorkspaceFactory(CliProcess):
    """A person's checkout, and workspaces on it with no engine around them."""

    def __init__(self, root, sandbox):
        super().__init__(root, "")
        self.sandbox = sandbox
        self.log = ScopedLog(
            Journal(Database.from_sqlite_file(root / "journal").open_store("topic")), "run"
        )
        self.set_mirror(Mirror(root / "mirror"))

    def set_mirror(self, mirror):
        self.mirror, self.commit_builder = mirror, CommitBuilder(mirror, "run")

    def capture_snapshot(self):
        checkout = UserCheckout(self.checkout)
        commit, base = checkout.capture_working_tree().commit, checkout.resolve_commit("main")
        checkout.copy_commits_to(self.mirror, commit, base)
        return Snapshot(commit, self.mirror.tree(commit), self.mirror.tree(commit), base)

    def make_setup_runner(self, *commands):
        groundwork = CheckoutContext(
            self.mirror,
            ContentFetcher(self.mirror, LocalUpstream(self.checkout)),
            self.sandbox,
            NetworkPolicy(),
            "proofbot/run",
            "main",
            ".proofbot/run",
        )
        return SetupRunner(
            groundwork, commands, self.root / "shelf", Path(tempfile.mkdtemp(dir=self.root))
        )

    def make_workspace(self, snapshot=None, setup=()):
        """In a checkout of its own, as after a resume."""
        parts = (
            self.make_setup_runner(*setup),
            self.commit_builder,
            PackArchive(self.mirror, self.log),
        )
        return Workspace("", snapshot or self.capture_snapshot(), *parts)

    def run_script(self, workspace, script):
        finished = workspace.run(SandboxCommand(f"set -e; {script}"), CancellationToken())
        assert finished.exit_code == 0, finished.output
        workspace.capture_snapshot(CancellationToken())
        return finished.output.strip()

    def commit_script_changes(self, *scripts, start_snapshot=None, setup=()):
        workspace = self.make_workspace(start_snapshot, setup)
        for script in scripts:
            self.run_script(workspace, script)
        return workspace.commit_changes("The step's work")

    def list_tree_paths(self, tree):
        return self.mirror.files(tree).list_files("")

    def read_tree_file(self, tree, path):
        return self.mirror.files(tree).read(path, 1000).decode()

    def list_commit_subjects(self, snapshot):
        span = f"{snapshot.base}..{snapshot.commit}"
        return self.mirror.git.text("log", "--reverse", "--format=%s", span).splitlines()


@pytest.fixture(scope="session")
def bubblewrap():
    return open_sandbox()


@pytest.fixture
def workspace_factory(tmp_path, bubblewrap):
    made = WorkspaceFactory(tmp_path, bubblewrap)
    made.commit_files({"a.txt": "a\n", "b.txt": "b\n", ".gitignore": "*.log\n"})
    return made
