import json
import logging
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from bot.github.webhooks import WebhookEvent
from bot.masking import register_secret
from bot.server.telemetry import JsonFormatter
from bot.server.web import MAX_BODY_BYTES
from bot.server.webhook import has_valid_signature
from tests.support.cli_process import find_free_port, get_http_status
from tests.support.samples import PASSING_REPOSITORY

# From GitHub's documentation on validating webhook deliveries.
EXAMPLE_DIGEST = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"


@pytest.fixture
def event(fake_github):
    return (
        fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
        .open_issue("Hello", "")
        .post_comment("/proofbot help")
    )


@pytest.mark.parametrize(
    ("signature", "is_valid"),
    [(f"sha256={EXAMPLE_DIGEST}", True), (EXAMPLE_DIGEST, False), ("", False), ("sha256=é", False)],
)
def test_has_valid_signature_matches_github_example(signature, is_valid):
    assert (
        has_valid_signature("It's a Secret to Everybody", b"Hello, World!", signature) == is_valid
    )


def test_redelivered_webhook_is_stored_once_without_github_requests(
    make_app_server, fake_github, event
):
    app = make_app_server()
    assert [app.deliver_event(event, delivery_id) for delivery_id in "112"] == [
        "stored",
        "repeated",
        "repeated",
    ]
    assert len(app.list_table_rows("inbox")) == 1
    assert fake_github.requests == []


def test_concurrent_webhooks_are_each_stored_once(make_app_server):
    app = make_app_server()
    event_ids = [str(index // 2) for index in range(200)]
    webhook_events = [
        WebhookEvent(name="push", id=event_id, repository="acme/shop") for event_id in event_ids
    ]
    with ThreadPoolExecutor(16) as executor:
        assert (
            sum(executor.map(app.server_context.webhook_store.store_event, webhook_events)) == 100
        )
    assert sorted(json.loads(row.body)["id"] for row in app.list_table_rows("inbox")) == sorted(
        set(event_ids)
    )


def test_unsigned_webhook_is_not_stored(make_app_server, event):
    app = make_app_server()
    response = app.web_client.post(
        "/webhook", json=event.payload, headers={"X-GitHub-Event": event.name}
    )
    assert response.status_code == 401
    assert app.list_table_rows("inbox") == []


@pytest.mark.parametrize("body", [b"", b"[]", b'{"a": "\xff"}', b'{"action": "created"}'])
def test_malformed_webhook_body_returns_400(make_app_server, body):
    assert make_app_server().post_signed_webhook("issue_comment", body).status_code == 400


@pytest.mark.parametrize("name", ["ping", "schedule", "workflow_dispatch", ""])
def test_irrelevant_event_is_acknowledged_but_not_stored(make_app_server, event, name):
    app = make_app_server()
    assert app.post_signed_webhook(name, json.dumps(event.payload).encode()).status_code == 200
    assert app.list_table_rows("inbox") == []


@pytest.mark.parametrize(
    ("accounts", "expected_outcome"),
    [("other, ACME", "stored"), ("acm", "unlisted"), ("", "unlisted")],
)
def test_webhook_is_stored_only_for_allowed_accounts(
    make_app_server, event, accounts, expected_outcome
):
    assert make_app_server(PROOFBOT_ACCOUNTS=accounts).deliver_event(event) == expected_outcome


def test_allowed_accounts_default_to_app_owner(make_app_server, fake_github):
    event = (
        fake_github.create_repo("maintainer/own", PASSING_REPOSITORY)
        .open_issue("Hello", "")
        .post_comment("/proofbot help")
    )
    assert make_app_server(PROOFBOT_ACCOUNTS="").deliver_event(event) == "stored"


def test_metrics_count_webhooks_without_repository_names(make_app_server, event):
    app = make_app_server()
    app.deliver_event(event)
    text = app.web_client.get("/metrics").text
    assert 'proofbot_webhooks_total{fate="stored"} 1.0' in text
    assert 'proofbot_agenda{lane="errands",state="due"} 1.0' in text
    assert "acme" not in text


def test_json_formatter_emits_one_masked_line():
    register_secret("a-secret-in-a-log")
    record = logging.makeLogRecord({"msg": "a-secret-in-a-log\nmore", "levelname": "ERROR"})
    line = JsonFormatter().format(record)
    assert "\n" not in line
    assert json.loads(line)["message"] == "***\nmore"


def test_serve_rejects_oversized_body_and_second_instance(cli_process, fake_github):
    server, url = cli_process.start_server(fake_github)
    connection = HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/webhook", headers={"Content-Length": MAX_BODY_BYTES + 1})
    assert connection.getresponse().status == 413
    assert get_http_status(f"{url}/runs") == 403
    second_server = cli_process.run_cli(
        "serve", "--port", str(find_free_port()), env=cli_process.make_app_env(fake_github)
    )
    assert second_server.exit_code == 2
    assert "Multiple servers require PostgreSQL" in second_server.stderr
    server.terminate()
    assert server.wait(60) == 0
