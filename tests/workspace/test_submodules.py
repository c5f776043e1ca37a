"""Submodules in a checkout of the user's own repository."""

import pytest

from bot.git.mirror import Mirror
from bot.git.submodules import list_submodules
from bot.git.user_checkout import UserCheckout
from bot.workspace.pack_archive import PackArchive
from tests.support.samples import make_config

ALLOW_FILE_PROTOCOL = ("-c", "protocol.file.allow=always")


def create_library(workspace_factory, name, *submodule_names):
    directory = str(workspace_factory.root / name)
    workspace_factory.run_git("init", "-q", "-b", "main", directory)
    (workspace_factory.root / name / "code.txt").write_text(f"{name}\n")
    (workspace_factory.root / name / ".gitignore").write_text("*.o\n")
    for submodule_name in submodule_names:
        url = create_library(workspace_factory, submodule_name)
        workspace_factory.run_git(
            "-C", directory, *ALLOW_FILE_PROTOCOL, "submodule", "add", "-q", url
        )
    workspace_factory.run_git("-C", directory, "add", "-A")
    workspace_factory.run_git("-C", directory, "commit", "-qm", "Initial")
    return directory


def update_submodule(workspace_factory, text):
    (workspace_factory.checkout / "third party/lib/code.txt").write_text(text)
    workspace_factory.run_git("-C", "third party/lib", "commit", "-qam", "Update")
    workspace_factory.commit_files({})


@pytest.fixture
def project(workspace_factory):
    url = create_library(workspace_factory, "outer", "inner")
    workspace_factory.run_git(
        *ALLOW_FILE_PROTOCOL, "submodule", "add", "-q", url, "third party/lib"
    )
    workspace_factory.run_git(
        *ALLOW_FILE_PROTOCOL, "submodule", "update", "-q", "--init", "--recursive"
    )
    workspace_factory.commit_files({})
    return workspace_factory


def test_submodules_are_checked_out_recursively_and_unmodified(project):
    workspace = project.make_workspace()
    update_command = "git submodule -q update --init --recursive; git status -s"
    script = f"{update_command}; cd th*/lib; cat code.txt inner/*"
    assert project.run_script(workspace, script) == "outer\ninner"
    assert workspace.snapshot == project.capture_snapshot()


def test_gitmodules_with_bom_and_crlf_is_read(project):
    text = (project.checkout / ".gitmodules").read_text()
    project.commit_files({".gitmodules": "\ufeff" + text.replace("\n", "\r\n")})
    assert project.run_script(project.make_workspace(), "cat th*/lib/code.txt") == "outer"


def test_deinitialized_submodule_is_read_from_its_git_directory(project):
    project.run_git("submodule", "deinit", "-q", "--force", "--all")
    assert project.run_script(project.make_workspace(), "cat th*/lib/code.txt") == "outer"


def test_uncommitted_change_in_a_nested_submodule_is_included(project):
    (project.checkout / "third party/lib/inner/code.txt").write_text("edited\n")
    status = project.run_git("status", "-s")
    assert project.run_script(project.make_workspace(), "cat th*/lib/inner/code.txt") == "edited"
    assert project.run_git("status", "-s") == status


def test_cached_setup_is_not_reused_after_a_submodule_update(project):
    setup = ["cp th*/lib/code.txt built"]
    project.commit_script_changes("true", setup=setup)
    update_submodule(project, "updated\n")
    assert project.run_script(project.make_workspace(setup=setup), "cat built") == "updated"


def test_setup_output_in_a_submodule_is_kept_and_not_reported(project):
    workspace = project.make_workspace(setup=["cd th*/lib; echo built > generated"])
    assert project.run_script(workspace, "cd th*/lib; touch code.o; cat generated") == "built"
    assert workspace.snapshot.discarded_paths == {}


@pytest.mark.parametrize(
    ("script", "path", "cause"),
    [
        ("echo 2 > code.txt", "/code.txt", "submodule"),
        ("rm code.txt", "/code.txt", "submodule"),
        ("echo 2 > inner/new.txt", "/inner/new.txt", "submodule"),
        ("echo 2 > code.txt; git commit -qam Edit", "", "unfetchable"),
        ("git commit -q --allow-empty -m Edit; cd ../..; git commit -qam Bump", "", "unfetchable"),
    ],
)
def test_change_in_a_submodule_is_reported_and_reverted(project, script, path, cause):
    workspace = project.make_workspace()
    project.run_script(workspace, f"cd th*/lib; {script}")
    assert workspace.snapshot.discarded_paths == {f"third party/lib{path}": cause}
    assert workspace.commit_changes("Work") == project.capture_snapshot()
    assert project.run_script(workspace, "cd th*/lib; cat code.txt inner/*") == "outer\ninner"


def test_snapshot_with_a_reverted_change_is_restored_on_another_machine(project):
    workspace = project.make_workspace()
    project.run_script(workspace, "echo 2 > a.txt; git -C th*/lib commit -q --allow-empty -m Edit")
    project.set_mirror(Mirror(project.root / "other-mirror"))
    project.capture_snapshot()
    PackArchive(project.mirror, project.log).restore_packs()
    assert project.run_script(project.make_workspace(workspace.snapshot), "cat a.txt") == "2"


