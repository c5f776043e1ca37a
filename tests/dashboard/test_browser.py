"""End-to-end tests of the dashboard in Chromium."""

import os
import re
import shutil
import socket
import subprocess
import threading

import pytest
from werkzeug.serving import make_server
lazy from axe_playwright_python.sync_playwright import Axe
lazy from playwright.sync_api import expect, sync_playwright

from bot.dashboard.github_auth import CALLBACK_PATH, GitHubAuthenticator
from bot.engine.user_input import InputRequested
from bot.github.site import GitHubEndpoints
from tests.dashboard.samples import (
    CODE_STEP,
    QUESTION_REPLY,
    advance_local_run,
    make_command_node,
    make_dashboard_app,
    make_run_record,
    start_scripted_run,
)
from tests.support.cli_process import wait_until

TIMEOUT_MS = 60_000
VERIFY_NODE = {"type": "verify", "id": "checks"}


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable) as chromium,
    ):
        yield chromium


@pytest.fixture
def dashboard_url(cli_process):
    command = [os.environ["PROOFBOT"], "ui"]
    with subprocess.Popen(
        command, env=cli_process.env, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process.stdout.readline().strip()
        process.terminate()


def open_run_page(browser, dashboard_url, record, **options):
    page = browser.new_page(**options)
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(dashboard_url)
    page.get_by_role("link", name=record.id).click()
    return page


def get_graph_link(page, node_id, status):
    return page.get_by_role("link", name=re.compile(f"^{node_id} .*, {status}$"))


def test_live_update_preserves_typed_text_and_focus(
    cli_process, topic_database, browser, dashboard_url
):
    record = start_scripted_run(
        cli_process,
        topic_database,
        make_command_node("first", "true"),
        CODE_STEP,
        script={"code": [QUESTION_REPLY]},
    )
    page, console_messages = open_run_page(browser, dashboard_url, record), []
    page.on("console", lambda message: console_messages.append(message.text))
    page.on("pageerror", console_messages.append)
    expect(get_graph_link(page, "first", "not run")).to_be_visible()

    advance_local_run(topic_database, record)
    expect(get_graph_link(page, "first", "completed")).to_be_visible()
    page.get_by_label("Your answer").fill("Twenty")
    # A second input request updates the live region that contains the form.
    topic_database.load_run(record).log.append_events(
        InputRequested("deploy", "approval", "Deploy it.")
    )
    expect(page.get_by_text("Deploy it.")).to_be_visible()
    expect(page.get_by_label("Your answer")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.get_by_role("status")).to_contain_text("Completed")
    get_graph_link(page, "code", "completed").click()
    expect(page.get_by_text("Twenty")).to_be_visible()
    assert console_messages == []


def test_controls_work_without_javascript(cli_process, topic_database, browser, dashboard_url):
    script, config = {"code": [{"bash": "echo 2 > value.txt"}]}, {"permissions": "reads"}
    record = advance_local_run(
        topic_database,
        start_scripted_run(cli_process, topic_database, CODE_STEP, script=script, config=config),
    )
    page = open_run_page(browser, dashboard_url, record, java_script_enabled=False)

    page.get_by_role("button", name="Approve").click()

    wait_until(lambda: topic_database.run_index.get_run(record.id).status == "completed")
    page.get_by_role("link", name="Diff").click()
    expect(page.get_by_role("cell", name="+2")).to_be_visible()


def test_pages_pass_axe_in_light_desktop_and_dark_mobile_layouts(
    cli_process, topic_database, browser, dashboard_url
):
    parallel_node = {"type": "parallel", "id": "branches", "joinPolicy": "all"}
    finding = {"title": "Off", "detail": "By one.", "path": "value.txt", "line": 1}
    verdict = {"verdict": "APPROVED", "summary": "Fine."}
    script = {
        "code": [{"bash": "seq 2 30 | tee value.txt notes.md"}],
        "review": [{"submit_verdict": verdict | {"findings": [finding | {"severity": "minor"}]}}],
        "ask": [QUESTION_REPLY],
    }
    steps = (
        CODE_STEP | {"artifacts": {"notes": "notes.md"}},
        parallel_node
        | {"branches": [CODE_STEP | {"id": "review", "agent": "semantic_reviewer"}, VERIFY_NODE]},
        CODE_STEP | {"id": "ask"},
    )
    config = {"checks": {"tests": "false"}}
    record = advance_local_run(
        topic_database,
        start_scripted_run(cli_process, topic_database, *steps, script=script, config=config),
    )
    page = open_run_page(browser, dashboard_url, record)
    base_url = page.url.partition("/runs")[0]
    sections = ("", "/transcript", "/diff", "/receipts", "/findings", "/artifacts")

    for path in ("/runs", "/spend", *(f"/runs/{record.id}{section}" for section in sections)):
        page.goto(base_url + path)
        for scheme, width in (("light", 1280), ("dark", 320)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            results = Axe().run(page)
            assert not results.violations_count, f"{path}, {scheme}: {results.generate_report()}"
            assert page.evaluate("document.documentElement.scrollWidth") == width, path


def test_browser_signs_in_with_github_then_signs_out(topic_database, browser, fake_github):
    endpoints = GitHubEndpoints(fake_github.url, fake_github.api_url, fake_github.graphql_url)
    authenticator = GitHubAuthenticator(
        endpoints, fake_github.app.client_id, fake_github.app.client_secret, lambda *_: True
    )
    topic_database.run_index.upsert_run(make_run_record("ours"))
    server = make_server(
        "127.0.0.1", 0, make_dashboard_app(topic_database, authenticator), threaded=True
    )
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    # This host name differs from the fake GitHub's, so the cookie's SameSite attribute applies.
    base_url = f"http://localhost:{server.port}"
    fake_github.app.callback_url = base_url + CALLBACK_PATH
    page = browser.new_page()
    page.context.add_cookies(
        [{"name": "user_session", "value": "maintainer", "url": fake_github.url}]
    )
    page.goto(base_url)

    page.get_by_role("link", name="Sign in with GitHub").click()

    expect(page.get_by_role("link", name="ours")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    server.shutdown()


def test_ui_reports_port_in_use(cli_process):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = cli_process.run_cli("ui", "--port", str(listener.getsockname()[1]))
    assert result.exit_code == 2
    assert "Cannot listen on port" in result.stderr
