"""Unit tests of `GitHubClient`. `responses` intercepts every request, and no test sleeps."""

import time

import pytest
import requests
import responses
from msgspec import Struct

from bot.errors import WaitSuspension
from bot.github.client import API_VERSION, MAX_RATE_LIMIT_SLEEP_SEC, PAGE_SIZE, GitHubClient
from bot.github.errors import AmbiguousWriteError, GitHubError, GitHubUnavailable
from bot.github.etag_cache import MAX_CACHE_CHARS, MAX_ENTRY_CHARS, CachedResponse, ETagCache
from bot.github.payloads import EmptyPayload, IdPayload
from bot.github.rate_limits import (
    DEFAULT_RETRY_AFTER_SEC,
    MAX_BURST_WRITES,
    WRITE_INTERVAL_SEC,
    WriteRateLimiter,
)
from bot.github.site import GitHubEndpoints, TokenProvider

# PyGithub always puts the port in the URL.
BASE_URL = "http://127.0.0.1:8080"
GRAPHQL_URL = f"{BASE_URL}/graphql"
PATH = "/repos/acme/shop/pulls"
URL = f"{BASE_URL}{PATH}"
RETRY_DELAYS_SEC = [0.25, 2]
ATTEMPT_COUNT = len(RETRY_DELAYS_SEC) + 1
FULL_PAGE = [{"id": index} for index in range(PAGE_SIZE)]


class RenewableTokenProvider(TokenProvider):
    """Provides `token-1`, then `token-2` after an invalidation, and so on."""

    def __init__(self):
        self._generation = 1

    def get_token(self):
        return f"token-{self._generation}"

    def invalidate_token(self):
        self._generation += 1

    def get_login(self):
        return None


class TitlePayload(Struct):
    title: str


@pytest.fixture(autouse=True)
def api():
    """Mock HTTP. Responses for one URL are returned in order, and the last one repeats."""
    with responses.RequestsMock() as mock:
        yield mock


@pytest.fixture
def client(recorded_delays, monkeypatch):
    monkeypatch.setattr("bot.github.client.RETRY_DELAYS_SEC", RETRY_DELAYS_SEC)
    endpoints = GitHubEndpoints(BASE_URL, BASE_URL, GRAPHQL_URL)
    return GitHubClient(endpoints, RenewableTokenProvider(), recorded_delays.append)


def list_request_headers(api, name):
    return [call.request.headers.get(name) for call in api.calls]


def create_pull(client):
    return client.create_resource(PATH, {}, IdPayload)


# Errors


def test_request_includes_token_with_api_version(api, client):
    api.get(URL, json={"id": 1})
    assert client.get_resource(PATH, IdPayload) == IdPayload(1)
    assert list_request_headers(api, "Authorization") == ["Bearer token-1"]
    assert list_request_headers(api, "X-GitHub-Api-Version") == [API_VERSION]


@pytest.mark.parametrize(
    "failure",
    [{"status": 408}, {"status": 500}, {"status": 503}, {"body": requests.ConnectionError()}],
)
def test_get_resource_retries_transient_failure(api, client, recorded_delays, failure):
    api.get(URL, **failure)
    api.get(URL, json={"id": 1})
    assert client.get_resource(PATH, IdPayload) == IdPayload(1)
    assert recorded_delays == RETRY_DELAYS_SEC[:1]


def test_get_resource_raises_unavailable_after_last_retry(api, client, recorded_delays):
    api.get(URL, status=502)
    with pytest.raises(GitHubUnavailable, match=f"502 for GET {PATH}") as error_info:
        client.get_resource(PATH, IdPayload)
    assert not error_info.value.is_permanent
    assert len(api.calls) == ATTEMPT_COUNT
    assert recorded_delays == RETRY_DELAYS_SEC


def test_get_resource_raises_unavailable_for_malformed_body(api, client):
    api.get(URL, body="<html>")
    with pytest.raises(GitHubUnavailable, match="Cannot decode"):
        client.get_resource(PATH, IdPayload)


@pytest.mark.parametrize(
    ("status", "response", "expected_message"),
    [
        (404, {"json": {"message": "Not Found"}}, "Not Found. The resource does not exist"),
        (403, {"json": {"message": "Resource not accessible by x"}}, "`pull-requests: read`"),
        (422, {"json": {"message": "No", "errors": [{"field": "a", "code": "b"}]}}, "No; a b"),
        (422, {"json": {"message": "No", "errors": "Too long."}}, r"No; Too long\.$"),
        (400, {"body": "<html>"}, "check GITHUB_API_URL"),
    ],
)
def test_client_error_is_explained_without_retry(api, client, status, response, expected_message):
    api.get(URL, status=status, **response)
    with pytest.raises(GitHubError, match=expected_message) as error_info:
        client.get_resource(PATH, IdPayload)
    assert error_info.value.status == status
    assert error_info.value.is_permanent
    assert len(api.calls) == 1


