import copy
import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.model.claude import ClaudeModel
from bot.model.parameters import build_request_body
from bot.model.protocol import ContextWindowExceeded, ModelError, ModelRequest, ModelUnavailable
from tests.model.stub_server import (
    HELLO_RESPONSE,
    make_error_body,
    make_json_response,
    make_raw_response,
    make_stream_events,
    make_stream_response,
    make_text_block,
    make_tool_use_block,
)
from tests.support.fake_model import call_bash

API_KEY = "dummy-key-4711"
SONNET = "claude-sonnet-5-6"


class SleeplessCancellationToken(CancellationToken):
    """Records each delay instead of sleeping."""

    def __init__(self):
        super().__init__()
        self.delays = []

    def sleep_unless_cancelled(self, seconds):
        self.delays.append(seconds)


def make_user_message(*texts):
    return {"role": "user", "content": [{"type": "text", "text": text} for text in texts]}


def make_model(server):
    return ClaudeModel({"ANTHROPIC_API_KEY": API_KEY, "ANTHROPIC_BASE_URL": server.url})


def generate_reply(server, cancel=None, model=SONNET):
    return make_model(server).generate_reply(
        ModelRequest(model, "Be brief.", [], [make_user_message("Hi")]),
        cancel or SleeplessCancellationToken(),
    )


def test_each_turn_reads_previous_prompt_from_cache(fake_model):
    fake_model.set_script("coder", [call_bash("true")] * 4)
    client, messages, previous_input_tokens = (
        make_model(fake_model),
        [make_user_message("shared", "own")],
        0,
    )
    for extra_block_count in (0, 30, 0, 0):
        original_messages = copy.deepcopy(messages)
        reply = client.generate_reply(
            ModelRequest(SONNET, "Be brief.", [], messages), CancellationToken()
        )
        assert messages == original_messages
        assert reply.usage.cache_read_tokens == previous_input_tokens
        previous_input_tokens = reply.usage.input_tokens
        user_message = make_user_message(*["note"] * extra_block_count)
        result = {"type": "tool_result", "tool_use_id": reply.content[-1]["id"], "content": "ok"}
        user_message["content"].insert(0, result)
        messages += [{"role": "assistant", "content": reply.content}, user_message]
    assert gc.isenabled()


def test_parallel_conversations_share_cached_first_block(fake_model):
    client = make_model(fake_model)

    def request_review(part):
        request = ModelRequest(
            SONNET, "Be brief.", [], [make_user_message("shared " * 1000, f"part {part}")]
        )
        return client.generate_reply(request, CancellationToken()).usage

    first_usage = request_review(0)
    with ThreadPoolExecutor(8) as pool:
        later_usages = list(pool.map(request_review, range(1, 9)))
    assert all(usage.cache_read_tokens > 0.95 * first_usage.input_tokens for usage in later_usages)


@pytest.mark.parametrize(
    ("model_id", "requested_effort", "expected_effort", "max_tokens"),
    [
        (SONNET, None, None, 64_000),
        (SONNET, "low", "low", 64_000),
        ("claude-opus-9", "max", "max", 128_000),
        ("claude-sonnet-4-6", "xhigh", "high", 64_000),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", "max", None, 64_000),
        ("claude-opus-4-1-20250805", "high", None, 32_000),
    ],
)
def test_request_body_respects_model_limits(
    model_id, requested_effort, expected_effort, max_tokens
):
    body = build_request_body(
        ModelRequest(model_id, "", [], [make_user_message("Hi")], effort=requested_effort)
    )
    assert body.get("output_config", {}).get("effort") == expected_effort
    assert body["max_tokens"] == max_tokens
    assert body.keys() <= {"model", "max_tokens", "messages", "output_config"}


def test_request_body_omits_empty_reply():
    history = [
        make_user_message("Hi"),
        {"role": "assistant", "content": []},
        make_user_message("Well?"),
    ]
    messages = build_request_body(ModelRequest(SONNET, "", [], history))["messages"]
    assert [message["role"] for message in messages] == ["user", "user"]


