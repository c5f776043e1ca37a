"""When a cached setup environment is reused, and when setup runs again."""

import pytest

from bot.cancellation import CancellationToken

INSTALL_COMMAND = "bash tools/install"


@pytest.fixture
def project(workspace_factory):
    script = "mkdir env; cat deps.txt > env/deps; echo $RANDOM$RANDOM > env/id\n"
    files = {"tools/install": script, "deps.txt": "1\n", "src/app.py": "1\n", "src/lib.py": "1\n"}
    workspace_factory.commit_files(files | {".gitignore": "env\n"})
    return workspace_factory


def read_environment_id(workspace_factory, *commands, **options):
    """Return the random id that setup wrote to the environment that a new run gets."""
    setup_runner = workspace_factory.make_setup_runner(INSTALL_COMMAND, *commands, **options)
    prepared = setup_runner.prepare_checkout(
        workspace_factory.capture_snapshot(), CancellationToken()
    )
    assert prepared.failure is None
    return (prepared.checkout.directories.work / "env/id").read_text()


def test_setup_is_reused_after_changes_to_unread_files(project):
    first_id = read_environment_id(project)
    project.commit_files({"src/app.py": "2\n", "src/new/module.py": "2\n"})
    assert read_environment_id(project) == first_id
    assert (
        project.run_script(
            project.make_workspace(setup=[INSTALL_COMMAND]), "cat src/app.py env/deps"
        )
        == "2\n1"
    )


@pytest.mark.parametrize(
    ("command", "changed_files"),
    [
        ("true", {"deps.txt": "2\n"}),
        ("true", {"deps.lock": "a new file beside one that was read"}),
        ("cp -r src env/", {"src/app.py": "2\n"}),
        ("cp -al src env/", {"src/app.py": "2\n"}),
        ("python3 -m compileall -q src", {"src/app.py": "2\n"}),
        ("ls src > env/modules", {"src/new.py": "2\n"}),
        ("git archive HEAD > env/source.tar", {"src/app.py": "2\n"}),
        ("test ! -e src/flag || touch env/flag", {"src/flag": ""}),
    ],
)
def test_setup_reruns_when_accessed_path_changes(project, command, changed_files):
    first_id = read_environment_id(project, command)
    project.commit_files(changed_files)
    assert read_environment_id(project, command) != first_id


def test_setup_reruns_when_commands_change(project):
    assert read_environment_id(project) != read_environment_id(project, "true")


def test_setup_changes_are_never_committed(project):
    setup = ["echo changed > src/app.py; touch unignored"]
    snapshot = project.commit_script_changes(
        "grep -qx 1 src/app.py; test -e unignored", setup=setup
    )
    assert snapshot == project.capture_snapshot()


@pytest.mark.parametrize("command", ["false\ntrue", "false | cat"])
def test_failed_setup_stops_at_first_error_without_caching(project, command):
    prepared = project.make_setup_runner(command).prepare_checkout(
        project.capture_snapshot(), CancellationToken()
    )
    assert prepared.failure.command == command
    assert not list((project.root / "environment-cache").glob("*-*"))


def test_discard_stale_environment_installs_added_dependency(project):
    workspace = project.make_workspace(setup=[INSTALL_COMMAND])
    project.run_script(workspace, "echo 2 > deps.txt")
    workspace.commit_changes("Add a dependency")
    workspace.discard_stale_environment()
    assert project.run_script(workspace, "cat env/deps") == "2"


def test_setup_runs_again_after_a_change_to_env(project):
    assert read_environment_id(project, env={"A": "1"}) != read_environment_id(project)


def test_setup_runs_again_after_a_change_to_a_directory_link(project):
    environment_ids = []
    for target in ("src", "tools"):
        (project.checkout / "alias").unlink(missing_ok=True)
        (project.checkout / "alias").symlink_to(target)
        project.commit_files({})
        environment_ids.append(read_environment_id(project, "ls ali*/ > env/listing"))
    assert environment_ids[0] != environment_ids[1]


def test_setup_of_a_pull_request_serves_others_only_once_it_is_merged(project):
    project.run_git("checkout", "-qb", "feature")
    project.commit_files({"src/app.py": "2\n"})
    first_id = read_environment_id(project, cache_scope="1")
    assert read_environment_id(project, cache_scope="1") == first_id
    second_id = read_environment_id(project, cache_scope="2")
    assert second_id != first_id
    project.run_git("branch", "-f", "main")
    assert read_environment_id(project, cache_scope="3") in (first_id, second_id)


def test_setup_of_an_early_commit_of_a_merged_pull_request_serves_no_other(project):
    project.run_git("checkout", "-qb", "feature")
    project.commit_files({"src/app.py": "unreviewed\n"})
    early_id = read_environment_id(project, cache_scope="1")
    project.commit_files({"src/app.py": "reviewed\n"})
    project.run_git("checkout", "-q", "main")
    project.run_git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    assert read_environment_id(project, cache_scope="2") != early_id


def test_setup_output_is_written_while_it_runs(project):
    read_environment_id(project, "echo installed")
    assert project.output_lines[-2:] == ["  $ echo installed", "  | installed"]
