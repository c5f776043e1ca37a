"""Builds sample runs and test clients for the dashboard."""

import copy
import html
import json
import re
import time

from flask import Flask

from bot.cancellation import CancellationToken
from bot.dashboard.app import mount_dashboard
from bot.dashboard.token_auth import TokenAuthenticator
from bot.journal.journal import Journal
from bot.model.scripted import load_model_script
from bot.runtime.processor import process_topic
from bot.runtime.run_start import LocalRunRequest
from bot.storage.run_index import RunRecord
from bot.topics.local import create_local_topic, start_run_on_checkout

HTML_INJECTION = "<img src=x onerror=alert(1)>"
CODE_STEP = {"type": "step", "id": "code", "agent": "wf-coder", "prompt": "Go."}
QUESTION_REPLY = {"send_message": {"severity": "warning", "message": "Which rate?"}}


def make_command_node(node_id, script):
    return {"type": "command", "id": node_id, "run": script}


def start_scripted_run(cli_process, topic_database, *steps, script=None, config=None, files=None):
    config_files = {".github/proofbot.yml": json.dumps(config or {})}
    cli_process.commit_files({"value.txt": "1\n"} | config_files | (files or {}))
    script_file = cli_process.root / "model_script.json"
    script_file.write_text(json.dumps(script or {"code": []}))
    run_request = LocalRunRequest(
        cli_process.write_recipe(*steps), {}, load_model_script(script_file)
    )
    return start_run_on_checkout(topic_database, run_request, cli_process.checkout)


def advance_local_run(topic_database, record):
    process_topic(
        create_local_topic(topic_database, topic_database.load_run(record)), CancellationToken()
    )
    return topic_database.run_index.get_run(record.id)


def make_run_record(run_id, repository="acme/shop", **fields):
    record = RunRecord(
        run_id, run_id, repository, None, "review", "completed", None, time.time(), 0, "{}"
    )
    return record._replace(**fields)


def create_github_run(topic_database, start_event, run_id, repository):
    """Store a newly started GitHub run `run_id`, based on `start_event`."""
    origin = copy.replace(
        start_event.origin, checkout_path="", github_repository=repository, issue_number=7
    )
    topic = f"github/{repository}/7"
    journal = Journal(topic_database.database.open_store(topic))
    journal.append_events(copy.replace(start_event, origin=origin), run_id=run_id)
    topic_database.index_run(topic, topic_database.load_run(make_run_record(run_id, topic=topic)))


def make_dashboard_app(topic_database, authenticator, schedule_run=print, schedule_bot=print):
    app = Flask(__name__, static_folder=None)
    app.testing = True
    mount_dashboard(app, topic_database, authenticator, schedule_run, schedule_bot)
    return app


def make_owner_client(topic_database, schedule_bot=print):
    """Return an authenticated `proofbot ui` client, whose controls advance runs synchronously."""
    authenticator = TokenAuthenticator(8123)
    app = make_dashboard_app(
        topic_database,
        authenticator,
        lambda record: advance_local_run(topic_database, record),
        schedule_bot,
    )
    app.config["SERVER_NAME"] = "127.0.0.1:8123"
    client = app.test_client()
    prefix = client.get(authenticator.url).location.removesuffix("/runs")
    # Apply the cookie to all paths, so that tests can omit the random prefix.
    cookie = client.get_cookie("proofbot", "127.0.0.1", prefix)
    client.set_cookie(cookie.key, cookie.value, domain=cookie.domain)
    return client


def get_visible_text(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def get_csrf_token(response):
    return re.search(r'name="csrf" value="(.*?)"', response.text)[1]
