import pytest

from bot.git.mirror import Mirror
from bot.github.auth import StaticTokenProvider
from bot.github.errors import GitHubError
from bot.github.remote import GitHubRemote, PushRejected

BRANCH = "refs/heads/work"


@pytest.fixture
def remote(fake_github, site, repo, tmp_path):
    return GitHubRemote(
        site,
        StaticTokenProvider(fake_github.actions_token),
        repo.full_name,
        Mirror(tmp_path / "mirror"),
    )


@pytest.fixture
def commit(remote):
    [head] = remote.fetch_refs("refs/heads/main")
    return remote.mirror.create_commit(remote.mirror.get_tree(head), [head], "Work")


def reject_next_push(repo, message):
    hook = repo.path / "hooks/pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\nrm \"$0\"\necho '{message}'\nexit 1\n")
    hook.chmod(0o755)


@pytest.fixture(autouse=True)
def _enable_repository_hooks(repo, monkeypatch):
    """Grant every permission, because the fake's workflow check would replace these hooks."""
    monkeypatch.setattr(type(repo), "is_writable_by", lambda *_: True)


@pytest.mark.parametrize(
    "message",
    [
        "fatal error in commit_refs",
        "Internal Server Error",
        "Unable to determine if workflow can be created or updated due to timeout",
    ],
)
def test_push_is_retried_after_outage_rejection(repo, remote, commit, message):
    reject_next_push(repo, message)
    remote.push_refs({BRANCH: commit}, {BRANCH: ""})
    assert repo.list_refs()[BRANCH] == commit
    assert not (repo.path / "hooks/pre-receive").exists()


def test_push_rejection_is_stale_only_for_updated_ref(repo, remote, commit):
    reject_next_push(repo, "GH013: Repository rule violations found")
    with pytest.raises(PushRejected, match="GH013") as rule_error:
        remote.push_refs({BRANCH: commit})
    with pytest.raises(PushRejected) as lease_error:
        remote.push_refs({"refs/heads/main": commit}, {"refs/heads/main": ""})
    assert rule_error.value.is_stale is False
    assert lease_error.value.is_stale is True


def test_missing_commit_error_omits_permission_hint(remote):
    with pytest.raises(GitHubError) as error_info:
        remote.fetch_refs("403".ljust(40, "a"))
    assert "contents: write" not in str(error_info.value)
