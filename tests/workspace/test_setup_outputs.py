"""Activation of the executables that setup installs, and agents' writes to setup outputs."""

import pytest

from bot.cancellation import CancellationToken
from bot.sandbox.command import SandboxCommand


def build_install_command(directory, text):
    return f"mkdir -p {directory}; echo 'echo {text}' > {directory}/tool; chmod +x {directory}/tool"


@pytest.mark.parametrize("directory", [".venv/bin", "node_modules/.bin"])
def test_installed_executables_are_on_path(workspace_factory, directory):
    workspace = workspace_factory.make_workspace(
        setup=[build_install_command(directory, "installed")]
    )
    assert workspace_factory.run_script(workspace, "tool") == "installed"


def test_nearest_virtualenv_is_active_for_a_command_with_cwd(workspace_factory):
    workspace_factory.commit_files({"api/app.py": ""})
    setup = [build_install_command(f"{name}/.venv/bin", name) for name in (".", "api")]
    command = SandboxCommand("tool; echo $VIRTUAL_ENV", cwd="api/")
    output = (
        workspace_factory.make_workspace(setup=setup)
        .run_command(command, CancellationToken())
        .output
    )
    assert output.split() == ["api", "/workspace/api/.venv"]


def test_tracked_executable_does_not_replace_a_program(workspace_factory):
    snapshot = workspace_factory.commit_script_changes(
        f"{build_install_command('.venv/bin', 'fake')}; git add -f .venv"
    )
    workspace = workspace_factory.make_workspace(snapshot, setup=["touch .venv/other"])
    assert (
        workspace_factory.run_script(
            workspace, "test -x .venv/bin/tool; command -v tool || echo absent"
        )
        == "absent"
    )


def test_file_in_an_empty_setup_directory_is_committed(workspace_factory):
    setup = ["mkdir -p migrations/old logs/debug"]
    snapshot = workspace_factory.commit_script_changes(
        "test -d logs/debug; echo 1 > migrations/old/001.sql", setup=setup
    )
    assert "migrations/old/001.sql" in workspace_factory.list_tree_paths(snapshot.tree)


@pytest.mark.parametrize(
    ("script", "expected_paths"),
    [
        ("cat generated/api.py; touch generated/debug.log node_modules/cache", []),
        ("echo 2 > generated/api.py", ["generated/api.py"]),
        ("mv b.txt generated/", ["generated/b.txt"]),
        ("echo 2 > node_modules/lib.js; git add -f node_modules", ["node_modules/lib.js"]),
    ],
)
def test_committable_write_among_setup_outputs_is_reported(
    workspace_factory, script, expected_paths
):
    setup = ["mkdir generated node_modules; touch generated/{api,db}.py node_modules/lib.js"]
    workspace = workspace_factory.make_workspace(setup=setup)
    workspace_factory.run_script(workspace, script)
    assert workspace.snapshot.discarded_paths == dict.fromkeys(expected_paths, "setup-output")
