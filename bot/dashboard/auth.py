"""Authenticates each dashboard request and verifies its CSRF token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from flask import Blueprint, Flask, abort, current_app, g, request
from itsdangerous import Signer


@dataclass(frozen=True)
class Viewer:
    """An authenticated user. `login` is empty for the local user of `proofbot ui`.

    `filter_repositories` returns the subset of repositories that the user may view.
    """

    login: str
    filter_repositories: Callable[[Sequence[str]], list[str]]

    @property
    def is_local(self) -> bool:
        return not self.login

    def can_view(self, repository: str) -> bool:
        return bool(self.filter_repositories([repository]))


class Authenticator(Protocol):
    def configure_app(self, app: Flask, public_blueprint: Blueprint) -> None:
        """Configure the session cookie, and add unauthenticated routes to `public_blueprint`."""

    def authenticate_request(self) -> Viewer:
        """Return the current request's user, or abort the request if it is unauthenticated."""


class DenyAllAuthenticator:
    """Rejects every request. Used when sign-in is not configured."""

    def configure_app(self, app: Flask, public_blueprint: Blueprint) -> None:
        """Do nothing: there are no sessions or sign-in routes."""

    def authenticate_request(self) -> Viewer:
        abort(
            403,
            "The dashboard is disabled because sign-in is not configured. Set PROOFBOT_CLIENT_ID "
            "and PROOFBOT_CLIENT_SECRET to the GitHub App's values, set the App's callback URL to "
            "this server's /auth/callback, and restart `proofbot serve`.",
        )


def get_viewer() -> Viewer:
    viewer: Viewer = g.viewer
    return viewer


def authorize_request(authenticator: Authenticator) -> None:
    """Authenticate the request, and verify the CSRF token of a POST.

    This is a `before_request` hook, so new routes are protected by default.
    """
    g.viewer = authenticator.authenticate_request()
    if request.method == "POST" and not _create_csrf_signer().verify_signature(
        get_viewer().login, request.form.get("csrf", "")
    ):
        abort(403, "The form's CSRF token is missing or invalid. Reload the page.")


def create_csrf_token() -> str:
    return _create_csrf_signer().get_signature(get_viewer().login).decode()


def _create_csrf_signer() -> Signer:
    return Signer(current_app.config["SECRET_KEY"], salt="csrf")
