"""How an agent's changes become commits, whichever git commands it runs."""

import pytest

from bot.git.mirror import MergeConflict, Mirror
from bot.workspace.pack_archive import PackArchive

INITIAL_PATHS = [".gitignore", "a.txt", "b.txt"]


@pytest.fixture
def diverged_snapshot(workspace_factory):
    """Return a snapshot whose base branch has advanced, with a conflict in a.txt."""
    workspace_factory.commit_files({"a.txt": "base\n", "ci.yml": "base\n"})
    workspace_factory.run_git("checkout", "-qb", "feature", "HEAD~")
    workspace_factory.commit_files({"a.txt": "feature\n"})
    return workspace_factory.capture_snapshot()


def test_commit_changes_keeps_agent_commits_with_run_trailer(workspace_factory):
    snapshot = workspace_factory.commit_script_changes(
        "echo 1 > a.txt; git commit -qam One; echo 2 > b.txt"
    )
    assert workspace_factory.list_commit_subjects(snapshot) == ["One", "The step's work"]
    trailers = workspace_factory.mirror.git.read_output(
        "log", "-2", "--format=%(trailers:key=Proofbot-Run)", snapshot.commit
    )
    assert trailers.split() == ["Proofbot-Run:", "run"] * 2
    assert workspace_factory.get_agent_paths(snapshot) == {"a.txt", "b.txt"}


def test_commit_changes_creates_no_commit_without_changes(workspace_factory):
    assert (
        workspace_factory.commit_script_changes("git status; touch a.txt x.log")
        == workspace_factory.capture_snapshot()
    )


@pytest.mark.parametrize(
    "script",
    [
        "git commit -qa --amend -m Rewritten",
        "git reset -q --soft HEAD~; git commit -qam Squashed",
        "git checkout -qb other; git commit -qam Elsewhere",
        "git checkout -q --orphan other; git commit -qam Unrelated",
        "rm -rf .git",
        "rm -rf .git; git init -q; git add -A; git commit -qm Recreated",
        "echo invalid > .git/HEAD; echo invalid > .git/index",
    ],
)
def test_commit_changes_builds_on_user_commit_after_history_rewrite(workspace_factory, script):
    (workspace_factory.checkout / "tracked.log").write_text("tracked, though ignored")
    workspace_factory.run_git("add", "-f", "tracked.log")
    workspace_factory.commit_files({})
    snapshot = workspace_factory.commit_script_changes(f"echo 1 > a.txt; {script}")
    assert workspace_factory.mirror.git.read_output(
        "rev-parse", f"{snapshot.commit}^@"
    ) == workspace_factory.run_git("rev-parse", "HEAD")
    assert workspace_factory.read_tree_file(snapshot.tree, "a.txt") == "1\n"
    assert workspace_factory.list_tree_paths(snapshot.tree) == [*INITIAL_PATHS, "tracked.log"]


@pytest.mark.parametrize(
    "script",
    [
        "git merge origin/main || true; echo both > a.txt",
        "git merge origin/main || true; echo both > a.txt; git commit -qam Merge",
        "git rebase main || true; echo both > a.txt; git add .; GIT_EDITOR=: git rebase --continue",
    ],
)
def test_commit_changes_records_integrated_base_as_merge(
    workspace_factory, diverged_snapshot, script
):
    snapshot = workspace_factory.commit_script_changes(script)
    parents = workspace_factory.mirror.git.read_output("rev-parse", f"{snapshot.commit}^@").split()
    assert parents == [diverged_snapshot.commit, diverged_snapshot.base_commit]
    assert workspace_factory.get_agent_paths(snapshot) == {"a.txt"}


def test_unfinished_merge_survives_resume(workspace_factory, diverged_snapshot):
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(workspace, "git merge origin/main || true")
    snapshot = workspace_factory.commit_script_changes(
        "echo both > a.txt; git add a.txt; git commit --no-edit", start_snapshot=workspace.snapshot
    )
    assert workspace_factory.mirror.is_ancestor(snapshot.base_commit, snapshot.commit)
    assert workspace_factory.get_agent_paths(snapshot) == {"a.txt"}


def test_git_stash_survives_resume(workspace_factory):
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(workspace, "echo 1 > a.txt; git stash -q")
    snapshot = workspace_factory.commit_script_changes(
        "git stash pop", start_snapshot=workspace.snapshot
    )
    assert workspace_factory.read_tree_file(snapshot.tree, "a.txt") == "1\n"