def test_reply_omits_blocks_that_api_would_reject(stub_server):
    unsigned_thinking_block = [{"type": "thinking", "thinking": "", "signature": ""}]
    blocks = (
        make_text_block("\n"),
        make_text_block("a", "b"),
        make_tool_use_block(""),
        make_tool_use_block('{"n":', "1}"),
        make_tool_use_block('{"n'),
        unsigned_thinking_block,
    )
    stub_server.responders = [
        make_stream_response(make_stream_events(*blocks, stop_reason="max_tokens"))
    ]
    reply = generate_reply(stub_server)
    assert reply.stop_reason == "max_tokens"
    assert reply.content[0] == {"type": "text", "text": "ab"}
    assert [block["input"] for block in reply.content[1:]] == [{}, {"n": 1}, {}]


def test_reply_omits_trailing_thinking_block(stub_server):
    thinking_block = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]
    stub_server.responders = [
        make_stream_response(
            make_stream_events(
                thinking_block, make_text_block("a"), thinking_block, make_text_block("")
            )
        )
    ]
    assert [block["type"] for block in generate_reply(stub_server).content] == ["thinking", "text"]


def test_refusal_reply_includes_stop_detail(stub_server):
    details = {"type": "refusal", "category": "cyber", "explanation": None}
    stub_server.responders = [
        make_stream_response(make_stream_events(stop_reason="refusal", stop_details=details))
    ]
    reply = generate_reply(stub_server)
    assert reply.stop_reason == "refusal"
    assert reply.stop_detail == "cyber"


TRANSIENT_ERRORS = {
    "overloaded": make_json_response(make_error_body("overloaded_error", "Overloaded"), 529),
    "gateway error page": make_raw_response("<html>Bad gateway</html>", 502),
    "HTML instead of stream": make_raw_response("<html>Sign in</html>"),
    "rate limit": make_json_response(make_error_body("rate_limit_error", "Slow down"), 429),
    "no response": lambda handler: None,
    "error event": make_stream_response(
        [make_stream_events()[0], make_error_body("overloaded_error", "Overloaded")]
    ),
    "dropped connection": make_stream_response(
        make_stream_events()[:1], {"content-length": "9999"}
    ),
    "truncated stream": make_stream_response(
        make_stream_events(make_tool_use_block('{"command": "rm'), stop_reason="tool_use")[:-3]
    ),
    "malformed event": make_raw_response("event: message_start\ndata: {\n\n"),
    "malformed tool call": make_stream_response(
        make_stream_events(make_tool_use_block('{"command": }'), stop_reason="tool_use")
    ),
}


@pytest.mark.parametrize("error_name", TRANSIENT_ERRORS)
def test_transient_model_error_is_retried(stub_server, error_name):
    stub_server.responders = [TRANSIENT_ERRORS[error_name], HELLO_RESPONSE]
    assert generate_reply(stub_server).content == [{"type": "text", "text": "Hello"}]
    assert len(stub_server.received_requests) == 2


def test_usage_includes_failed_attempts(stub_server):
    stub_server.responders = [
        make_stream_response(make_stream_events(make_text_block("x" * 400))[:-2]),
        HELLO_RESPONSE,
    ]
    usage = generate_reply(stub_server).usage
    assert usage.input_tokens == 2000
    assert usage.output_tokens == 200
    assert usage.cost_usd == pytest.approx((2000 * 2 + 200 * 10) / 1e6)


def test_unknown_model_uses_fallback_price(stub_server):
    stub_server.responders = [HELLO_RESPONSE]
    assert generate_reply(stub_server, model="in-house").usage.cost_usd == pytest.approx(0.0225)
    assert make_model(stub_server).get_input_price("in-house") == pytest.approx(15e-6)
    assert make_model(stub_server).get_input_price(SONNET) == pytest.approx(2.5e-6)


def test_model_rate_limit_suspends_only_for_long_delay(stub_server):
    error_body, cancel = (
        make_error_body("rate_limit_error", "Slow down"),
        SleeplessCancellationToken(),
    )
    stub_server.responders = [
        make_json_response(error_body, 429, {"retry-after": delay}) for delay in ("20", "3600")
    ]
    started_at = time.time()
    with pytest.raises(ModelUnavailable, match=r"rate limit.*Retrying at") as error_info:
        generate_reply(stub_server, cancel)
    assert cancel.delays == [20]
    assert started_at + 3600 <= error_info.value.resume_at <= time.time() + 3600


