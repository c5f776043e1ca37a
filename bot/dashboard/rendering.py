"""Renders Jinja templates, with all interpolated values escaped."""

import time
from functools import cache
from pathlib import PurePath
from urllib.parse import urlencode

from flask import g, request, url_for
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bot.dashboard.auth import create_csrf_token
from bot.formatting import escape_control_characters, format_duration
from bot.storage.repository_registry import RepositoryRegistry


def render_page(template_name: str, **context: object) -> str:
    template = _get_jinja_environment().get_template(template_name)
    return template.render(viewer=g.get("viewer"), request=request, now=time.time(), **context)


def bind_repository_names(registry: RepositoryRegistry) -> None:
    """Let this request's templates show renamed repositories under their current names."""
    g.list_changed_names = cache(registry.list_changed_names)


def format_usd(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"


@cache
def _get_jinja_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bot.dashboard"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_control_characters,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        url_for=url_for,
        build_url_with_query=_build_url_with_query,
        create_csrf_token=create_csrf_token,
    )
    environment.filters.update(
        format_usd=format_usd,
        format_duration=format_duration,
        format_utc_time=_format_utc_time,
        format_label=_format_label,
        get_repository_name=_get_repository_name,
        format_repository_name=_format_repository_name,
    )
    return environment


def _escape_control_characters(value: object) -> object:
    """Escape control characters: a bidirectional override could disguise an approval request."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return escape_control_characters(value)
    return value


def _build_url_with_query(**changes: object) -> str:
    """Return the current URL with `changes` applied to its query. None removes a parameter."""
    query = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
    return f"{request.script_root}{request.path}?{urlencode(query)}".removesuffix("?")


def _format_utc_time(timestamp: float, time_format: str = "%Y-%m-%d %H:%M") -> str:
    return time.strftime(time_format, time.gmtime(timestamp))


def _format_label(name: str) -> str:
    return name.replace("_", " ").replace("-", " ").capitalize()


def _get_repository_name(key: str) -> str:
    return str(g.list_changed_names().get(key, key))


def _format_repository_name(key: str) -> str:
    """Return the repository's current name, or the directory name if `key` is a checkout path."""
    return PurePath(key).name if key.startswith("/") else _get_repository_name(key)
