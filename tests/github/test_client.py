"""Tests of `GitHubClient` against the fake GitHub server."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bot.errors import WaitSuspension
from bot.github.comments import CommentsApi
from bot.github.errors import AmbiguousWriteError, GitHubError, GitHubUnavailable
from bot.github.models import CommentCursor
from tests.support.github import TRUNCATED_RESPONSE


@pytest.mark.parametrize("status", [502, TRUNCATED_RESPONSE, 401])
def test_read_succeeds_after_transient_error(fake_github, repository, status):
    fake_github.inject_fault("GET", "/shop$", status)
    assert repository.default_branch == "main"


def test_persistent_outage_raises_without_writing(fake_github, repository, conversation, pull):
    fake_github.inject_fault("GET", "/pulls/1$", 503, times=99)
    with pytest.raises(GitHubUnavailable, match="503"):
        repository.get_pull_request(1)
    fake_github.inject_fault("POST", "/comments$", 502, times=99)
    with pytest.raises(AmbiguousWriteError):
        conversation.post_comment("note", "Hello")
    assert not pull.comments


def test_comment_is_posted_after_short_rate_limit(fake_github, conversation, pull, recorded_delays):
    fake_github.inject_fault("POST", "/comments$", 403, headers={"Retry-After": "7"})
    conversation.post_comment("note", "Hello")
    assert recorded_delays == [7]
    assert len(pull.comments) == 1


def test_long_rate_limit_suspends_until_reset(fake_github, repository, recorded_delays):
    reset_at = int(time.time()) + 900
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset_at)}
    fake_github.inject_fault("GET", "/issues/1$", 403, headers=headers)
    with pytest.raises(WaitSuspension, match="rate limit") as suspension_info:
        repository.get_issue(1)
    assert suspension_info.value.resume_at >= reset_at
    assert not recorded_delays


def test_persistent_short_rate_limit_suspends(fake_github, repository):
    fake_github.inject_fault("GET", "/issues/1$", 429, times=99, headers={"Retry-After": "0"})
    with pytest.raises(WaitSuspension):
        repository.get_issue(1)


def test_graphql_rate_limit_error_suspends(conversation, monkeypatch):
    rate_limit_error = {"type": "RATE_LIMITED", "message": "API rate limit exceeded"}
    monkeypatch.setattr("tests.support.github.graph._format_error", lambda _: rate_limit_error)
    with pytest.raises(WaitSuspension):
        CommentsApi(conversation.repository, 99).list_unresolved_threads()


def test_forbidden_error_names_missing_permission(fake_github, repository):
    fake_github.inject_fault("POST", "/pulls$", 403)
    with pytest.raises(GitHubError, match="`pull-requests: write`"):
        repository.create_pull_request("work", "main", "Title", "", "pull", draft=False)


def test_unchanged_poll_gets_only_304_responses(fake_github, connect, pull):
    def poll_comments(repository):
        pull_request = repository.get_pull_request(1)
        return pull_request, CommentsApi(repository, 1).list_unprocessed_comments(
            pull_request, CommentCursor()
        )

    pull.post_comment("Hello")
    pull.post_review_comment("value.txt", 1, "Here")
    repository = connect()
    first_result = poll_comments(repository)
    fake_github.requests.clear()
    assert poll_comments(repository) == first_result
    assert {request.status for request in fake_github.requests} == {304}


def test_pagination_reads_new_page_after_unchanged_page(conversation, pull):
    for number in range(100):
        pull.add_comment(pull.user, f"Comment {number}")
    assert len(list(conversation.iter_comments("issue"))) == 100
    pull.post_comment("One more")
    assert len(list(conversation.iter_comments("issue"))) == 101


def test_concurrent_requests_get_matching_responses(repo, repository):
    numbers = [repo.open_issue(f"Issue {index}", "").number for index in range(8)] * 4
    with ThreadPoolExecutor(8) as pool:
        assert [issue.number for issue in pool.map(repository.get_issue, numbers)] == numbers
