"""Publishes an outcome on a commit as a check run, or as a commit status with a user token."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from bot.digests import compute_short_digest
from bot.github import payloads
from bot.github.ci import list_check_runs
from bot.github.errors import GitHubError
from bot.github.repository import GitHubRepository

STATUS_STATE_BY_CONCLUSION = frozendict(
    {None: "pending", "success": "success", "failure": "failure"}
)
# The label and description of each button, by identifier.
CHECK_RUN_BUTTONS = frozendict(
    rerun=("Run again", "Run the recipe again on this commit"),
    fix=("Fix", "Have Proofbot fix its findings"),
    cancel=("Cancel", "Cancel this run"),
)

# Excludes `neutral` and `skipped`, because they satisfy a required check.
type Conclusion = Literal["success", "failure", "action_required", "cancelled"]


class CheckRunOutcome(Struct, frozen=True):
    """A `conclusion` of None means in progress. `text` is the overflow from `summary`."""

    name: str
    conclusion: Conclusion | None
    title: str
    summary: str
    text: str = ""


class PublishedCheckRun(Struct, frozen=True):
    """The result of `publish_check_run`. Passing it back avoids a lookup and redundant writes."""

    sha: str
    name: str
    id: int
    is_completed: bool = msgspec.field(name="concluded")
    digest: str


def publish_check_run(
    repository: GitHubRepository,
    sha: str,
    outcome: CheckRunOutcome,
    external_id: str,
    previous: PublishedCheckRun | None = None,
    *,
    may_exist: bool = False,
    show_buttons: bool = False,
    details_url: str = "",
) -> PublishedCheckRun:
    """Publish `outcome` on the commit `sha`, unless `previous` shows that it is unchanged.

    Set `may_exist` if an interrupted earlier attempt may have created the check run. Set
    `show_buttons` only for an App that receives webhooks.
    """
    if previous and (previous.sha, previous.name) != (sha, outcome.name):
        previous = None
    digest = compute_short_digest(msgspec.json.encode([outcome, details_url]))
    if previous and previous.digest == digest and not may_exist:
        return previous
    if repository.client.is_app:
        fields = _build_check_run_fields(outcome, external_id, show_buttons, details_url)
        # A completed check run cannot be reopened, so a resumed run gets a new one.
        is_reopened = previous is not None and previous.is_completed and outcome.conclusion is None
        existing_id = previous.id if previous and not is_reopened and not may_exist else None
        published_id = _upsert_check_run(repository, sha, fields, existing_id, may_exist)
    else:
        published_id = _create_commit_status(repository, sha, outcome, details_url)
    return PublishedCheckRun(
        sha, outcome.name, published_id, outcome.conclusion is not None, digest
    )


def _build_check_run_fields(
    outcome: CheckRunOutcome, external_id: str, show_buttons: bool, details_url: str
) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "name": outcome.name,
        "external_id": external_id,
        "status": "completed" if outcome.conclusion else "in_progress",
        "output": {"title": outcome.title, "summary": outcome.summary, "text": outcome.text},
    }
    if outcome.conclusion:
        fields["conclusion"] = outcome.conclusion
    if details_url:
        fields["details_url"] = details_url
    if show_buttons:
        button_ids = {None: ["cancel"], "failure": ["rerun", "fix"]}.get(
            outcome.conclusion, ["rerun"]
        )
        fields["actions"] = [_build_button(button_id) for button_id in button_ids]
    return fields


def _build_button(button_id: str) -> dict[str, str]:
    label, description = CHECK_RUN_BUTTONS[button_id]
    return {"identifier": button_id, "label": label, "description": description}


def _upsert_check_run(
    repository: GitHubRepository,
    sha: str,
    fields: dict[str, Any],
    existing_id: int | None,
    may_exist: bool,
) -> int:
    client, path = repository.client, f"{repository.api_path}/check-runs"

    def update_check_run(check_run_id: int) -> int:
        try:
            return client.send_idempotent_request(
                "PATCH", f"{path}/{check_run_id}", fields, payloads.IdPayload
            ).id
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
        # Another App owns the check run, or it expired. The newest with the name supersedes it.
        return create_check_run()

    def create_check_run() -> int:
        return client.create_resource(path, fields | {"head_sha": sha}, payloads.IdPayload).id

    def update_matching_check_run() -> int | None:
        matching_ids = [
            check_run.id
            for check_run in list_check_runs(
                repository, sha, check_name=fields["name"], filter="all"
            )
            if check_run.external_id == fields["external_id"]
            and ("conclusion" in fields or check_run.conclusion is None)
        ]
        return update_check_run(max(matching_ids)) if matching_ids else None

    if existing_id:
        return update_check_run(existing_id)
    return client.write_idempotently(create_check_run, update_matching_check_run, may_exist)


def _create_commit_status(
    repository: GitHubRepository, sha: str, outcome: CheckRunOutcome, details_url: str
) -> int:
    """Create a commit status. This is idempotent, as only a context's latest status counts."""
    fields = {
        "context": outcome.name,
        "state": STATUS_STATE_BY_CONCLUSION.get(outcome.conclusion, "error"),
        # GitHub rejects a description with 4-byte UTF-8 characters, such as most emoji.
        "description": "".join(char for char in outcome.title if ord(char) <= 0xFFFF),
        "target_url": details_url or None,
    }
    return repository.client.send_idempotent_request(
        "POST", f"{repository.api_path}/statuses/{sha}", fields, payloads.IdPayload
    ).id
