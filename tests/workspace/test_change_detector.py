import pytest

from bot.sandbox.backend import SandboxBackend


def record_capture_commands(monkeypatch):
    """Return a list to which each later capture command is appended."""
    capture_commands = []
    run_command = SandboxBackend.run_command

    def run_and_record(sandbox, directories, command, cancel):
        if command.stdout_sink:
            capture_commands.append(command)
        return run_command(sandbox, directories, command, cancel)

    monkeypatch.setattr(SandboxBackend, "run_command", run_and_record)
    return capture_commands


@pytest.fixture
def unchanged_workspace(workspace_factory, monkeypatch):
    """Return a workspace that skipped the capture after its last command."""
    workspace = workspace_factory.make_workspace()
    capture_commands = record_capture_commands(monkeypatch)
    workspace_factory.run_script(workspace, "mkdir deep; echo c > deep/c.txt")
    for _ in range(500):  # Repeat until the file system's clock advances.
        capture_commands.clear()
        workspace_factory.run_script(workspace, "cat a.txt deep/c.txt")
        if not capture_commands:
            return workspace
    pytest.fail("The capture was never skipped after a read-only command.")


@pytest.mark.parametrize(
    "script",
    [
        "cp -p deep/c.txt /tmp/c; echo d > deep/c.txt; touch -r /tmp/c deep/c.txt",
        "chmod +x a.txt",
        "rm deep/c.txt",
        "git commit -q --allow-empty -m Empty",
    ],
)
def test_change_is_captured_after_skipped_capture(workspace_factory, unchanged_workspace, script):
    before = unchanged_workspace.snapshot
    workspace_factory.run_script(unchanged_workspace, script)
    assert unchanged_workspace.snapshot != before
