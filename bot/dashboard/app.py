"""Mounts the dashboard on a Flask app, behind an authenticator."""

import logging
from functools import partial

from flask import Blueprint, Flask, Response, abort, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, ServiceUnavailable

from bot.dashboard.auth import Authenticator, authorize_request
from bot.dashboard.bot_pages import ScheduleBot, add_bot_pages
from bot.dashboard.list_pages import add_list_pages
from bot.dashboard.rendering import bind_repository_names, render_page
from bot.dashboard.run_loader import RunLoader
from bot.dashboard.run_pages import ScheduleRun, add_control_routes, add_run_pages
from bot.journal.store import DatabaseError
from bot.runtime.topic_database import TopicDatabase
from bot.storage.repository_registry import RepositoryRegistry

MAX_FORM_BYTES = 200_000
SECURITY_HEADERS = frozendict(
    {
        "Content-Security-Policy": (
            "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
            "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
)

log = logging.getLogger(__name__)


def mount_dashboard(
    app: Flask,
    topic_database: TopicDatabase,
    authenticator: Authenticator,
    schedule_run: ScheduleRun,
    schedule_bot: ScheduleBot,
) -> None:
    """Register the dashboard's routes on `app`.

    `schedule_run` and `schedule_bot` are called after a message is posted to a topic's inbox, and
    must arrange for that topic to be processed.
    """
    public_blueprint = Blueprint(
        "public", __name__, static_folder="static", static_url_path="/assets"
    )
    authenticator.configure_app(app, public_blueprint)
    app.config["SESSION_COOKIE_SAMESITE"] = "Lax"

    run_loader = RunLoader(topic_database)
    pages = Blueprint("dashboard", __name__)
    pages.before_request(_validate_request)
    pages.before_request(partial(authorize_request, authenticator))
    pages.before_request(
        partial(bind_repository_names, RepositoryRegistry(topic_database.database))
    )
    pages.add_url_rule("/", "redirect_to_runs", _redirect_to_runs)
    pages.add_url_rule("/auth/logout", "sign_out", _sign_out, methods=["POST"])
    add_list_pages(pages, topic_database)
    add_run_pages(pages, run_loader)
    add_control_routes(pages, topic_database, run_loader, schedule_run)
    add_bot_pages(pages, topic_database.database, schedule_bot)

    for blueprint in (public_blueprint, pages):
        blueprint.after_request(_add_security_headers)
        blueprint.register_error_handler(HTTPException, _render_http_error)
        blueprint.register_error_handler(DatabaseError, _render_database_error)
        app.register_blueprint(blueprint)


def _validate_request() -> None:
    request.max_content_length = MAX_FORM_BYTES
    if any("\0" in text for text in (request.path, *request.values.values())):
        abort(400, "The request contains a NUL character.")


def _redirect_to_runs() -> ResponseReturnValue:
    return redirect(url_for(".show_run_list"), 303)


def _sign_out() -> ResponseReturnValue:
    session.clear()
    return _redirect_to_runs()


def _add_security_headers(response: Response) -> Response:
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _render_http_error(error: HTTPException) -> ResponseReturnValue:
    return render_page("error.html", error=error), error.code or 500


def _render_database_error(error: DatabaseError) -> ResponseReturnValue:
    log.error("%s", error)
    return _render_http_error(
        ServiceUnavailable("The database is unavailable. See the server log for the cause.")
    )
