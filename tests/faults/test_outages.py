"""Injects each fault of GitHub and the model at each request. `make faults` runs every pair."""

import os
import random
import threading
import time

import pytest
from werkzeug import Response

from tests.faults import flows
from tests.faults.hosts import RestartingActionHost
from tests.faults.scenario import FaultScenario
from tests.support.samples import get_bot_comment_text

pytestmark = pytest.mark.integration

TIMEOUT_SEC = 2
LONG_RETRY_AFTER_SEC = "3000"


def _make_error_response(status, message, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response(f'{{"message": "{message}"}}', status, headers, mimetype="application/json")


def _fail_after_forwarding(request):
    request.forward_request()
    return _make_error_response(502, "Bad Gateway")


def _truncate_response(request):
    response = request.forward_request()
    body = response.get_data() or b"{}"
    truncated_response = Response(body[: len(body) // 2], headers={"Connection": "close"})
    truncated_response.headers.update(
        {"Content-Length": str(len(body)), "Content-Type": response.content_type}
    )
    return truncated_response


def _exceed_timeout(request):
    request.forward_request()
    time.sleep(TIMEOUT_SEC + 0.2)
    return _make_error_response(504, "Gateway Timeout")


# For each fault, a function that returns GitHub's response, and the fake model's equivalent.
FAULTS = {
    "5xx-before": (lambda _: _make_error_response(503, "Service Unavailable"), "529"),
    "5xx-after": (_fail_after_forwarding, "overloaded"),
    "401": (lambda _: _make_error_response(401, "Bad credentials"), "401"),
    "short-limit": (
        lambda _: _make_error_response(429, "Secondary rate limit", retry_after="0"),
        "429 0",
    ),
    "long-limit": (
        lambda _: _make_error_response(429, "Rate limit", retry_after=LONG_RETRY_AFTER_SEC),
        f"429 {LONG_RETRY_AFTER_SEC}",
    ),
    "timeout": (_exceed_timeout, "cut"),
    "truncated": (_truncate_response, "cut"),
}
# These are approximate: a slow machine makes more lease renewals and polls.
REQUEST_COUNTS = {flows.run_review_flow: 36, flows.run_implement_flow: 200}
OUTAGE_CASES = [
    (flow, request_index, fault)
    for flow, request_count in REQUEST_COUNTS.items()
    for request_index in range(request_count)
    for fault in FAULTS
]
TRANSIENT_FAULT_CASES = [
    (flow, fault) for flow in REQUEST_COUNTS for fault in FAULTS if fault != "long-limit"
]


def sample_cases(cases, sample_size):
    """Return `sample_size` cases, or all under `make faults`. Any prefix is a random sample."""
    shuffled_cases = random.Random(8).sample(cases, len(cases))
    selected_cases = shuffled_cases if "FAULTS" in os.environ else shuffled_cases[:sample_size]
    return [
        pytest.param(flow, *arguments, id="-".join(map(str, (flow.__name__, *arguments))))
        for flow, *arguments in selected_cases
    ]


def inject_fault(fault, request):
    make_github_response, model_fault = FAULTS[fault]
    if request.service == "model":
        message, _ = request.forward_request()
        return message, model_fault
    return make_github_response(request)


class Outage:
    """Fails the request at `start_index`, and all later ones to its service, until `has_ended`."""

    def __init__(self, start_index, fault):
        self.first_request = None
        self.has_ended = False
        self._start_index, self._fault = start_index, fault
        self._request_count = 0
        self._lock = threading.Lock()

    def __call__(self, request):
        with self._lock:
            if self._request_count == self._start_index:
                self.first_request = request
                print("The outage starts at", request.name)
            self._request_count += 1
        is_active = self.first_request and not self.has_ended
        if not is_active or request.service != self.first_request.service:
            return request.forward_request()
        # Only the first request times out: more timeouts would be slow and add no coverage.
        skips_timeout = self._fault == "timeout" and request is not self.first_request
        return inject_fault("5xx-before" if skips_timeout else self._fault, request)


@pytest.fixture
def fault_scenario(tmp_path, fault):
    with FaultScenario(tmp_path) as scenario:
        if fault == "timeout":
            scenario.timeout_sec = TIMEOUT_SEC
        yield scenario


@pytest.mark.parametrize(("flow", "request_index", "fault"), sample_cases(OUTAGE_CASES, 2))
def test_scheduled_job_recovers_from_outage_at_any_request(
    fault_scenario, flow, request_index, fault
):
    host = RestartingActionHost(fault_scenario)
    fault_scenario.intercept_request = outage = Outage(request_index, fault)

    def handle_event(event):
        exit_code = host.run_job_attempt(event)
        if outage.has_ended or not outage.first_request:
            assert exit_code == 0
            return
        outage.has_ended = True
        repo = fault_scenario.repo
        thread = (repo.pulls or repo.issues)[0]
        if outage.first_request.service == "model" and fault == "401":
            assert "ANTHROPIC_API_KEY" in get_bot_comment_text(thread)
            host.handle_event(thread.post_comment("/proofbot retry"))
        elif not any(ref.startswith("refs/proofbot/") for ref in repo.list_refs()):
            assert (outage.first_request.service, exit_code) == ("git", 1)
            assert thread.bot_comments
            host.handle_event(event)  # The event could not be stored while git was unavailable.
        host.handle_event(repo.make_schedule_event())

    flow(fault_scenario, handle_event)


@pytest.mark.parametrize(("flow", "fault"), sample_cases(TRANSIENT_FAULT_CASES, 1))
def test_action_retries_transient_fault_at_every_request(fault_scenario, flow, fault):
    """Fail each request once. Of a git command's requests, only the last of a push fails."""
    failed_keys = set()

    def fail_first_attempt(request):
        is_exempt = {"git": not request.is_write, "model": fault == "401"}.get(request.service)
        if is_exempt or request.deduplication_key in failed_keys:
            failed_keys.discard(request.deduplication_key)
            return request.forward_request()
        failed_keys.add(request.deduplication_key)
        return inject_fault(fault, request)

    fault_scenario.intercept_request = fail_first_attempt
    flow(fault_scenario, RestartingActionHost(fault_scenario).handle_event)
