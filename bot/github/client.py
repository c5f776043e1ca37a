"""The GitHub REST and GraphQL client: retries, rate limits, pagination and conditional requests."""

import copy
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
from msgspec.inspect import type_info
lazy from github import Github
lazy from github.Requester import Requester
lazy from requests import RequestException
lazy from requests.utils import parse_header_links

from bot.errors import WaitSuspension
from bot.github.errors import (
    AmbiguousWriteError,
    ErrorDetailPayload,
    GitHubError,
    GitHubUnavailable,
    build_response_error,
)
from bot.github.etag_cache import CachedResponse, ETagCache
from bot.github.rate_limits import RETRY_DELAYS_SEC, WriteRateLimiter, parse_rate_limit_delay
from bot.github.site import GitHubEndpoints, TokenProvider

type JsonObject = Mapping[str, Any]

API_VERSION = "2022-11-28"
REQUEST_TIMEOUT_SEC = 30
PAGE_SIZE = 100
# A longer rate limit suspends the run, so that waiting occupies no worker or runner.
MAX_RATE_LIMIT_SLEEP_SEC = 15
STATUS_BY_GRAPHQL_ERROR = frozendict(FORBIDDEN=403, INSUFFICIENT_SCOPES=403, NOT_FOUND=404)


@dataclass(frozen=True)
class GitHubResponse:
    status: int
    headers: Mapping[str, str]
    body: str


class _GraphqlPayload(msgspec.Struct):
    data: Any = None
    errors: list[ErrorDetailPayload] = []


