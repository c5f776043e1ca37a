import msgspec
import pytest

from bot.errors import InputError
from bot.github.markers import prepend_marker
from bot.github.webhooks import WebhookEvent, parse_webhook_event

SHA = "a" * 40


def parse_delivery(delivery, **changes):
    return parse_webhook_event(delivery.name, delivery.payload | changes)


def test_each_comment_event_identifies_its_pull_request(pull):
    body = "/Proofbot review"
    deliveries = (
        pull.post_comment(body),
        pull.post_review(body),
        pull.post_review_comment("value.txt", 1, body),
    )
    events = list(map(parse_delivery, deliveries))
    assert [event.comment.kind for event in events] == ["issue", "review", "inline"]
    for event in events:
        assert event.repository == "acme/shop"
        assert event.default_branch == "main"
        assert event.issue_numbers == (1,)
        assert event.is_pull_request is True
        assert event.may_contain_command is True
        assert event.sender == "maintainer"
        assert msgspec.json.decode(msgspec.json.encode(event), type=WebhookEvent) == event


def test_irrelevant_webhook_is_parsed_as_none(pull):
    command = pull.post_comment("/proofbot review")
    assert parse_delivery(command, action="edited") is None
    assert parse_delivery(command, action="deleted") is None
    assert parse_delivery(pull.post_comment("/proofbot review", author="other-app[bot]")) is None
    assert parse_delivery(pull.post_comment(prepend_marker("verdict", "/proofbot review"))) is None
    assert parse_delivery(pull.make_opened_event(), action="assigned") is None
    assert parse_delivery(pull.finish_ci("Proofbot", "success")) is None
    assert parse_webhook_event("star", {}) is None
    assert parse_webhook_event("push", {"ref": "refs/proofbot/pr-1", "after": SHA}) is None
    proofbot_status = {"state": "success", "context": "proofbot/fix", "sha": SHA}
    assert parse_webhook_event("status", proofbot_status) is None


def test_webhook_event_includes_type_specific_fields(repo, pull):
    assert parse_delivery(pull.push_files({"a": "a"})).head_sha == pull.head
    base_change = parse_delivery(pull.make_opened_event(), action="edited", changes={"base": {}})
    assert base_change.issue_numbers == (1,)
    label_event = parse_delivery(repo.open_issue("Task", "").add_label("proofbot"))
    assert label_event.label == "proofbot"
    assert label_event.issue_numbers == (2,)
    assert label_event.is_pull_request is False
    ci_event = parse_delivery(pull.finish_ci("build", "failure"), installation={"id": 7})
    assert ci_event.issue_numbers == (1,)
    assert ci_event.head_sha == pull.head
    assert ci_event.conclusion == "failure"
    assert ci_event.installation_id == 7


def test_ci_event_excludes_pull_request_of_other_repository(pull):
    delivery = pull.finish_ci("build", "failure")
    delivery.payload["workflow_run"]["pull_requests"][0]["url"] = (
        "https://h/repos/other/shop/pulls/1"
    )
    assert parse_delivery(delivery).issue_numbers == ()


def test_proofbot_check_run_event_is_parsed_only_for_click():
    payload = {"check_run": {"name": "proofbot", "head_sha": SHA, "external_id": "r1"}}
    click = {"action": "requested_action", "requested_action": {"identifier": "fix"}}
    assert parse_webhook_event("check_run", payload | {"action": "completed"}) is None
    assert (
        parse_webhook_event("check_run", payload | {"action": "rerequested"}).button_id == "rerun"
    )
    event = parse_webhook_event("check_run", payload | click)
    assert event.button_id == "fix"
    assert event.external_id == "r1"


def test_merge_group_event_identifies_pull_request():
    group = {"head_sha": SHA, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-12-{'b' * 40}"}
    event = parse_webhook_event("merge_group", {"action": "checks_requested", "merge_group": group})
    assert event.issue_numbers == (12,)
    assert event.head_sha == SHA


def test_workflow_dispatch_event_includes_inputs(repo):
    event = parse_delivery(
        repo.make_dispatch_event({"recipe": "look", "number": " #3", "inputs": None})
    )
    assert event.issue_numbers == (3,)
    assert event.inputs["recipe"] == "look"
    assert event.inputs["inputs"] == ""
    with pytest.raises(InputError, match="number"):
        parse_delivery(repo.make_dispatch_event({"number": "three"}))


def test_malformed_webhook_payload_raises_input_error():
    with pytest.raises(InputError, match="issue_comment"):
        parse_webhook_event("issue_comment", {"action": "created", "issue": None})