def test_removed_submodule_leaves_a_reused_checkout(project):
    workspace = project.make_workspace()
    project.run_script(workspace, "true")
    project.run_git("rm", "-q", "third party/lib")
    project.commit_files({"third party/lib/vendored.txt": "copy\n"})
    workspace.reset_to_snapshot(project.capture_snapshot())
    assert project.run_script(workspace, "ls -A th*/lib") == "vendored.txt"


@pytest.mark.parametrize("next_command", ["true", "echo 2 > a.txt; git commit -qam Continue"])
def test_merging_the_base_keeps_its_submodule_update(project, next_command):
    update_submodule(project, "updated\n")
    project.run_git("checkout", "-q", "--recurse-submodules", "-b", "feature", "HEAD~")
    project.commit_files({"b.txt": "feature\n"})
    snapshot = project.commit_script_changes(f"git merge -q --no-edit origin/main; {next_command}")
    assert project.run_script(project.make_workspace(snapshot), "cat th*/lib/code.txt") == "updated"


def list_gitlinks(workspace_factory, snapshot):
    return {
        module.path: module.commit
        for module in list_submodules(workspace_factory.mirror, snapshot.tree)
    }


@pytest.mark.parametrize("directory", ["third party/lib", "third party/lib/inner"])
def test_staged_credential_file_in_a_submodule_is_excluded(project, directory):
    (project.checkout / directory / ".env").write_text("PASSWORD=dummy\n")
    project.run_git("-C", directory, "add", ".env")
    working_tree = UserCheckout(project.checkout).capture_working_tree()
    assert working_tree.excluded_paths == (f"{directory}/.env",)
    assert working_tree.modified_submodules == ()
    assert project.run_script(project.make_workspace(), "find . -name .env") == ""


@pytest.mark.parametrize("commit", ["true", "git add th*; git commit -qm Vendor"])
def test_vendored_submodule_is_committed_as_files(project, commit):
    workspace = project.make_workspace()
    script = "git rm -q --cached th*/lib; rm -rf th*/lib/.git; git rm -qf .gitmodules"
    project.run_script(workspace, f"{script}; echo edited | tee th*/lib/code.txt; {commit}")
    assert workspace.snapshot.discarded_paths == {}
    workspace = project.make_workspace(workspace.snapshot)
    project.run_script(workspace, "echo 2 > a.txt")
    snapshot = workspace.commit_changes("Work")
    assert list_gitlinks(project, snapshot) == {}
    assert project.run_script(workspace, "cd th*/lib; cat code.txt inner/*") == "edited\ninner"


@pytest.mark.parametrize("commit", ["true", "git commit -qm Bump"])
def test_gitlink_that_changed_only_in_the_index_is_committed(project, commit):
    update_submodule(project, "updated\n")
    new_commit = project.run_git("rev-parse", "HEAD:third party/lib")
    project.run_git("reset", "-q", "--hard", "--recurse-submodules", "HEAD~")
    workspace = project.make_workspace()
    script = f"git update-index --cacheinfo '160000,{new_commit},third party/lib'; {commit}"
    project.run_script(workspace, script)
    project.run_script(workspace, "echo 2 > a.txt")
    workspace = project.make_workspace(workspace.snapshot)
    project.run_script(workspace, "echo 3 > a.txt")
    assert list_gitlinks(project, workspace.commit_changes("Work")) == {
        "third party/lib": new_commit
    }


@pytest.mark.parametrize("commit", ["true", "git commit -qm Move"])
def test_moved_submodule_stays_a_gitlink(project, commit):
    workspace = project.make_workspace()
    project.run_script(workspace, f"git mv th*/lib moved; {commit}; echo edited > moved/code.txt")
    assert workspace.snapshot.discarded_paths == {"moved/code.txt": "submodule"}
    assert list(list_gitlinks(project, workspace.commit_changes("Work"))) == ["moved"]
    assert project.run_script(workspace, "cat moved/code.txt moved/inner/*") == "outer\ninner"


def test_move_to_an_unfetchable_commit_is_reverted_entirely(project):
    workspace = project.make_workspace()
    project.run_script(
        workspace, "git mv th*/lib moved; git -C moved commit -q --allow-empty -m Edit"
    )
    assert workspace.snapshot.discarded_paths.keys() == {".gitmodules", "moved", "third party/lib"}
    assert workspace.commit_changes("Work") == project.capture_snapshot()


@pytest.mark.parametrize(
    "arguments",
    [("--remove-section", "submodule.lib"), ("submodule.lib.update", "none")],
)
def test_change_that_disables_a_submodule_is_unverified(local_runner, arguments):
    local_runner.commit_files(make_config(checks={"tests": "true"}))
    local_runner.run_git(
        *ALLOW_FILE_PROTOCOL, "submodule", "add", "-q", create_library(local_runner, "lib")
    )
    local_runner.commit_files({})
    local_runner.run_git("config", "--file", ".gitmodules", *arguments)
    report = local_runner.run_recipe({"type": "verify", "id": "verify"})
    assert report.verdict == "UNVERIFIED"
    assert "leaves the submodule `lib` empty" in str(report.reasons)
    local_runner.commit_files({})
    assert local_runner.run_recipe({"type": "verify", "id": "verify"}).verdict == "APPROVED"