def test_restore_packs_resumes_workspace_with_empty_mirror(workspace_factory):
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(workspace, "echo 1 > a.txt; git commit -qam One")
    workspace.commit_changes("Unused")
    workspace_factory.run_script(
        workspace, "echo 2 > b.txt; git commit -qam Two; echo 3 > .proofbot/run/artifact"
    )
    workspace_factory.set_mirror(Mirror(workspace_factory.root / "empty-mirror"))
    workspace_factory.capture_snapshot()
    assert not workspace_factory.mirror.has_objects(workspace.snapshot.workspace_tree)
    PackArchive(workspace_factory.mirror, workspace_factory.log).restore_packs()
    snapshot = workspace_factory.commit_script_changes(
        "cp .proofbot/run/artifact c.txt", start_snapshot=workspace.snapshot
    )
    assert workspace_factory.list_commit_subjects(snapshot) == ["One", "Two", "The step's work"]
    assert workspace_factory.read_tree_file(snapshot.tree, "c.txt") == "3\n"


def test_force_added_ignored_file_is_committed_after_resume(workspace_factory):
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(workspace, "echo 1 | tee x.log y.log; git add -f x.log")
    snapshot = workspace_factory.commit_script_changes(
        "echo 2 > x.log; git add a.txt", start_snapshot=workspace.snapshot
    )
    assert workspace_factory.list_tree_paths(snapshot.tree) == [*INITIAL_PATHS, "x.log"]
    assert workspace_factory.read_tree_file(snapshot.tree, "x.log") == "2\n"


def test_build_output_is_not_committed_once_ignored(workspace_factory):
    snapshot = workspace_factory.commit_script_changes(
        "mkdir dist; echo 1 > dist/app", "echo dist >> .gitignore"
    )
    assert workspace_factory.list_tree_paths(snapshot.tree) == INITIAL_PATHS


def test_file_removed_from_index_is_deleted_from_commit(workspace_factory):
    snapshot = workspace_factory.commit_script_changes(
        "echo b.txt >> .gitignore", "git rm -q --cached b.txt"
    )
    assert workspace_factory.list_tree_paths(snapshot.tree) == [".gitignore", "a.txt"]


@pytest.mark.parametrize("script_suffix", ["", "; git -C new add f; git -C new commit -qm F"])
def test_nested_repository_is_committed_as_files(workspace_factory, script_suffix):
    snapshot = workspace_factory.commit_script_changes(
        f"git init -q new; git init -q new/inner; touch new/f new/inner/g{script_suffix}"
    )
    assert workspace_factory.list_tree_paths(snapshot.tree) == [
        *INITIAL_PATHS,
        "new/f",
        "new/inner/g",
    ]


def test_declared_output_paths_are_captured_but_not_committed(workspace_factory):
    workspace = workspace_factory.make_workspace(setup=["mkdir build; touch build/tool"])
    workspace.declare_output_paths(["plan.md", "run.log", "build/report"])
    output_paths = "plan.md run.log build/report .proofbot/run/notes"
    workspace_factory.run_script(
        workspace,
        f"echo 1 | tee a.txt {output_paths}; git add -f {output_paths}; git commit -qam All",
    )
    snapshot = workspace.commit_changes("Unused")
    assert workspace_factory.list_tree_paths(snapshot.tree) == INITIAL_PATHS
    assert workspace_factory.list_commit_subjects(snapshot) == ["All"]
    assert {workspace.read_file(path) for path in output_paths.split()} == {b"1\n"}


def test_reviewer_file_is_committed_only_after_agent_edits_it(workspace_factory):
    workspace = workspace_factory.make_workspace()
    workspace_factory.run_script(
        workspace, "echo 1 | tee a.txt probe.py review.md; rm b.txt; git commit -qam Fixed"
    )
    assert workspace.revert_code_changes().commit == workspace_factory.capture_snapshot().commit
    assert (
        workspace_factory.run_script(workspace, "cat a.txt b.txt review.md; echo 2 >> probe.py")
        == "a\nb\n1"
    )
    assert workspace_factory.list_tree_paths(workspace.commit_changes("Work").tree) == [
        *INITIAL_PATHS,
        "probe.py",
    ]


