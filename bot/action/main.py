"""The Action's entry point, which reads the event and skips it if it is irrelevant."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.errors import InputError
from bot.github.webhooks import WebhookEvent, parse_webhook_event
lazy from bot.action.job_setup import set_up_and_run_job

BOT_LABEL_PREFIX = "proofbot:"


def run_action(environ: Mapping[str, str]) -> bool:
    """Handle the event that `environ` describes, and return whether that succeeded.

    The runner is imported lazily, so an irrelevant event exits quickly.
    """
    try:
        payload = json.loads(Path(environ["GITHUB_EVENT_PATH"]).read_bytes())
        webhook_event = parse_webhook_event(environ["GITHUB_EVENT_NAME"], payload)
    except KeyError as error:
        raise InputError(
            f"{error.args[0]} is not set. This command is for GitHub Actions."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the event at GITHUB_EVENT_PATH: {error}") from error
    if (
        webhook_event is None
        or _is_irrelevant_comment(webhook_event)
        or _is_missing_secrets(payload, environ)
    ):
        print("Nothing to do for this event.")
        return True
    return set_up_and_run_job(webhook_event, payload, environ)


def _is_irrelevant_comment(webhook_event: WebhookEvent) -> bool:
    has_bot_label = any(label.startswith(BOT_LABEL_PREFIX) for label in webhook_event.labels)
    return bool(webhook_event.comment) and not (
        webhook_event.is_pull_request or webhook_event.may_contain_command or has_bot_label
    )


def _is_missing_secrets(payload: Mapping[str, Any], environ: Mapping[str, str]) -> bool:
    """Return whether this job has no secrets, because a fork or Dependabot triggered it.

    A job that has the secrets handles the pull request when its CI completes.
    """
    pull_request = payload.get("pull_request")
    if not pull_request or environ.get("PROOFBOT_STATE_KEY"):
        return False
    is_fork: bool = (pull_request["head"].get("repo") or {}).get("id") != pull_request["base"][
        "repo"
    ]["id"]
    return is_fork or bool(payload.get("sender", {}).get("login") == "dependabot[bot]")
