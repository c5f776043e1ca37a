"""Registers a GitHub App through GitHub's manifest flow."""

import json
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import msgspec
import requests
from flask import Flask, abort, redirect, render_template_string, request
from flask.typing import ResponseReturnValue

from bot.dashboard.github_auth import CALLBACK_PATH
from bot.github import payloads
from bot.github.client import REQUEST_TIMEOUT_SEC
from bot.github.site import GitHubEndpoints

APP_PERMISSIONS = {
    **dict.fromkeys(("actions", "checks", "contents", "issues", "pull_requests"), "write"),
    **dict.fromkeys(("merge_queues", "metadata", "statuses"), "read"),
}
APP_EVENTS = (
    *("issues", "issue_comment", "pull_request", "pull_request_review"),
    *("pull_request_review_comment", "push", "merge_group"),
    *("check_run", "check_suite", "status", "workflow_run"),
)
FORM_TEMPLATE = """<!doctype html>
<html lang="en">
<meta name="color-scheme" content="light dark">
<title>Create the GitHub App</title>
<h1>Create the GitHub App</h1>
<form method="post" action="{{ action }}">
  <input type="hidden" name="manifest" value="{{ manifest }}">
  <button autofocus>Continue to GitHub</button>
</form>
<p>This manifest will be sent to GitHub, where you can change the name.</p>
<pre>{{ manifest }}</pre>
"""


class RegisteredApp(msgspec.Struct, frozen=True):
    id: int
    owner: payloads.UserPayload
    html_url: str
    pem: str
    webhook_secret: str
    client_id: str
    client_secret: str

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


def build_app_manifest(name: str, public_url: str) -> dict[str, Any]:
    return {
        "name": name,
        "url": public_url,
        "description": "Runs multi-agent recipes, and approves only what it has run itself.",
        "public": False,
        "hook_attributes": {"url": f"{public_url}/webhook"},
        "callback_urls": [f"{public_url}{CALLBACK_PATH}"],
        "default_permissions": APP_PERMISSIONS,
        "default_events": APP_EVENTS,
    }


class AppRegistrationFlow:
    """Serves the manifest form and its callback.

    `save_app` receives the new App. `on_done` is called after the final response has been sent.
    """

    def __init__(
        self,
        endpoints: GitHubEndpoints,
        manifest: dict[str, Any],
        organization: str,
        save_app: Callable[[RegisteredApp], None],
        on_done: Callable[[], None],
    ) -> None:
        self.state = secrets.token_urlsafe()
        self._endpoints = endpoints
        self._manifest = manifest
        self._organization = organization
        self._save_app = save_app
        self._on_done = on_done
        self.flask_app = Flask(__name__, static_folder=None)
        self.flask_app.before_request(self._validate_state)
        self.flask_app.add_url_rule("/", "render_form", self._render_form)
        self.flask_app.add_url_rule("/created", "handle_callback", self._handle_callback)

    def _validate_state(self) -> None:
        """Require `state`, or any client of this port could get its own App stored here."""
        if not secrets.compare_digest(request.args.get("state", "").encode(), self.state.encode()):
            abort(403, "Open the link that `proofbot app create` printed.")

    def _render_form(self) -> ResponseReturnValue:
        owner = f"/organizations/{quote(self._organization, safe='')}" if self._organization else ""
        action = f"{self._endpoints.server_url}{owner}/settings/apps/new?state={self.state}"
        manifest = self._manifest | {"redirect_url": f"{request.host_url}created"}
        return render_template_string(
            FORM_TEMPLATE, action=action, manifest=json.dumps(manifest, indent=2)
        )

    def _handle_callback(self) -> ResponseReturnValue:
        code = quote(request.args["code"], safe="")
        url = f"{self._endpoints.api_url}/app-manifests/{code}/conversions"
        try:
            conversion = requests.post(url, timeout=REQUEST_TIMEOUT_SEC)
            conversion.raise_for_status()
            registered_app = msgspec.json.decode(conversion.content, type=RegisteredApp)
        except (requests.RequestException, msgspec.DecodeError) as error:
            abort(502, f"Could not fetch the App's credentials: {error}. Reload within one hour.")
        self._save_app(registered_app)
        response = redirect(registered_app.install_url, 303)
        response.call_on_close(self._on_done)
        return response
