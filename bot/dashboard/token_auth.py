"""Authenticates the local user by the token in the URL that `proofbot ui` prints."""

import secrets
from urllib.parse import quote

from flask import Blueprint, Flask, abort, redirect, request, session
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from bot.dashboard.auth import Viewer

LOOPBACK_ADDRESS = "127.0.0.1"


class TokenAuthenticator:
    def __init__(self, port: int) -> None:
        self._port = port
        self._token = secrets.token_urlsafe(24)
        self._path_prefix = f"/{secrets.token_urlsafe(12)}"

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK_ADDRESS}:{self._port}/runs?token={self._token}"

    def configure_app(self, app: Flask, public_blueprint: Blueprint) -> None:
        """Scope the session cookie to a random path prefix.

        Cookies are not isolated by port, so other local servers would otherwise receive it.
        """
        app.config.update(
            SECRET_KEY=secrets.token_bytes(32),
            SESSION_COOKIE_NAME="proofbot",
            SESSION_COOKIE_PATH=self._path_prefix,
        )
        app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {self._path_prefix: app.wsgi_app})  # type: ignore[method-assign]

    def authenticate_request(self) -> Viewer:
        # Checking the Host header prevents DNS rebinding.
        if request.host not in (f"{LOOPBACK_ADDRESS}:{self._port}", f"localhost:{self._port}"):
            abort(403, f"The Host header must be {LOOPBACK_ADDRESS}:{self._port}.")
        if secrets.compare_digest(request.args.get("token", "").encode(), self._token.encode()):
            session["is_authenticated"] = True
            abort(redirect(self._path_prefix + quote(request.path), 303))
        if not session.get("is_authenticated"):
            abort(403, "Open the link that `proofbot ui` printed. It changes on every start.")
        return Viewer("", list)
