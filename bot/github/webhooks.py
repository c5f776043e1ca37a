"""Parses webhook payloads. An event only triggers a topic, which then reads the current state."""

import copy
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from bot.errors import InputError
from bot.github import payloads
from bot.github.markers import is_proofbot_check_name
from bot.github.models import Comment, CommentKind

type WebhookPayload = Mapping[str, Any]
type _EventParser = Callable[[WebhookEvent, WebhookPayload], WebhookEvent | None]

PULL_REQUEST_ACTIONS = (
    "opened",
    "reopened",
    "synchronize",
    "ready_for_review",
    "labeled",
    "closed",
)
_MERGE_QUEUE_REF_PATTERN = re.compile(r"/pr-(\d+)-[0-9a-f]+$")


class WebhookEvent(Struct, frozen=True, kw_only=True):
    """For CI on a fork, `issue_numbers` is empty: look up the pull requests by `head_sha`."""

    name: str = msgspec.field(name="event")
    # Identifies this delivery: a workflow run id, or the digest of a webhook payload.
    id: str = ""
    action: str = ""
    # The full name. The App replaces it with the key of the repository's state.
    repository: str = ""
    default_branch: str = ""
    installation_id: int | None = msgspec.field(default=None, name="installation")
    sender: str = ""
    issue_numbers: tuple[int, ...] = msgspec.field(default=(), name="numbers")
    is_pull_request: bool = msgspec.field(default=False, name="on_pull")
    head_sha: str = ""
    branch: str = ""
    label: str = ""
    # The labels of the issue, for an issue event or a comment.
    labels: tuple[str, ...] = ()
    comment: Comment | None = None
    inputs: dict[str, str] = {}
    # The conclusion of completed CI, such as success or failure.
    conclusion: str = ""
    # For a click on a Proofbot check run: the ids of the button and of the check run.
    button_id: str = msgspec.field(default="", name="button")
    external_id: str = ""

    @property
    def may_contain_command(self) -> bool:
        """A test without false negatives that avoids parsing Markdown."""
        return self.comment is not None and "/proofbot" in self.comment.body.lower()


def parse_webhook_event(name: str, payload: WebhookPayload) -> WebhookEvent | None:
    """Return the event, or None if it is irrelevant. Raise InputError for a malformed payload."""
    if name not in _PARSER_BY_EVENT_NAME:
        return None
    try:
        repository = msgspec.convert(payload.get("repository") or {}, payloads.RepositoryPayload)
        event = WebhookEvent(
            name=name,
            action=payload.get("action") or "",
            repository=repository.full_name,
            default_branch=repository.default_branch,
            installation_id=(payload.get("installation") or {}).get("id"),
            sender=(payload.get("sender") or {}).get("login", ""),
        )
        return _PARSER_BY_EVENT_NAME[name](event, payload)
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise InputError(f"Invalid payload for the {name} event: {error!r}.") from error


