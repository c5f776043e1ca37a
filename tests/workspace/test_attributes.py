"""`.gitattributes` conversions and Git LFS, on checkout and on commit."""

import hashlib
import os
import shutil
import subprocess

import pytest

from bot.cancellation import CancellationToken
from bot.workspace.sandbox_scripts import SCRIPTS_DIRECTORY

UTF16_ATTRIBUTES = {".gitattributes": "*.ps1 text working-tree-encoding=UTF-16\n"}


@pytest.fixture
def lfs_project(workspace_factory):
    workspace_factory.run_git("lfs", "install", "--local", "--skip-repo")
    workspace_factory.run_git("config", "filter.lfs.process", "git-lfs filter-process")
    workspace_factory.run_git("lfs", "track", "*.bin")
    workspace_factory.commit_files({"data dir/model.bin": "weights\n", "empty.bin": ""})
    return workspace_factory


def test_eol_attribute_converts_on_checkout_and_commit(workspace_factory):
    workspace_factory.commit_files({".gitattributes": "*.bat text eol=crlf\n", "old.bat": "a\r\n"})
    snapshot = workspace_factory.commit_script_changes(
        r"grep -q $'\r' old.bat; printf 'b\r\n' > new.bat"
    )
    assert workspace_factory.read_tree_file(snapshot.tree, "new.bat") == "b\n"


def test_untouched_file_that_was_committed_with_crlf_is_not_normalized(workspace_factory):
    workspace_factory.commit_files({"legacy.txt": "a\r\n"})
    os.utime(workspace_factory.checkout / "legacy.txt", (1, 1))
    workspace_factory.run_git("update-index", "--refresh")
    (workspace_factory.checkout / ".gitattributes").write_text("*.txt text\n")
    workspace_factory.run_git("add", ".gitattributes")
    workspace_factory.run_git("commit", "-qm", "Add attributes")
    start = workspace_factory.capture_snapshot()
    assert workspace_factory.read_tree_file(start.tree, "legacy.txt") == "a\r\n"
    assert (
        workspace_factory.commit_script_changes("touch legacy.txt", start_snapshot=start) == start
    )


def test_changed_attributes_convert_files_of_a_reused_checkout(workspace_factory):
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(workspace, "echo 'a.txt eol=crlf' > .gitattributes")
    workspace.commit_changes("Add attributes")
    assert workspace_factory.run_script(workspace, "wc -c < a.txt") == "3"


def test_working_tree_encoding_converts_both_ways(workspace_factory):
    workspace_factory.commit_files(UTF16_ATTRIBUTES)
    snapshot = workspace_factory.commit_script_changes("echo text | iconv -t UTF-16 > run.ps1")
    assert workspace_factory.read_tree_file(snapshot.tree, "run.ps1") == "text\n"
    assert (
        workspace_factory.run_script(workspace_factory.make_workspace(snapshot), "wc -c < run.ps1")
        == "12"
    )


def test_file_in_the_wrong_encoding_is_discarded_and_other_changes_are_kept(workspace_factory):
    workspace_factory.commit_files(UTF16_ATTRIBUTES)
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(workspace, "echo odd! > run.ps1; echo 2 > a.txt; rm b.txt")
    assert workspace.snapshot.discarded_paths == {"run.ps1": "encoding"}
    tree = workspace.commit_changes("Work").tree
    assert workspace_factory.list_tree_paths(tree) == [".gitattributes", ".gitignore", "a.txt"]
    assert workspace_factory.read_tree_file(tree, "a.txt") == "2\n"


def test_lfs_file_has_its_content_and_is_unmodified(lfs_project):
    start = lfs_project.capture_snapshot()
    workspace = lfs_project.make_workspace(start)
    output = lfs_project.run_script(
        workspace, "cat */model.bin; touch */model.bin *.bin; git status -s"
    )
    assert lfs_project.read_tree_file(start.tree, "data dir/model.bin").startswith("version ")
    assert output == "weights"
    assert workspace.snapshot == start


def test_lfs_content_is_cached_in_the_mirror(lfs_project):
    start = lfs_project.capture_snapshot()
    lfs_project.commit_script_changes("true", start_snapshot=start)
    shutil.rmtree(lfs_project.checkout / ".git/lfs")
    assert lfs_project.run_script(lfs_project.make_workspace(start), "cat */model.bin") == "weights"


@pytest.mark.parametrize("content", [None, "corrupt\n"])
def test_absent_or_corrupt_lfs_object_is_reported_as_missing(lfs_project, content):
    start = lfs_project.capture_snapshot()
    [object_path] = (lfs_project.checkout / ".git/lfs/objects").glob("*/*/*")
    object_path.unlink()
    if content:
        object_path.write_text(content)
    fetch_errors = (
        lfs_project.make_setup_runner().context.fetcher.fetch_content(start.tree).fetch_errors
    )
    assert ("does not match" if content else "git lfs fetch") in fetch_errors["data dir/model.bin"]


