"""Fixtures for the tests of bot.git and bot.workspace."""

import tempfile
from pathlib import Path

import pytest

from bot.cancellation import CancellationToken
from bot.config.settings import Config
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
from bot.workspace.setup import SetupResources, SetupRunner
from bot.workspace.tools.store import ToolStore
from bot.workspace.workspace import Workspace
from tests.support.cli_process import CliProcess


class WorkspaceFactory(CliProcess):
    """A user's checkout, and workspaces on it that run without the engine."""

    def __init__(self, root, sandbox):
        super().__init__(root, "")
        self.sandbox = sandbox
        self.output_lines = []
        self.tool_store = ToolStore(root / "tools", sandbox, channel=str(root / "channel"))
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
        return Snapshot.from_commit(self.mirror, commit, base)

    def make_setup_runner(self, *commands, cache_scope="", **config_fields):
        context = CheckoutContext(
            self.mirror,
            ContentFetcher(self.mirror, LocalUpstream(self.checkout)),
            self.sandbox,
            NetworkPolicy(),
            "proofbot/run",
            "main",
            ".proofbot/run",
        )
        resources = SetupResources(
            self.root / "environment-cache",
            Path(tempfile.mkdtemp(dir=self.root)),
            self.tool_store,
            write_output=self.output_lines.append,
            cache_scope=cache_scope,
        )
        return SetupRunner(context, Config(setup=commands, **config_fields), resources)

    def make_workspace(self, snapshot=None, setup=(), **config_fields):
        """Return a workspace with a new checkout, as after a resume."""
        setup_runner = self.make_setup_runner(*setup, **config_fields)
        pack_archive = PackArchive(self.mirror, self.log)
        snapshot = snapshot or self.capture_snapshot()
        return Workspace("", snapshot, setup_runner, self.commit_builder, pack_archive)

    def run_script(self, workspace, script):
        result = workspace.run_command(SandboxCommand(f"set -e; {script}"), CancellationToken())
        assert result.exit_code == 0, result.output
        workspace.capture_snapshot(CancellationToken())
        return result.output.strip()

    def commit_script_changes(self, *scripts, start_snapshot=None, setup=()):
        workspace = self.make_workspace(start_snapshot, setup)
        for script in scripts:
            self.run_script(workspace, script)
        return workspace.commit_changes("The step's work")

    def list_tree_paths(self, tree):
        return self.mirror.get_files(tree).list_files("")

    def read_tree_file(self, tree, path):
        return self.mirror.get_files(tree).read_file(path, 1000).decode()

    def get_agent_paths(self, snapshot):
        base, commit = snapshot.base_commit, snapshot.commit
        return self.commit_builder.compute_agent_authorship(base, commit).paths

    def list_commit_subjects(self, snapshot):
        revision_range = f"{snapshot.base_commit}..{snapshot.commit}"
        return self.mirror.git.read_output(
            "log", "--reverse", "--format=%s", revision_range
        ).splitlines()


@pytest.fixture(scope="session")
def shared_sandbox():
    return open_sandbox()


@pytest.fixture
def workspace_factory(tmp_path, shared_sandbox):
    factory = WorkspaceFactory(tmp_path, shared_sandbox)
    factory.commit_files({"a.txt": "a\n", "b.txt": "b\n", ".gitignore": "*.log\n"})
    return factory