def test_client_renews_token_only_once_after_401(api, client):
    api.post(URL, status=401, json={"message": "Bad credentials"})
    with pytest.raises(GitHubError, match="invalid or has expired") as error_info:
        create_pull(client)
    assert not error_info.value.is_permanent
    assert list_request_headers(api, "Authorization") == ["Bearer token-1", "Bearer token-2"]


def test_create_resource_raises_ambiguous_write_without_retry(api, client):
    api.post(URL, status=502)
    with pytest.raises(AmbiguousWriteError):
        create_pull(client)
    assert len(api.calls) == 1


def test_idempotent_request_is_retried_after_server_error(api, client):
    api.patch(URL, status=502)
    api.patch(URL, status=204)
    assert client.send_idempotent_request("PATCH", PATH, {}, EmptyPayload) == EmptyPayload()


@pytest.mark.parametrize(("may_exist", "expected_write_count"), [(True, 0), (False, 1)])
def test_write_idempotently_returns_existing_resource(api, client, may_exist, expected_write_count):
    api.assert_all_requests_are_fired = False
    api.post(URL, status=502)
    result = client.write_idempotently(lambda: create_pull(client), lambda: "existing", may_exist)
    assert result == "existing"
    assert len(api.calls) == expected_write_count


def test_write_idempotently_raises_after_last_retry(api, client):
    api.post(URL, status=502)
    with pytest.raises(AmbiguousWriteError):
        client.write_idempotently(lambda: create_pull(client), lambda: None, may_exist=False)
    assert len(api.calls) == ATTEMPT_COUNT


@pytest.mark.parametrize(
    ("error_type", "expected_status"), [("FORBIDDEN", 403), ("NOT_FOUND", 404), ("OTHER", 422)]
)
def test_graphql_error_type_maps_to_http_status(api, client, error_type, expected_status):
    api.post(GRAPHQL_URL, json={"errors": [{"type": error_type, "message": "Details"}]})
    with pytest.raises(GitHubError, match="Details") as error_info:
        client.execute_graphql("{ viewer { login } }")
    assert error_info.value.status == expected_status


# Pagination


@pytest.mark.parametrize("last_page", [[], [{"id": PAGE_SIZE}]])
def test_iter_resources_stops_after_partial_page(api, client, last_page):
    api.get(f"{URL}?state=open&per_page={PAGE_SIZE}&page=1", json=FULL_PAGE)
    api.get(f"{URL}?state=open&per_page={PAGE_SIZE}&page=2", json=last_page)
    ids = [item.id for item in client.iter_resources(PATH, IdPayload, state="open")]
    assert ids == list(range(PAGE_SIZE + len(last_page)))
    assert len(api.calls) == 2


def test_iter_resources_requests_pages_lazily(api, client):
    api.get(URL, json=FULL_PAGE)
    items = client.iter_resources(PATH, IdPayload)
    assert len(api.calls) == 0
    assert next(items) == IdPayload(0)
    assert len(api.calls) == 1


def test_iter_linked_resources_uses_only_query_of_next_link(api, client):
    link = f'<{BASE_URL}/other?cursor=a>; rel="prev", <{BASE_URL}/other?cursor=b>; rel="next"'
    api.get(f"{URL}?per_page={PAGE_SIZE}", json=[{"id": 1}], headers={"Link": link})
    api.get(f"{URL}?cursor=b", json=[{"id": 2}])
    assert list(client.iter_linked_resources(PATH, IdPayload)) == [IdPayload(1), IdPayload(2)]


# ETags


def test_get_resource_returns_cached_body_for_304(api, client):
    api.get(URL, json={"id": 1}, headers={"ETag": '"a"'})
    api.get(URL, status=304)
    assert [client.get_resource(PATH, IdPayload).id for _ in range(3)] == [1, 1, 1]
    assert list_request_headers(api, "If-None-Match") == [None, '"a"', '"a"']