def test_persistent_model_outage_suspends_with_usage(stub_server):
    stub_server.responders, cancel = [TRANSIENT_ERRORS["error event"]], SleeplessCancellationToken()
    with pytest.raises(ModelUnavailable, match="Overloaded") as error_info:
        generate_reply(stub_server, cancel)
    assert cancel.delays == sorted(cancel.delays)
    assert sum(cancel.delays) < 60
    assert error_info.value.usage.input_tokens == 1000 * len(stub_server.received_requests) == 8000


@pytest.mark.parametrize(
    ("status", "body", "expected_hint"),
    [
        (
            400,
            make_error_body("invalid_request_error", "Requires data retention"),
            "another `model`",
        ),
        (
            400,
            make_error_body("invalid_request_error", "Your credit balance is too low"),
            "Add credit",
        ),
        (
            401,
            make_error_body("authentication_error", f"Bad key {API_KEY}"),
            r"\*\*\*.*ANTHROPIC_API_KEY",
        ),
        (403, make_error_body("permission_error", "No"), "may use this model"),
        (404, make_error_body("not_found_error", "model: x"), f"{SONNET}.*model's id"),
        (
            429,
            make_error_body(
                "rate_limit_error", "No", details={"error_code": "enforced_spend_limit_reached"}
            ),
            "raise the spend limit",
        ),
    ],
)
def test_permanent_model_error_includes_hint_without_retry(
    stub_server, status, body, expected_hint
):
    stub_server.responders = [make_json_response(body, status)]
    with pytest.raises(ModelError, match=expected_hint):
        generate_reply(stub_server)
    assert len(stub_server.received_requests) == 1


@pytest.mark.parametrize(
    "responder",
    [
        make_json_response(
            make_error_body("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
            400,
        ),
        make_stream_response(
            [make_error_body("invalid_request_error", "Input is too long for requested model.")]
        ),
        make_raw_response("Request Entity Too Large", 413),
    ],
)
def test_oversized_prompt_raises_context_window_exceeded(stub_server, responder):
    stub_server.responders = [responder]
    with pytest.raises(ContextWindowExceeded):
        generate_reply(stub_server)


@pytest.mark.parametrize("is_streaming", [True, False])
def test_cancellation_aborts_model_stream_immediately(stub_server, is_streaming):
    request_received, call_returned, connection_closed = (
        threading.Event(),
        threading.Event(),
        threading.Event(),
    )

    def block_until_disconnect(handler):
        if not is_streaming:
            request_received.set()
            call_returned.wait()
        make_stream_response(make_stream_events()[:1])(handler)
        request_received.set()
        try:
            handler.rfile.read()
        finally:
            connection_closed.set()

    stub_server.responders, cancel = [block_until_disconnect], CancellationToken()
    reply_future = spawn_thread(lambda: generate_reply(stub_server, cancel))
    assert request_received.wait(60)
    cancel.request_cancellation()
    assert isinstance(reply_future.exception(60), CancellationError)
    call_returned.set()
    assert connection_closed.wait(60)
    assert len(stub_server.received_requests) == 1


@pytest.mark.parametrize(("prefix_chars", "should_wait"), [(10_000, True), (100, False)])
def test_request_waits_for_leader_only_with_long_shared_prefix(
    fake_model, prefix_chars, should_wait
):
    client, call_counts = make_model(fake_model), []
    barrier = threading.Barrier(2)

    def record_call_count(_call):
        with suppress(threading.BrokenBarrierError):
            barrier.wait(0.5 if should_wait else 30)
        call_counts.append(len(fake_model.calls))
        return call_bash("true")

    fake_model.set_script("coder", [record_call_count])
    requests = [
        ModelRequest(SONNET, "Review.", [], [make_user_message("x" * prefix_chars, name)])
        for name in "ab"
    ]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(lambda request: client.generate_reply(request, CancellationToken()), requests)
        )
    assert call_counts == ([1, 2] if should_wait else [2, 2])
