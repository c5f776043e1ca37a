import re
import time
from urllib.parse import urlsplit

import pytest
import requests

from bot.dashboard.github_auth import (
    PERMISSION_CACHE_TTL_SEC,
    SESSION_LIFETIME,
    create_authenticator,
)
from bot.dashboard.token_auth import TokenAuthenticator
from bot.errors import InputError
from bot.github.errors import GitHubUnavailable
from bot.storage.inbox import Inbox
from tests.dashboard.samples import (
    CODE_STEP,
    create_github_run,
    get_csrf_token,
    get_visible_text,
    make_dashboard_app,
    make_run_record,
    start_scripted_run,
)


class DashboardServer:
    """The App's dashboard, with one local run and a run in each of two GitHub repositories."""

    def __init__(self, cli_process, topic_database, fake_github):
        self.topic_database = topic_database
        self.scheduled_runs = []
        self.checked_repositories = []
        self.permissions = {("acme/shop", "maintainer"): True}
        self.local_run = start_scripted_run(cli_process, topic_database, CODE_STEP)
        self.environ = cli_process.make_app_env(fake_github) | {
            "PROOFBOT_CLIENT_ID": fake_github.app.client_id,
            "PROOFBOT_CLIENT_SECRET": fake_github.app.client_secret,
        }
        for run_id, repository in (("ours", "acme/shop"), ("theirs", "acme/vault")):
            create_github_run(
                topic_database,
                topic_database.load_run(self.local_run).start_event,
                run_id,
                repository,
            )

    def has_write_access(self, repository, login):
        self.checked_repositories.append(repository)
        permission = self.permissions.get((repository, login), False)
        if isinstance(permission, Exception):
            raise permission
        return permission

    def create_client(self, **environ):
        authenticator = create_authenticator(self.environ | environ, self.has_write_access)
        return make_dashboard_app(
            self.topic_database, authenticator, self.scheduled_runs.append
        ).test_client()

    def create_signed_in_client(self, login="maintainer"):
        client = self.create_client()
        assert client.get(authorize_on_github(client, login)).status_code == 303
        return client


def authorize_on_github(client, login):
    """Authorize as `login` at the fake GitHub, and return the OAuth callback path."""
    authorize_url = client.get("/auth/login").location
    cookies = {"user_session": login} if login else {}
    callback_url = urlsplit(
        requests.get(authorize_url, cookies=cookies, allow_redirects=False).headers["Location"]
    )
    return f"{callback_url.path}?{callback_url.query}"


def iter_routes(client, run_id):
    """Yield the method and path of every route in the URL map, so new routes are covered."""
    for rule in client.application.url_map.iter_rules():
        if rule.endpoint.startswith("dashboard."):
            path = rule.build({"run_id": run_id, "name": run_id, "verb": "pause"}, False)[1]
            yield "POST" if "POST" in rule.methods else "GET", path


def collect_status_codes(client):
    return {
        client.open(path, method=method).status_code for method, path in iter_routes(client, "ours")
    }


@pytest.fixture
def server(cli_process, topic_database, fake_github):
    return DashboardServer(cli_process, topic_database, fake_github)


def test_unconfigured_sign_in_denies_every_page_with_instructions(topic_database):
    client = make_dashboard_app(topic_database, create_authenticator({}, print)).test_client()
    assert collect_status_codes(client) == {403}
    assert "PROOFBOT_CLIENT_SECRET" in client.get("/runs").text


def test_create_authenticator_rejects_client_id_without_secret():
    with pytest.raises(InputError, match="PROOFBOT_CLIENT_SECRET"):
        create_authenticator({"PROOFBOT_CLIENT_ID": "id"}, print)


def test_url_token_is_exchanged_for_path_scoped_loopback_cookie(topic_database):
    authenticator = TokenAuthenticator(8123)
    app = make_dashboard_app(topic_database, authenticator)
    app.config["SERVER_NAME"] = "127.0.0.1:8123"
    client = app.test_client()
    assert collect_status_codes(client) == {403}
    assert client.get("/runs?token=é").status_code == 403
    assert client.get(authenticator.url, headers={"Host": "shop.example:8123"}).status_code == 403

    token_response = client.get(authenticator.url)

    prefix = token_response.location.removesuffix("/runs")
    assert "HttpOnly" in token_response.headers["Set-Cookie"]
    links = re.findall(r'(?:href|src|action)="(/.*?)"', client.get(f"{prefix}/runs?recipe=a").text)
    assert {client.get(link).status_code for link in links} == {200}
    assert all(link.startswith(prefix) for link in links)
    # Requests to other local servers would use paths like these.
    for path in ("/", "/runs"):
        response = client.get(path)
        assert "Cookie" not in response.request.headers
        assert response.status_code == 403
        assert prefix not in response.text


def test_sign_in_redirects_to_requested_page_and_stores_only_login(server):
    client = server.create_client()
    assert collect_status_codes(client) == {403}
    assert "Sign in with GitHub" in client.get("/runs/ours/diff?page=2").text

    callback_response = client.get(authorize_on_github(client, "maintainer"))

    assert callback_response.location == "/runs/ours/diff?page=2"
    for attribute in ("Secure", "HttpOnly", "SameSite=Lax"):
        assert attribute in callback_response.headers["Set-Cookie"]
    with client.session_transaction() as session:
        assert dict(session) == {"login": "maintainer"}
    client.post("/auth/logout", data={"csrf": get_csrf_token(client.get("/runs"))})
    assert collect_status_codes(client) == {403}


