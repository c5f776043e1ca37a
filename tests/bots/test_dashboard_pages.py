from urllib.parse import quote

import pytest

from bot.bots.memory import BotMemory
from bot.dashboard.auth import Viewer
from tests.bots.samples import GOAL, make_bot_file
from tests.dashboard.samples import (
    HTML_INJECTION,
    get_csrf_token,
    get_visible_text,
    make_dashboard_app,
    make_owner_client,
)
from tests.support.fake_model import call_tool, reply_text
from tests.support.local_runner import TOKENS_PER_USD
from tests.support.samples import PASSING_REPOSITORY


@pytest.fixture
def build_url(local_runner, local_bot, fake_model):
    local_runner.commit_files(
        PASSING_REPOSITORY | make_bot_file(description=HTML_INJECTION, goals=[GOAL], heartbeat="1h")
    )
    write_calls = [
        call_tool("remember", text=HTML_INJECTION),
        call_tool("write_note", path="a.md", text=HTML_INJECTION),
    ]
    fake_model.set_script(
        "coordinator", [*write_calls, reply_text("Noted."), reply_text(HTML_INJECTION)]
    )
    local_bot.process_bot_topic("2027-03-01T09:00")
    local_bot.send_user_message("Hello")
    return lambda page: f"/bots/ada{page}?path=a.md&repository={quote(local_bot.host.repository)}"


def test_bot_pages_escape_untrusted_text(local_runner, build_url):
    client = make_owner_client(local_runner.topic_database)
    for url in ("/bots", *map(build_url, ("", "/thread", "/memory", "/files"))):
        page = client.get(url)
        assert HTML_INJECTION in get_visible_text(page)
        assert HTML_INJECTION not in page.text
    assert "<circle" in client.get(build_url("")).text


def test_memory_page_forms_edit_entry(local_runner, local_bot, build_url):
    client = make_owner_client(local_runner.topic_database, lambda _: local_bot.process_bot_topic())
    [entry_id] = BotMemory.from_journal(local_bot.bot_state.journal).entries
    form = {
        "csrf": get_csrf_token(client.get(build_url("/memory"))),
        "id": entry_id,
        "text": "Seals\r\nswim",
    }
    assert client.post(build_url("/correct"), data=form).status_code == 303
    assert (
        BotMemory.from_journal(local_bot.bot_state.journal).entries[entry_id].text == "Seals\nswim"
    )
    assert client.post(build_url("/forget"), data=form).status_code == 303
    assert client.post(build_url("/forget"), data=form).status_code == 409


def test_bot_pages_hide_bot_of_inaccessible_repository(local_runner, build_url):
    class NoAccessAuthenticator:
        def configure_app(self, app, login_blueprint):
            app.secret_key = "a key"

        def authenticate_request(self):
            return Viewer("someone", lambda repositories: [])

    client = make_dashboard_app(local_runner.topic_database, NoAccessAuthenticator()).test_client()
    assert "ada" not in get_visible_text(client.get("/bots"))
    assert client.get(build_url("/memory")).status_code == 404


def test_spend_includes_bot_turns_without_any_run(local_runner, local_bot, fake_model):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    fake_model.set_script("coordinator", [reply_text("Hello.", output_tokens=2 * TOKENS_PER_USD)])
    local_bot.send_user_message("Hello")
    client = make_owner_client(local_runner.topic_database)
    assert "Total $2.00" in get_visible_text(client.get("/spend"))
    assert "Total $0.00" in get_visible_text(client.get("/spend?recipe=review"))
    assert "Total $0.00" in get_visible_text(client.get("/spend?repository=acme/shop"))
    assert local_runner.run_cli("usage", "--all", "--json").json["byRecipe"] == {"bot ada": 2}
