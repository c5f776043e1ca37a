"""Streams replies through the SDK, with retries. Importing this module takes about 1 s."""

import json
import random
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import anthropic
import httpx2

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.model.credentials import ModelCredentials
from bot.model.errors import RetryableError, build_authentication_error, classify_error
from bot.model.parameters import build_request_body
from bot.model.pricing import compute_usage
from bot.model.protocol import (
    CallCancelled,
    Json,
    ModelReply,
    ModelRequest,
    ModelUnavailable,
    Usage,
)
from bot.model.providers import create_sdk_client, get_provider_error_types
from bot.model.request_scheduler import RequestScheduler
from bot.model.stream_accumulator import IncompleteStreamError, StreamAccumulator

BACKOFF_DELAYS_SEC = (0.25, 0.5, 1, 4, 8, 16, 30)
# Beyond these limits the run is suspended, so that waiting occupies no thread or runner.
MAX_RETRY_DELAY_SEC = 60
MAX_CALL_DURATION_SEC = 900
OUTAGE_RETRY_DELAY_SEC = 300

REQUEST_ERRORS = (
    anthropic.AnthropicError,
    httpx2.HTTPError,
    json.JSONDecodeError,
    IncompleteStreamError,
)


class StreamingClient:
    def __init__(self, credentials: ModelCredentials) -> None:
        self._provider = credentials.provider
        self._request_scheduler = RequestScheduler()
        transport_errors, self._authentication_errors = get_provider_error_types(
            credentials.provider
        )
        self._request_errors = REQUEST_ERRORS + transport_errors
        try:
            self._messages_api = create_sdk_client(credentials).messages.with_streaming_response
        except anthropic.AnthropicError as error:
            raise build_authentication_error(error) from error

    def generate_reply(self, request: ModelRequest, cancel: CancellationToken) -> ModelReply:
        attempts: list[StreamAccumulator] = []
        try:
            return self._generate_with_retries(request, attempts, cancel)
        except CancellationError as error:
            raise CallCancelled(self._sum_usage(request, attempts)) from error

    def _generate_with_retries(
        self, request: ModelRequest, attempts: list[StreamAccumulator], cancel: CancellationToken
    ) -> ModelReply:
        """Return the reply, and append each attempt to `attempts` before it starts."""
        body = build_request_body(request)
        deadline = time.monotonic() + MAX_CALL_DURATION_SEC
        backoff_delays = iter(BACKOFF_DELAYS_SEC)
        while True:
            cancel.raise_if_cancelled()
            attempts.append(accumulator := StreamAccumulator())
            with self._request_scheduler.schedule_request(request, cancel) as on_response_start:
                stream_reply = partial(
                    self._stream_reply, body, accumulator, on_response_start, cancel
                )
                outcome = cancel.wait_for_result(spawn_thread(stream_reply))
            usage = self._sum_usage(request, attempts)
            if not isinstance(outcome, RetryableError):
                return ModelReply(outcome, accumulator.stop_reason, usage, accumulator.stop_detail)
            cancel.raise_if_cancelled()
            backoff_sec = next(backoff_delays, None)
            if (
                not backoff_sec
                or outcome.retry_after_sec > MAX_RETRY_DELAY_SEC
                or time.monotonic() > deadline
            ):
                raise _build_unavailable_error(outcome, usage)
            # Jitter keeps parallel branches from retrying simultaneously.
            backoff_sec *= random.uniform(0.75, 1)
            cancel.sleep_unless_cancelled(max(outcome.retry_after_sec, backoff_sec))

    def _sum_usage(self, request: ModelRequest, attempts: Iterable[StreamAccumulator]) -> Usage:
        usages = (
            compute_usage(attempt.token_counts, request.model, self._provider)
            for attempt in attempts
        )
        return sum(usages, Usage())

    def _stream_reply(
        self,
        body: Json,
        accumulator: StreamAccumulator,
        on_response_start: Callable[[], None],
        cancel: CancellationToken,
    ) -> list[Json] | RetryableError:
        try:
            with (
                self._messages_api.create(**body, stream=True) as response,
                cancel.register_callback(partial(abort_stream, response.http_response)),
            ):
                on_response_start()
                # With `object`, the SDK yields plain JSON and builds no pydantic models.
                for event in response.parse(to=anthropic.Stream[object]):
                    accumulator.add_event(event)
            return accumulator.build_content()
        except self._request_errors as error:
            return classify_error(error, body["model"])
        except self._authentication_errors as error:
            raise build_authentication_error(error) from error


def abort_stream(response: httpx2.Response) -> None:
    """Shut down the socket to stop generation and billing. `close` would not unblock a read."""
    if not response.is_closed:
        with suppress(OSError):
            stream_socket = response.extensions["network_stream"].get_extra_info("socket")
            stream_socket.shutdown(socket.SHUT_RDWR)


def _build_unavailable_error(error: RetryableError, usage: Usage) -> ModelUnavailable:
    has_long_delay = error.retry_after_sec > MAX_RETRY_DELAY_SEC
    resume_at = time.time() + (error.retry_after_sec if has_long_delay else OUTAGE_RETRY_DELAY_SEC)
    resume_time = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(resume_at))
    reason = f"The model API is not available ({error.reason}). Retrying at {resume_time}."
    return ModelUnavailable(reason, resume_at, usage)
