"""Authenticates users with GitHub OAuth, and limits them to repositories they can write to."""

import base64
import hashlib
import hmac
import logging
import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import lru_cache, partial
from urllib.parse import quote, urlencode

import requests
from flask import Blueprint, Flask, abort, make_response, redirect, request, session, url_for
from werkzeug import Response

from bot.dashboard.auth import Authenticator, DenyAllAuthenticator, Viewer
from bot.dashboard.rendering import render_page
from bot.errors import InputError, ProofbotError, WaitSuspension
from bot.github.client import REQUEST_TIMEOUT_SEC
from bot.github.site import GitHubEndpoints
from bot.masking import register_secret

# Takes a repository's key and a login.
type WriteAccessCheck = Callable[[str, str], bool]

CALLBACK_PATH = "/auth/callback"
SESSION_LIFETIME = timedelta(hours=12)
PERMISSION_CACHE_TTL_SEC = 60
MAX_CACHED_PERMISSIONS = 50_000
MAX_CONCURRENT_REQUESTS = 8
# Excludes local runs, whose repository key is a checkout path.
REPOSITORY_KEY_PATTERN = re.compile(r"[\w.-]+/[\w.-]+(~\d+)?")

log = logging.getLogger(__name__)


def create_authenticator(
    environ: Mapping[str, str], has_write_access: WriteAccessCheck
) -> Authenticator:
    """Return a GitHub authenticator, or one that denies all if `environ` has no OAuth client."""
    client_id = environ.get("PROOFBOT_CLIENT_ID", "").strip()
    client_secret = environ.get("PROOFBOT_CLIENT_SECRET", "").strip()
    if not (client_id or client_secret):
        return DenyAllAuthenticator()
    if not (client_id and client_secret):
        raise InputError("Sign-in requires both PROOFBOT_CLIENT_ID and PROOFBOT_CLIENT_SECRET.")
    return GitHubAuthenticator(
        GitHubEndpoints.from_environment(environ), client_id, client_secret, has_write_access
    )


class GitHubAuthenticator:
    def __init__(
        self,
        endpoints: GitHubEndpoints,
        client_id: str,
        client_secret: str,
        has_write_access: WriteAccessCheck,
    ) -> None:
        register_secret(client_secret)
        self._endpoints = endpoints
        self._client_id = client_id
        self._client_secret = client_secret
        self._has_write_access = has_write_access
        self._get_cached_permission = lru_cache(MAX_CACHED_PERMISSIONS)(self._fetch_permission)
        self._executor = ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS)

    def configure_app(self, app: Flask, public_blueprint: Blueprint) -> None:
        app.config.update(
            # Deriving the key gives all servers the same one without another setting.
            SECRET_KEY=hmac.digest(self._client_secret.encode(), b"dashboard session", "sha256"),
            SESSION_COOKIE_NAME="__Host-proofbot",
            SESSION_COOKIE_SECURE=True,
            PERMANENT_SESSION_LIFETIME=SESSION_LIFETIME,
        )
        public_blueprint.add_url_rule("/auth/login", "start_sign_in", self._start_sign_in)
        public_blueprint.add_url_rule(
            CALLBACK_PATH, "handle_oauth_callback", self._handle_oauth_callback
        )

    def authenticate_request(self) -> Viewer:
        if login := session.get("login"):
            return Viewer(login, partial(self._filter_writable_repositories, login))
        if request.method == "GET":
            session["next"] = quote(request.full_path.removesuffix("?"), safe="/?&=%+")
        abort(make_response(render_page("sign_in.html"), 403))

    def _start_sign_in(self) -> Response:
        session["state"], session["verifier"] = secrets.token_urlsafe(), secrets.token_urlsafe()
        digest = hashlib.sha256(session["verifier"].encode()).digest()
        # Without `redirect_uri`, GitHub uses the App's callback URL, which works behind any proxy.
        query = {
            "client_id": self._client_id,
            "state": session["state"],
            "code_challenge": base64.urlsafe_b64encode(digest).rstrip(b"="),
            "code_challenge_method": "S256",
        }
        return redirect(f"{self._endpoints.server_url}/login/oauth/authorize?{urlencode(query)}")

    def _handle_oauth_callback(self) -> Response:
        expected_state = session.pop("state", "").encode()
        received_state = request.args.get("state", "").encode()
        if not (expected_state and secrets.compare_digest(expected_state, received_state)):
            abort(403, "This sign-in did not start in this browser, or not over HTTPS.")
        if "code" not in request.args:
            abort(403, "You did not authorize the sign-in on GitHub.")
        try:
            login = self._fetch_login(request.args["code"], session.pop("verifier"))
        except requests.RequestException:
            abort(502, "Could not fetch your login from GitHub. Try again.")
        next_url = session.get("next") or url_for("dashboard.show_run_list")
        session.clear()
        session["login"] = login
        return redirect(next_url, 303)

    def _fetch_login(self, code: str, verifier: str) -> str:
        """Exchange `code` for a user token, which is not stored, and return the login."""
        credentials = {"client_id": self._client_id, "client_secret": self._client_secret}
        token_response = requests.post(
            f"{self._endpoints.server_url}/login/oauth/access_token",
            credentials | {"code": code, "code_verifier": verifier},
            headers={"Accept": "application/json"},
            timeout=REQUEST_TIMEOUT_SEC,
        ).json()
        if "access_token" not in token_response:
            abort(403, f"GitHub rejected the sign-in: {token_response.get('error')}.")
        user_response = requests.get(
            f"{self._endpoints.api_url}/user",
            auth=_build_bearer_auth(token_response["access_token"]),
            timeout=REQUEST_TIMEOUT_SEC,
        )
        user_response.raise_for_status()
        return str(user_response.json()["login"])

    def _filter_writable_repositories(self, login: str, repositories: Sequence[str]) -> list[str]:
        names = list(filter(REPOSITORY_KEY_PATTERN.fullmatch, repositories))
        cache_period = time.time() // PERMISSION_CACHE_TTL_SEC
        permissions = self._executor.map(
            partial(self._get_cached_permission, login, cache_period), names
        )
        return [name for name, is_writable in zip(names, permissions, strict=True) if is_writable]

    def _fetch_permission(self, login: str, _cache_period: float, repository: str) -> bool:
        """Return whether `login` can write to `repository`, or False if the request fails.

        An error page would reveal that the repository has runs. `_cache_period` only serves as
        part of the cache key.
        """
        try:
            return self._has_write_access(repository, login)
        except (ProofbotError, WaitSuspension) as error:
            log.warning("Hiding %s from %s: %s", repository, login, error)
            return False


def _build_bearer_auth(
    token: str,
) -> Callable[[requests.PreparedRequest], requests.PreparedRequest]:
    """Return a `requests` auth hook that sends `token`.

    The operator's .netrc would override a plain header, and sign every user in as the operator.
    """

    def add_authorization_header(
        prepared_request: requests.PreparedRequest,
    ) -> requests.PreparedRequest:
        prepared_request.headers["Authorization"] = f"Bearer {token}"
        return prepared_request

    return add_authorization_header
