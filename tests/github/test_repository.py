import msgspec
import pytest

from bot.github.errors import GitHubUnavailable
from bot.github.payloads import PullRequestPayload
from tests.support.github import payloads


def test_get_pull_request_reflects_state_before_and_after_merge(repository, pull):
    pull_request = repository.get_pull_request(1)
    assert pull_request.head_sha == pull.head
    assert pull_request.head_ref == "feature"
    assert pull_request.base_ref == "main"
    assert pull_request.is_open is True
    assert pull_request.is_merged is False
    assert pull_request.is_from_fork is False
    assert pull_request.mergeable is True
    assert repository.get_issue(1).is_pull_request
    pull.merge_pull()
    pull_request = repository.get_pull_request(1)
    assert pull_request.is_open is False
    assert pull_request.is_merged is True
    assert pull_request.mergeable is None


def test_pull_request_payload_accepts_null_fields(pull):
    payload = payloads.serialize_pull(pull) | {"user": None, "body": None}
    payload["head"]["repo"] = None
    pull_request = msgspec.convert(payload, PullRequestPayload).convert_to_model()
    assert pull_request.author == "ghost"
    assert pull_request.body == ""
    assert pull_request.is_from_fork is True


@pytest.mark.parametrize("branch", ["feat/機能", "#12-x", "feat(x)+y@z,b"])
def test_pull_request_is_found_by_branch_or_head_sha(repo, repository, branch):
    branch_pull = repo.open_pull(branch, {"a": "a"})
    fork_pull = repo.open_pull(branch, {"b": "b"}, author="stranger", fork=True)
    branch_matches = repository.list_pull_requests_by_branch(branch)
    assert [pull_request.number for pull_request in branch_matches] == [branch_pull.number]
    head_matches = repository.list_pull_requests_by_head(fork_pull.head)
    assert [(pull_request.number, pull_request.is_from_fork) for pull_request in head_matches] == [
        (fork_pull.number, True)
    ]


def test_has_write_access_accepts_only_collaborator_or_trusted_bot(fake_github, repository):
    logins = ("maintainer", "stranger", "nobody", "ghost", "other-app[bot]", "maintainer")
    assert {login for login in logins if repository.has_write_access(login)} == {"maintainer"}
    assert repository.has_write_access("other-app[bot]", ["Other-App[bot]"])
    assert len(fake_github.requests) == 3


def test_has_write_access_does_not_cache_outage(fake_github, repository):
    fake_github.inject_fault("GET", "/permission$", 502, times=4)
    with pytest.raises(GitHubUnavailable):
        repository.has_write_access("maintainer")
    assert repository.has_write_access("maintainer")


def test_find_label_author_returns_last_user_to_add_label(repository, pull):
    pull.add_label("proofbot:review")
    assert repository.find_label_author(1, "Proofbot:Review") == "maintainer"
    pull.set_labels([], pull.user)
    assert repository.find_label_author(1, "proofbot:review") is None
    pull.add_label("proofbot:review", "stranger")
    assert repository.find_label_author(1, "proofbot:review") == "stranger"


def test_create_pull_request_is_idempotent(fake_github, repo, repository):
    repo.commit_to_branch("work", {"a": "a"})
    fake_github.inject_fault("POST", "/pulls$", 502, after_effect=True)
    results = [
        repository.create_pull_request("work", "main", "T" * 300, "", "pull", draft=True)
        for _ in range(2)
    ]
    [pull] = repo.pulls
    assert [(pull_request.number, pull_request.is_draft) for pull_request in results] == [
        (pull.number, True)
    ] * 2
    repository.mark_ready_for_review(results[0])
    assert not pull.draft


def test_create_pull_request_prefixes_title_if_drafts_are_unsupported(repo, repository):
    repo.commit_to_branch("work", {"a": "a"})
    repo.allows_drafts = False
    pull_request = repository.create_pull_request("work", "main", "Work", "", "pull", draft=True)
    assert pull_request.title == "[Draft] Work"
    assert pull_request.is_draft is False