def test_newline_in_requested_url_is_escaped_in_redirect(server):
    client = server.create_client()
    client.get("/runs/a%0Ab")
    assert client.get(authorize_on_github(client, "maintainer")).location == "/runs/a%0Ab"


def test_sign_in_fails_for_wrong_state_denial_or_wrong_secret(server):
    client, other_client = server.create_client(), server.create_client()
    assert client.get("/auth/callback?state=&code=1").status_code == 403
    client.get("/auth/login")
    assert "did not start" in client.get(authorize_on_github(other_client, "maintainer")).text
    assert "did not authorize" in client.get(authorize_on_github(client, None)).text
    assert collect_status_codes(client) == {403}
    misconfigured_client = server.create_client(PROOFBOT_CLIENT_SECRET="another-secret")
    assert (
        "incorrect_client"
        in misconfigured_client.get(authorize_on_github(misconfigured_client, "maintainer")).text
    )


def test_session_is_valid_across_servers_until_expiry(server, monkeypatch):
    cookie = server.create_signed_in_client().get_cookie("__Host-proofbot")
    same_secret_client, other_secret_client = (
        server.create_client(),
        server.create_client(PROOFBOT_CLIENT_SECRET="another-secret"),
    )
    for client in (same_secret_client, other_secret_client):
        client.set_cookie(cookie.key, cookie.value)
    assert same_secret_client.get("/runs").status_code == 200
    assert other_secret_client.get("/runs").status_code == 403
    expired_at = time.time() + SESSION_LIFETIME.total_seconds() + 2
    monkeypatch.setattr(time, "time", lambda: expired_at)
    assert same_secret_client.get("/runs").status_code == 403


def test_pages_reveal_nothing_about_inaccessible_repository(server, topic_database):
    client = server.create_signed_in_client()
    queries = ("", "?repository=acme/vault", "?number=9", "?status=failed")
    urls = [page + query for page in ("/runs", "/spend") for query in queries]
    initial_pages = [client.get(url).text for url in urls]
    topic_database.run_index.upsert_run(
        make_run_record("more", "acme/vault", recipe="audit", number=9, cost_usd=3, status="failed")
    )

    assert [client.get(url).text for url in urls] == initial_pages
    assert "ours" in initial_pages[0]
    for hidden_text in ("vault", "theirs", server.local_run.id):
        assert hidden_text not in initial_pages[0]
    assert set(server.checked_repositories) == {"acme/shop", "acme/vault"}


def test_inaccessible_run_is_indistinguishable_from_missing_run(server):
    client = server.create_signed_in_client()
    form = {"csrf": get_csrf_token(client.get("/runs"))}

    def collect_responses(run_id):
        responses = [
            client.open(path, method=method, data=form)
            for method, path in iter_routes(client, run_id)
            if run_id in path
        ]
        return [(response.status_code, response.text) for response in responses]

    assert collect_responses("theirs") == collect_responses("absent")
    assert collect_responses(server.local_run.id) == collect_responses("absent")
    assert {status for status, _ in collect_responses("theirs")} == {404}
    assert server.scheduled_runs == []


@pytest.mark.parametrize("permission", [False, GitHubUnavailable("GitHub is down.")])
def test_unconfirmed_access_expires_after_cache_ttl(server, monkeypatch, permission):
    client, now = server.create_signed_in_client(), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    assert client.get("/runs/ours").status_code == 200
    server.permissions["acme/shop", "maintainer"] = permission
    assert client.get("/runs/ours").status_code == 200
    now += PERMISSION_CACHE_TTL_SEC
    assert client.get("/runs/ours").status_code == 404


def test_control_requires_own_csrf_token_and_records_author(server, topic_database):
    client, inbox = (
        server.create_signed_in_client(),
        Inbox(topic_database.database, "github/acme/shop/7"),
    )
    other_user_token = get_csrf_token(server.create_signed_in_client("stranger").get("/runs"))
    for form in ({}, {"csrf": "é"}, {"csrf": other_user_token}):
        assert client.post("/runs/ours/pause", data=form).status_code == 403
    assert server.scheduled_runs == []
    assert inbox.list_messages() == []

    form = {"csrf": get_csrf_token(client.get("/runs/ours"))}
    page = client.post("/runs/ours/pause", data=form, follow_redirects=True)

    assert [record.id for record in server.scheduled_runs] == ["ours"]
    assert '"by":"maintainer"' in inbox.list_messages()[0][1]
    assert "Your request is pending" in get_visible_text(page)


def test_local_dashboard_cannot_control_github_runs(server, owner_client):
    form = {"csrf": get_csrf_token(owner_client.get(f"/runs/{server.local_run.id}"))}
    assert "Cancel" not in owner_client.get("/runs/ours").text
    assert owner_client.post("/runs/ours/cancel", data=form).status_code == 409
