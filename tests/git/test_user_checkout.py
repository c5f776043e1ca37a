import os
import shutil

import pytest

from bot.errors import InputError
from bot.git.mirror import Mirror
from bot.git.user_checkout import UserCheckout
from bot.verification.change_scope import require_merge_base

BRANCH = "proofbot/run"


def export_snapshot(workspace_factory, snapshot):
    return UserCheckout(workspace_factory.checkout).update_branch(
        BRANCH, workspace_factory.mirror, snapshot.commit
    )


def test_uncommitted_changes_are_included_without_modifying_user_checkout(workspace_factory):
    (workspace_factory.checkout / "a.txt").write_text("stashed\n")
    workspace_factory.run_git("stash", "-q")
    (workspace_factory.checkout / "a.txt").write_text("staged\n")
    workspace_factory.run_git("add", "a.txt")
    (workspace_factory.checkout / "a.txt").write_text("edited\n")
    (workspace_factory.checkout / "new.txt").write_text("new\n")
    initial_status = [
        workspace_factory.run_git("status", "-sb"),
        workspace_factory.run_git("stash", "list"),
    ]
    index = (workspace_factory.checkout / ".git/index").read_bytes()
    hooks_directory = workspace_factory.checkout / ".git/hooks"
    for hook in ("post-index-change", "reference-transaction", "pre-commit"):
        (hooks_directory / hook).write_text(f"#!/bin/sh\ntouch {workspace_factory.root}/hook-ran\n")
        (hooks_directory / hook).chmod(0o755)

    assert export_snapshot(
        workspace_factory, workspace_factory.commit_script_changes("cat a.txt new.txt > b.txt")
    )
    assert not (workspace_factory.root / "hook-ran").exists()
    assert (workspace_factory.checkout / ".git/index").read_bytes() == index
    assert [
        workspace_factory.run_git("status", "-sb"),
        workspace_factory.run_git("stash", "list"),
    ] == initial_status
    assert workspace_factory.run_git("show", f"{BRANCH}:b.txt") == "edited\nnew"


def test_user_checkout_supports_subdirectory_of_detached_worktree(workspace_factory):
    worktree = workspace_factory.root / os.fsdecode(b"linked \xff ")
    workspace_factory.run_git("worktree", "add", "-q", "--detach", str(worktree))
    (worktree / "sub").mkdir()
    (worktree / "sub/new.txt").write_text("new\n")
    workspace_factory.checkout = worktree / "sub"
    assert export_snapshot(
        workspace_factory, workspace_factory.commit_script_changes("cp sub/new.txt b.txt")
    )
    assert workspace_factory.run_git("show", f"{BRANCH}:b.txt") == "new"


def test_update_branch_replaces_previously_exported_commit(workspace_factory):
    assert export_snapshot(
        workspace_factory, workspace_factory.commit_script_changes("echo unfinished > a.txt")
    )
    assert export_snapshot(
        workspace_factory, workspace_factory.commit_script_changes("echo finished > a.txt")
    )
    assert workspace_factory.run_git("show", f"{BRANCH}:a.txt") == "finished"


def test_update_branch_skips_checked_out_or_user_modified_branch(workspace_factory):
    first_snapshot = workspace_factory.commit_script_changes("echo 1 > a.txt")
    second_snapshot = workspace_factory.commit_script_changes(
        "echo 2 > a.txt", start_snapshot=first_snapshot
    )
    export_snapshot(workspace_factory, first_snapshot)
    workspace_factory.run_git("checkout", "-q", BRANCH)
    assert not export_snapshot(workspace_factory, second_snapshot)
    workspace_factory.commit_files({"b.txt": "user edit\n"})
    workspace_factory.capture_snapshot()  # As if another run had fetched that commit.
    workspace_factory.run_git("checkout", "-q", "main")
    assert not export_snapshot(workspace_factory, second_snapshot)
    assert workspace_factory.run_git("show", f"{BRANCH}:b.txt") == "user edit"


def test_shallow_clone_is_rejected_until_it_contains_merge_base(workspace_factory):
    fork_point = workspace_factory.run_git("rev-parse", "HEAD")
    workspace_factory.commit_files({"a.txt": "base\n"})
    workspace_factory.run_git("checkout", "-qb", "feature", fork_point)
    workspace_factory.commit_files({"b.txt": "feature\n"})
    workspace_factory.run_git(
        "clone",
        "-q",
        "--depth=1",
        "--no-single-branch",
        f"file://{workspace_factory.checkout}",
        "../clone",
    )
    workspace_factory.checkout = workspace_factory.root / "clone"
    workspace_factory.run_git("branch", "-q", "main", "origin/main")
    with pytest.raises(InputError, match="git fetch --unshallow"):
        require_merge_base(workspace_factory.mirror, workspace_factory.capture_snapshot())
    assert export_snapshot(
        workspace_factory,
        workspace_factory.commit_script_changes("git log; echo 1 > a.txt; git commit -qam One"),
    )
    workspace_factory.run_git("fetch", "-q", "--unshallow")
    workspace_factory.set_mirror(Mirror(workspace_factory.mirror.path))
    assert (
        require_merge_base(workspace_factory.mirror, workspace_factory.capture_snapshot())
        == fork_point
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="chown requires root")
def test_checkout_of_another_user_is_readable_with_safe_directory(workspace_factory, monkeypatch):
    for path in (workspace_factory.checkout, workspace_factory.checkout / ".git"):
        shutil.chown(path, "nobody")
    (workspace_factory.home / ".gitconfig").write_text(
        f"[safe]\ndirectory = {workspace_factory.checkout}\n"
    )
    monkeypatch.setenv("HOME", str(workspace_factory.home))
    assert workspace_factory.capture_snapshot().commit == workspace_factory.run_git(
        "rev-parse", "HEAD"
    )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [([], "has no commit yet"), (["--object-format=sha256"], "sha256")],
)
def test_user_checkout_rejects_empty_or_sha256_repository(
    workspace_factory, options, expected_message
):
    workspace_factory.run_git("init", "-q", *options, "../other")
    with pytest.raises(InputError, match=expected_message):
        UserCheckout(workspace_factory.root / "other").capture_working_tree()


def test_copy_commits_to_fetches_missing_blobs_of_partial_clone(workspace_factory):
    workspace_factory.commit_files({"a.txt": "newer\n"})
    workspace_factory.run_git("config", "uploadpack.allowFilter", "true")
    workspace_factory.run_git(
        "clone", "-q", "--filter=blob:none", f"file://{workspace_factory.checkout}", "../clone"
    )
    workspace_factory.checkout = workspace_factory.root / "clone"
    workspace_factory.set_mirror(Mirror(workspace_factory.root / "empty-mirror"))
    assert workspace_factory.mirror.has_objects(
        f"{workspace_factory.capture_snapshot().commit}~:a.txt"
    )