def _add_issue_fields(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent:
    issue = payload["issue"]
    labels = tuple(label["name"] for label in issue.get("labels") or ())
    return copy.replace(
        event,
        issue_numbers=(issue["number"],),
        is_pull_request="pull_request" in issue,
        labels=labels,
    )


def _add_pull_request_fields(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent:
    pull = payload["pull_request"]
    head = pull["head"]
    return copy.replace(
        event,
        issue_numbers=(pull["number"],),
        is_pull_request=True,
        head_sha=head["sha"],
        branch=head["ref"],
    )


def _add_commit_fields(event: WebhookEvent, ci_payload: WebhookPayload) -> WebhookEvent:
    return copy.replace(
        event,
        issue_numbers=_list_pull_request_numbers(event, ci_payload),
        head_sha=ci_payload["head_sha"],
        branch=ci_payload.get("head_branch") or "",
        conclusion=ci_payload.get("conclusion") or "",
    )


def _list_pull_request_numbers(event: WebhookEvent, ci_payload: WebhookPayload) -> tuple[int, ...]:
    """Return the pull request numbers in `ci_payload`, excluding those of other repositories."""
    url_fragment = f"/repos/{event.repository}/pulls/".lower()
    pulls = ci_payload.get("pull_requests") or ()
    return tuple(pull["number"] for pull in pulls if pull and url_fragment in pull["url"].lower())


def _add_comment(
    event: WebhookEvent, kind: CommentKind, comment_payload: WebhookPayload
) -> WebhookEvent | None:
    comment = msgspec.convert(comment_payload, payloads.CommentPayload).convert_to_model(kind)
    if comment.is_bot or comment.marker is not None:
        return None
    # The text is unedited since publication, even if its draft has an older `created_at`.
    return copy.replace(event, comment=copy.replace(comment, created_at=comment.updated_at))


def _add_label(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent:
    return copy.replace(event, label=(payload.get("label") or {}).get("name", ""))


def _parse_issue_comment_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    if event.action != "created":
        return None
    return _add_comment(_add_issue_fields(event, payload), "issue", payload["comment"])


def _parse_review_comment_event(
    event: WebhookEvent, payload: WebhookPayload
) -> WebhookEvent | None:
    if event.action != "created":
        return None
    return _add_comment(_add_pull_request_fields(event, payload), "inline", payload["comment"])


def _parse_review_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    if event.action != "submitted":
        return None
    return _add_comment(_add_pull_request_fields(event, payload), "review", payload["review"])


def _parse_pull_request_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    # A change of base is the only edit that changes the diff to review.
    if event.action not in PULL_REQUEST_ACTIONS and "base" not in (payload.get("changes") or {}):
        return None
    return _add_label(_add_pull_request_fields(event, payload), payload)


def _parse_issues_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    if event.action not in ("labeled", "closed"):
        return None
    return _add_label(_add_issue_fields(event, payload), payload)


def _parse_workflow_run_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    run = payload["workflow_run"]
    if event.action != "completed" or is_proofbot_check_name(run.get("name") or ""):
        return None
    return _add_commit_fields(event, run)


def _parse_check_run_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    run = payload["check_run"]
    if not is_proofbot_check_name(run["name"]):
        return _add_commit_fields(event, run) if event.action == "completed" else None
    if event.action not in ("requested_action", "rerequested"):
        return None
    button_id = (payload.get("requested_action") or {}).get("identifier", "rerun")
    return copy.replace(
        _add_commit_fields(event, run), button_id=button_id, external_id=run["external_id"] or ""
    )


def _parse_check_suite_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    suite = payload["check_suite"]
    if event.action == "rerequested":
        return copy.replace(_add_commit_fields(event, suite), button_id="rerun")
    if event.action != "completed" or is_proofbot_check_name(suite["app"].get("slug", "")):
        return None
    return _add_commit_fields(event, suite)


def _parse_status_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    if payload["state"] == "pending" or is_proofbot_check_name(payload["context"]):
        return None
    conclusion = "success" if payload["state"] == "success" else "failure"
    return copy.replace(event, head_sha=payload["sha"], conclusion=conclusion)


def _parse_push_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    if payload.get("deleted") or not payload["ref"].startswith("refs/heads/"):
        return None
    branch = payload["ref"].removeprefix("refs/heads/")
    return copy.replace(event, head_sha=payload["after"], branch=branch)


def _parse_merge_group_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent | None:
    if event.action != "checks_requested":
        return None
    group = payload["merge_group"]
    return copy.replace(
        event,
        issue_numbers=tuple(map(int, _MERGE_QUEUE_REF_PATTERN.findall(group["head_ref"]))),
        is_pull_request=True,
        head_sha=group["head_sha"],
        branch=group["head_ref"].removeprefix("refs/heads/"),
    )


def _parse_workflow_dispatch_event(event: WebhookEvent, payload: WebhookPayload) -> WebhookEvent:
    raw_inputs = payload.get("inputs") or {}
    inputs = {name: "" if value is None else str(value) for name, value in raw_inputs.items()}
    number = inputs.get("number", "").strip().removeprefix("#")
    if not re.fullmatch(r"[0-9]{0,10}", number):
        raise InputError(
            f"The input `number` must be an issue or pull request number, got {number!r}."
        )
    return copy.replace(
        event,
        issue_numbers=(int(number),) if number else (),
        branch=payload.get("ref", "").removeprefix("refs/heads/"),
        inputs=inputs,
    )


_PARSER_BY_EVENT_NAME: Mapping[str, _EventParser] = frozendict(
    {
        "issue_comment": _parse_issue_comment_event,
        "pull_request_review_comment": _parse_review_comment_event,
        "pull_request_review": _parse_review_event,
        "pull_request": _parse_pull_request_event,
        "issues": _parse_issues_event,
        "workflow_run": _parse_workflow_run_event,
        "check_run": _parse_check_run_event,
        "check_suite": _parse_check_suite_event,
        "status": _parse_status_event,
        "push": _parse_push_event,
        "merge_group": _parse_merge_group_event,
        "workflow_dispatch": _parse_workflow_dispatch_event,
        "schedule": lambda event, _: event,
    }
)