@pytest.mark.parametrize("commit", ["true", "git add -A; git commit -qm Retrain"])
def test_changed_lfs_file_is_in_no_commit(lfs_project, commit):
    workspace = lfs_project.make_workspace()
    lfs_project.run_script(workspace, f"echo new | tee */model.bin new.bin a.txt; {commit}")
    assert workspace.snapshot.discarded_paths == dict.fromkeys(
        ["data dir/model.bin", "new.bin"], "unfetchable"
    )
    snapshot = workspace.commit_changes("Work")
    assert lfs_project.get_agent_paths(snapshot) == {"a.txt"}
    assert lfs_project.run_script(workspace, "cat */model.bin") == "weights"


def test_renamed_lfs_file_is_committed(lfs_project):
    snapshot = lfs_project.commit_script_changes("mv */model.bin moved.bin")
    assert (
        lfs_project.run_script(lfs_project.make_workspace(snapshot), "cat moved.bin") == "weights"
    )


def test_artifact_that_matches_an_lfs_pattern_keeps_its_bytes(lfs_project):
    workspace = lfs_project.make_workspace()
    workspace.declare_output_paths(["my report.bin"])
    lfs_project.run_script(workspace, "echo result | tee 'my report.bin' .proofbot/run/log.bin")
    assert workspace.read_file("my report.bin") == b"result\n"
    assert workspace.read_file(".proofbot/run/log.bin") == b"result\n"


def test_pointer_file_without_the_lfs_attribute_is_not_fetched(lfs_project):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    lfs_project.commit_files({"fixture.txt": pointer})
    start = lfs_project.capture_snapshot()
    prepared = lfs_project.make_setup_runner().prepare_checkout(start, CancellationToken())
    assert prepared.checkout.context.fetcher.fetch_content(start.tree).fetch_errors == {}


@pytest.mark.parametrize("attribute", ["text", "text=auto"])
def test_renormalized_file_is_committed(workspace_factory, attribute):
    workspace_factory.commit_files({"legacy.txt": "a\r\n"})
    os.utime(workspace_factory.checkout / "legacy.txt", (1, 1))
    workspace_factory.run_git("update-index", "--refresh")
    workspace_factory.commit_files({".gitattributes": f"*.txt {attribute}\n"})
    start = workspace_factory.capture_snapshot()
    assert workspace_factory.read_tree_file(start.tree, "legacy.txt") == "a\r\n"
    script = "git add --renormalize .; git commit -qm Normalize"
    snapshot = workspace_factory.commit_script_changes(
        script, "touch legacy.txt", start_snapshot=start
    )
    assert workspace_factory.read_tree_file(snapshot.tree, "legacy.txt") == "a\n"
    assert workspace_factory.list_commit_subjects(snapshot) == ["Normalize"]


@pytest.mark.parametrize("commit", ["true", "git add -A; git commit -qm Retrain"])
def test_renamed_and_edited_lfs_file_is_restored(lfs_project, commit):
    workspace = lfs_project.make_workspace()
    lfs_project.run_script(workspace, f"mv */model.bin new.bin; echo more >> new.bin; {commit}")
    assert workspace.snapshot.discarded_paths.keys() == {"data dir/model.bin", "new.bin"}
    assert workspace.commit_changes("Work") == lfs_project.capture_snapshot()


@pytest.mark.parametrize("install", ["true", "git lfs install --local"])
def test_git_lfs_commands_succeed_in_setup(lfs_project, install):
    setup = lfs_project.make_setup_runner(install, "git lfs pull", "grep weights */model.bin")
    assert (
        setup.prepare_checkout(lfs_project.capture_snapshot(), CancellationToken()).failure is None
    )


def run_lfs_filter(mode, objects_directory, content, search_path=os.defpath):
    arguments = [shutil.which("bash"), SCRIPTS_DIRECTORY / "lfs_filter.sh", mode, objects_directory]
    env = {"PATH": str(search_path)}
    return subprocess.run(arguments, input=content, env=env, capture_output=True, check=True).stdout


@pytest.mark.parametrize("prefix_size", [0, 1, 1023, 1024, 1025, 200_000])
@pytest.mark.parametrize("suffix", [b"\n", b"\0", b"\xc3\xa9\xff\0\1\0"])
@pytest.mark.integration
def test_lfs_filter_preserves_every_byte(tmp_path, prefix_size, suffix):
    content = b"x" * prefix_size + suffix
    pointer = run_lfs_filter("clean", tmp_path, content)
    assert pointer.endswith(
        f"{hashlib.sha256(content).hexdigest()}\nsize {len(content)}\n".encode()
    )
    assert run_lfs_filter("smudge", tmp_path, content) == content


def test_lfs_filter_needs_one_program_for_a_small_file(tmp_path):
    (tmp_path / "sha256sum").symlink_to(shutil.which("sha256sum"))
    pointer = run_lfs_filter("clean", tmp_path, b"small\n", search_path=tmp_path)
    assert run_lfs_filter("clean", tmp_path, pointer, search_path=tmp_path) == pointer