class GitHubClient:
    """A thread-safe client. Any request can raise GitHubError, or WaitSuspension if throttled."""

    def __init__(
        self,
        endpoints: GitHubEndpoints,
        token_provider: TokenProvider,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.endpoints = endpoints
        self.token_provider = token_provider
        self._sleep = sleep
        self._etag_cache = ETagCache()
        self._write_limiter = WriteRateLimiter()
        self._thread_local = threading.local()

    @cached_property
    def login(self) -> str:
        """The login of the authenticated account."""
        # Unlike `GET /user`, this query accepts every token type.
        return self.token_provider.get_login() or str(
            self.execute_graphql("{ viewer { login } }")["viewer"]["login"]
        )

    @property
    def is_app(self) -> bool:
        """Whether the token belongs to an App, such as Actions. Only Apps can create check runs."""
        return self.token_provider.get_token().startswith("ghs_")

    def copy_with_token_provider(self, token_provider: TokenProvider) -> GitHubClient:
        """Return a client for `token_provider` that shares this ETag cache and write limiter."""
        client = copy.copy(self)
        client.token_provider = token_provider
        return client

    def get_resource[T](self, path: str, response_type: type[T], **query: str | int) -> T:
        """GET `path` and decode it as `response_type`. Send If-None-Match if it is cached."""
        path = f"{path}?{urlencode(query)}" if query else path
        cache_key = f"{path} {_compute_type_fingerprint(response_type)}"
        cached = self._etag_cache.get_response(cache_key)
        headers = {"If-None-Match": cached.etag} if cached else {}
        response = self._send_get_request(path, headers)
        if cached and response.status == 304:
            response = GitHubResponse(200, {"etag": cached.etag}, cached.body)
        resource = _decode_response(response, response_type, path)
        if etag := response.headers.get("etag"):
            body = msgspec.json.encode(resource).decode()
            self._etag_cache.store_response(cache_key, CachedResponse(etag, body))
        return resource

    def iter_paginated_items[T](
        self, path: str, page_type: type[T], get_items: Callable[[T], list[Any]], **query: str | int
    ) -> Iterator[Any]:
        """Yield the items that `get_items` extracts from each page, until a page is not full.

        The `Link` header is ignored, because a 304 for a full page would hide a new next page.
        """
        for page_number in count(1):
            page = self.get_resource(path, page_type, **query, per_page=PAGE_SIZE, page=page_number)
            items = get_items(page)
            yield from items
            if len(items) < PAGE_SIZE:
                return

    def iter_resources[T](self, path: str, item_type: type[T], **query: str | int) -> Iterator[T]:
        """Yield the items of an endpoint whose pages are JSON arrays."""
        return self.iter_paginated_items(path, list[item_type], list, **query)  # type: ignore[valid-type]

    def iter_linked_resources[T](self, path: str, item_type: type[T]) -> Iterator[T]:
        """Yield the items of an endpoint that is paginated only by the `Link` header."""
        query = f"per_page={PAGE_SIZE}"
        while query:
            response = self._send_get_request(f"{path}?{query}")
            yield from _decode_response(response, list[item_type], path)  # type: ignore[valid-type]
            links = parse_header_links(response.headers.get("link", ""))
            next_url = next((link["url"] for link in links if link["rel"] == "next"), "")
            query = urlsplit(next_url).query

    def get_redirect_url(self, path: str) -> str:
        """Return the download URL that `path` redirects to."""
        response = self._send_get_request(path)
        if "location" not in response.headers:
            raise GitHubError(f"GitHub returned no Location header for {path}.", response.status)
        return response.headers["location"]

    def create_resource[T](self, path: str, body: JsonObject, response_type: type[T]) -> T:
        """Send a POST that is not idempotent. Call this through `write_idempotently`.

        Raise AmbiguousWriteError, without retrying, if the request may have taken effect.
        """
        self._throttle_write()
        try:
            return self._request_json("POST", path, body, response_type)
        except GitHubUnavailable as error:
            raise AmbiguousWriteError(str(error), error.status) from error

    def send_idempotent_request[T](
        self, method: str, path: str, body: JsonObject, response_type: type[T]
    ) -> T:
        """Send a write that is safe to repeat, and retry it after transient errors."""
        self._throttle_write()
        return self._retry_if_unavailable(
            partial(self._request_json, method, path, body, response_type)
        )

    def write_idempotently[T](
        self, write: Callable[[], T], find_existing: Callable[[], T | None], may_exist: bool
    ) -> T:
        """Retry `write` after each AmbiguousWriteError, unless `find_existing` returns its result.

        Set `may_exist` if an earlier process may have made the write, to search before writing.
        """
        if may_exist and (existing := find_existing()) is not None:
            return existing
        retry_delays = iter(RETRY_DELAYS_SEC)
        while True:
            try:
                return write()
            except AmbiguousWriteError:
                delay_sec = next(retry_delays, None)
                self._sleep(delay_sec or RETRY_DELAYS_SEC[-1])
                if (existing := find_existing()) is not None:
                    return existing
                if delay_sec is None:
                    raise

    def execute_graphql(self, query: str, **variables: object) -> Any:
        """Execute `query`, which is a query or an idempotent mutation, and return its `data`."""
        if query.lstrip().startswith("mutation"):
            self._throttle_write()
        url = self.endpoints.graphql_url
        body = {"query": query, "variables": variables}
        payload = self._retry_if_unavailable(
            partial(self._request_json, "POST", url, body, _GraphqlPayload)
        )
        if payload.errors:
            reasons = "; ".join(map(str, payload.errors))
            status = STATUS_BY_GRAPHQL_ERROR.get(payload.errors[0].type, 422)
            raise GitHubError(f"GitHub rejected a GraphQL request: {reasons}", status)
        return payload.data

    def _throttle_write(self) -> None:
        if delay_sec := self._write_limiter.reserve_write(time.monotonic()):
            self._sleep(delay_sec)

    def _retry_if_unavailable[T](self, send_request: Callable[[], T]) -> T:
        for delay_sec in RETRY_DELAYS_SEC:
            try:
                return send_request()
            except GitHubUnavailable:
                self._sleep(delay_sec)
        return send_request()

    def _send_get_request(self, path: str, headers: JsonObject | None = None) -> GitHubResponse:
        return self._retry_if_unavailable(partial(self._send_request, "GET", path, None, headers))

    def _request_json[T](
        self, method: str, path: str, body: JsonObject, response_type: type[T]
    ) -> T:
        return _decode_response(self._send_request(method, path, body), response_type, path)

    def _send_request(
        self, method: str, path: str, body: JsonObject | None, headers: JsonObject | None = None
    ) -> GitHubResponse:
        """Send a request, and raise GitHubError for an error status.

        A request that gets a 401 or a rate limit has had no effect, so even a write is resent.
        """
        has_renewed_token, total_delay_sec = False, 0.0
        while True:
            response = self._send_raw_request(method, path, body, headers or {})
            status = response.status
            delay_sec = parse_rate_limit_delay(status, response.headers, response.body, time.time())
            if status == 401 and not has_renewed_token:
                self.token_provider.invalidate_token()
                has_renewed_token = True
            elif delay_sec is not None:
                total_delay_sec += max(delay_sec, 1)
                if total_delay_sec > MAX_RATE_LIMIT_SLEEP_SEC:
                    resume_at = time.time() + delay_sec
                    raise WaitSuspension("Waiting for GitHub's rate limit to reset.", resume_at)
                self._sleep(delay_sec)
            elif status >= 500 or status == 408:
                raise GitHubUnavailable(f"GitHub returned {status} for {method} {path}.", status)
            elif status >= 400:
                raise build_response_error(method, path, status, response.body)
            else:
                return response

    def _send_raw_request(
        self, method: str, path: str, body: JsonObject | None, extra_headers: JsonObject
    ) -> GitHubResponse:
        api_url, requester = self.endpoints.api_url, self._get_requester()
        headers = {
            "Authorization": f"Bearer {self.token_provider.get_token()}",
            "Accept": "application/vnd.github+json",
            **extra_headers,
        }
        try:
            response = GitHubResponse(*requester.requestJson(method, path, None, headers, body))
        except RequestException as error:
            message = f"No response from {api_url} ({type(error).__name__})."
            raise GitHubUnavailable(message) from error
        except RuntimeError as error:
            # PyGithub does not follow a redirect to another host or scheme.
            message = f"{api_url} redirects to another host or scheme. Check GITHUB_API_URL."
            raise GitHubError(message) from error
        # GraphQL reports an exceeded rate limit with status 200.
        is_graphql = path == self.endpoints.graphql_url
        if is_graphql and '"type":"RATE_LIMIT' in response.body.replace(" ", ""):
            return copy.replace(response, status=429)
        return response

    def _get_requester(self) -> Requester:
        """Return this thread's requester. PyGithub's requester is not thread-safe."""
        if not hasattr(self._thread_local, "requester"):
            self._thread_local.requester = Github(
                base_url=self.endpoints.api_url,
                user_agent="proofbot",
                api_version=API_VERSION,
                timeout=REQUEST_TIMEOUT_SEC,
                retry=None,
                seconds_between_requests=None,
                seconds_between_writes=None,
            ).requester
        requester: Requester = self._thread_local.requester
        return requester


def _compute_type_fingerprint(response_type: type) -> str:
    """Hash the fields of `response_type`, since a cached body contains only those fields."""
    return f"{zlib.crc32(repr(type_info(response_type)).encode()):x}"


def _decode_response[T](response: GitHubResponse, response_type: type[T], path: str) -> T:
    try:
        return msgspec.json.decode(response.body or "{}", type=response_type)
    except msgspec.DecodeError as error:
        raise GitHubUnavailable(f"Cannot decode GitHub's response for {path}: {error}.") from error