def test_commit_keeps_modes_links_and_bytes_without_attributes(workspace_factory):
    script = r"printf 'x\r\n' > dos; chmod +x a.txt; ln -s /nowhere link"
    snapshot = workspace_factory.commit_script_changes(script)
    assert workspace_factory.read_tree_file(snapshot.tree, "dos") == "x\r\n"
    assert workspace_factory.read_tree_file(snapshot.tree, "b.txt") == "b\n"
    modes = workspace_factory.mirror.git.read_output(
        "ls-tree", "--format=%(objectmode)", snapshot.tree, "a.txt", "link"
    )
    assert modes.split() == ["100755", "120000"]
    assert (
        workspace_factory.commit_script_changes(
            "test -x a.txt; test -L link", start_snapshot=snapshot
        )
        == snapshot
    )


def test_unchanged_gitlink_or_lfs_pointer_is_not_attributed_to_agent(workspace_factory):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
    workspace_factory.commit_files({".gitattributes": "*.bin filter=lfs\n", "big.bin": pointer})
    (workspace_factory.checkout / "lib").mkdir()
    workspace_factory.run_git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},lib")
    workspace_factory.run_git("commit", "-qm", "Add a submodule")
    snapshot = workspace_factory.commit_script_changes(
        "touch big.bin; echo 1 > a.txt; git add -A; git commit -qm Work"
    )
    assert workspace_factory.get_agent_paths(snapshot) == {"a.txt"}


def test_reset_to_snapshot_discards_later_changes(workspace_factory):
    workspace = workspace_factory.make_workspace()
    start = workspace.snapshot
    workspace_factory.run_script(
        workspace, "echo 1 > a.txt; mkdir -p locked/in; touch locked/in/f; chmod -R a-w locked"
    )
    workspace.reset_to_snapshot(start)
    assert workspace_factory.run_script(workspace, "cat a.txt; ls") == "a\na.txt\nb.txt"


def test_merge_snapshots_combines_commits_with_uncommitted_files(workspace_factory):
    start = workspace_factory.capture_snapshot()
    branches = [
        workspace_factory.commit_script_changes(f"echo 1 | tee {name}.txt .proofbot/{name}")
        for name in "ab"
    ]
    merged_snapshot = workspace_factory.commit_builder.merge_snapshots(start, branches, "Join")
    assert workspace_factory.read_tree_file(merged_snapshot.tree, "a.txt") == "1\n"
    assert workspace_factory.read_tree_file(merged_snapshot.tree, "b.txt") == "1\n"
    assert workspace_factory.list_tree_paths(merged_snapshot.tree) == INITIAL_PATHS
    assert set(workspace_factory.list_tree_paths(merged_snapshot.workspace_tree)) == {
        *INITIAL_PATHS,
        ".proofbot/a",
        ".proofbot/b",
    }


@pytest.mark.parametrize("path", ["a.txt", ".proofbot/artifact"])
def test_merge_snapshots_raises_with_conflicting_path(workspace_factory, path):
    branches = [workspace_factory.commit_script_changes(f"echo {text} > {path}") for text in "12"]
    with pytest.raises(MergeConflict) as raised:
        workspace_factory.commit_builder.merge_snapshots(
            workspace_factory.capture_snapshot(), branches, "Join"
        )
    assert raised.value.paths == [path]


@pytest.mark.parametrize("reviewer_script", ["echo note > new", "mkdir new; echo note > new/file"])
def test_merge_snapshots_prefers_committed_file_over_reviewer_file(
    workspace_factory, reviewer_script
):
    reviewer = workspace_factory.make_workspace()
    workspace_factory.run_script(reviewer, reviewer_script)
    branches = [
        workspace_factory.commit_script_changes("echo code > new"),
        reviewer.revert_code_changes(),
    ]
    merged_snapshot = workspace_factory.commit_builder.merge_snapshots(
        workspace_factory.capture_snapshot(), branches, "Join"
    )
    snapshot = workspace_factory.commit_builder.commit_changes(merged_snapshot, "Next")
    assert workspace_factory.read_tree_file(snapshot.tree, "new") == "code\n"


def test_create_commit_sanitizes_directives_and_nul_in_message(workspace_factory):
    start = workspace_factory.capture_snapshot()
    raw_message = "Fixes #1 [skip ci] @all\0\nCo-authored-by: x"
    commit = workspace_factory.commit_builder.create_commit(start.tree, [start.commit], raw_message)
    message = workspace_factory.mirror.git.read_output("log", "-1", "--format=%B", commit)
    for directive in ("Fixes #1", "[skip", "@all", "\nCo-authored-by"):
        assert directive not in message
    assert message.replace("\u2060", "").startswith(raw_message.replace("\0", ""))
