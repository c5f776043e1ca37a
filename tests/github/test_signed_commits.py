import copy

import pytest

from bot.github.errors import GitHubError
from bot.github.signed_commits import (
    ChangedTreeEntry,
    CommitSpec,
    NonFastForwardError,
    needs_signed_commits,
    push_signed_commit,
)

BRANCH = "feat/#1-機能"
ENTRIES = (
    ChangedTreeEntry("run.sh", "100755", b"#!/bin/sh\n"),
    ChangedTreeEntry("link", "120000", b"run.sh"),
    ChangedTreeEntry("image.bin", "100644", b"\xff\0"),
    ChangedTreeEntry("module", "160000", b"1" * 40),
    ChangedTreeEntry("long.txt", "100644", None),
)


@pytest.fixture
def commit(repo):
    """Return a commit of ENTRIES whose expected tree is built by git."""

    def format_tree_line(entry):
        if entry.mode == "160000":
            return f"160000 commit {entry.content.decode()}\t{entry.path}\n"
        blob = repo.git.run_git("hash-object", "--stdin", stdin=entry.content).decode().strip()
        return f"{entry.mode} blob {blob}\t{entry.path}\n"

    listing = "".join(format_tree_line(entry) for entry in ENTRIES if entry.content is not None)
    tree = repo.git.run_git("mktree", "--missing", stdin=listing.encode()).decode().strip()
    parent = repo.git.get_commit(repo.commit_to_branch(BRANCH, {}))
    return CommitSpec("Fix the bug", (parent.sha,), parent.tree, tree, ENTRIES)


@pytest.mark.parametrize("rule", ["ruleset", "protection"])
def test_ruleset_or_branch_protection_requires_signed_commits(repo, repository, commit, rule):
    repo.signed_branches[BRANCH] = rule
    requirements = [
        needs_signed_commits(repository, branch) for branch in (BRANCH, "main", "absent")
    ]
    assert requirements == [True, False, False]


@pytest.mark.parametrize("branch", [BRANCH, "new"])
def test_push_signed_commit_is_idempotent(fake_github, repo, repository, commit, branch):
    for method in ("PATCH", "POST"):
        fake_github.inject_fault(method, "/git/refs", 502, after_effect=True)
    sha = push_signed_commit(repository, branch, commit)
    assert push_signed_commit(repository, branch, commit) == repo.get_branch_head(branch) == sha
    assert repo.git.get_commit(sha).tree == commit.tree
    assert repo.signed_commits == {sha}


def test_push_signed_commit_rejects_unverified_tree(repo, repository, commit):
    with pytest.raises(GitHubError, match="not the verified tree"):
        push_signed_commit(repository, BRANCH, copy.replace(commit, entries=ENTRIES[1:]))
    assert (repo.get_branch_head(BRANCH),) == commit.parents


def test_push_signed_commit_never_overwrites_concurrent_push(repo, repository, commit):
    concurrent_commit = repo.commit_to_branch(BRANCH, {"other.txt": "x"})
    with pytest.raises(NonFastForwardError):
        push_signed_commit(repository, BRANCH, commit)
    assert repo.get_branch_head(BRANCH) == concurrent_commit