def test_get_resource_replaces_cache_entry_for_changed_resource(api, client):
    api.get(URL, json={"id": 1}, headers={"ETag": '"a"'})
    api.get(URL, json={"id": 2}, headers={"ETag": '"b"'})
    api.get(URL, status=304)
    assert [client.get_resource(PATH, IdPayload).id for _ in range(3)] == [1, 2, 2]
    assert list_request_headers(api, "If-None-Match") == [None, '"a"', '"b"']


def test_cache_key_includes_query_with_response_type(api, client):
    api.get(URL, json={"id": 1, "title": "Title"}, headers={"ETag": '"a"'})
    client.get_resource(PATH, IdPayload)
    client.get_resource(PATH, IdPayload, state="open")
    client.get_resource(PATH, TitlePayload)
    assert list_request_headers(api, "If-None-Match") == [None, None, None]


def test_client_copy_shares_etag_cache(api, client):
    api.get(URL, json={"id": 1}, headers={"ETag": '"a"'})
    client.get_resource(PATH, IdPayload)
    client.copy_with_token_provider(RenewableTokenProvider()).get_resource(PATH, IdPayload)
    assert list_request_headers(api, "If-None-Match") == [None, '"a"']


def test_etag_cache_evicts_least_recently_used_response():
    cache = ETagCache()
    for key in "abcadae":
        cache.store_response(key, CachedResponse("tag", "x" * (MAX_CACHE_CHARS // 4)))
    assert list(filter(cache.get_response, "abcde")) == ["a", "d", "e"]


def test_etag_cache_removes_only_outdated_entry_for_oversized_response():
    cache = ETagCache()
    for key in "ab":
        cache.store_response(key, CachedResponse("old", "{}"))
    cache.store_response("a", CachedResponse("new", "x" * MAX_ENTRY_CHARS))
    assert list(filter(cache.get_response, "ab")) == ["b"]


# Rate limits


@pytest.mark.parametrize("status", [403, 429])
def test_write_is_resent_after_short_retry_after(api, client, recorded_delays, status):
    api.post(URL, status=status, headers={"Retry-After": "7"})
    api.post(URL, json={"id": 1})
    assert create_pull(client) == IdPayload(1)
    assert recorded_delays == [7]


def test_exhausted_quota_suspends_until_reset_time(api, client, recorded_delays):
    reset_at = int(time.time()) + 900
    headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(reset_at)}
    api.get(URL, status=403, headers=headers)
    with pytest.raises(WaitSuspension, match="rate limit") as suspension_info:
        client.get_resource(PATH, IdPayload)
    assert reset_at <= suspension_info.value.resume_at < reset_at + DEFAULT_RETRY_AFTER_SEC
    assert recorded_delays == []


def test_secondary_rate_limit_without_headers_uses_default_delay(api, client):
    api.get(URL, status=403, json={"message": "You have exceeded a secondary rate limit."})
    started_at = time.time()
    with pytest.raises(WaitSuspension) as suspension_info:
        client.get_resource(PATH, IdPayload)
    assert started_at <= suspension_info.value.resume_at - DEFAULT_RETRY_AFTER_SEC <= time.time()


def test_repeated_short_rate_limits_suspend_at_total_sleep_limit(api, client, recorded_delays):
    api.get(URL, status=429, headers={"Retry-After": "1"})
    with pytest.raises(WaitSuspension):
        client.get_resource(PATH, IdPayload)
    assert sum(recorded_delays) == MAX_RATE_LIMIT_SLEEP_SEC


def test_graphql_rate_limit_with_status_200_suspends(api, client):
    api.post(GRAPHQL_URL, json={"errors": [{"type": "RATE_LIMITED"}]})
    with pytest.raises(WaitSuspension):
        client.execute_graphql("{ viewer { login } }")


@pytest.mark.parametrize(
    ("operation", "expected_delays"), [("query", []), ("mutation", [WRITE_INTERVAL_SEC])]
)
def test_only_graphql_mutations_are_throttled(
    api, client, recorded_delays, monkeypatch, operation, expected_delays
):
    api.post(GRAPHQL_URL, json={"data": {}})
    monkeypatch.setattr(time, "monotonic", lambda: 100)
    for _ in range(MAX_BURST_WRITES + 1):
        client.execute_graphql(f"{operation} {{ field }}")
    assert recorded_delays == expected_delays


def test_write_limiter_delays_writes_after_burst():
    limiter = WriteRateLimiter()
    delays = [limiter.reserve_write(100) for _ in range(MAX_BURST_WRITES + 2)]
    assert delays == [0] * MAX_BURST_WRITES + [1, 2]
    assert limiter.reserve_write(200) == 0
