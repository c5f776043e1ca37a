from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from threading import Thread

import pytest

from bot.config.settings import Config
from bot.errors import InputError
from bot.sandbox.command import NetworkPolicy
from bot.sandbox.network_policy import can_connect_to_address, can_resolve_host
from bot.server.settings import OperatorLimits
from tests.server.in_process_app import make_kiro_recipe_file
from tests.support.cli_process import wait_until
from tests.support.fake_model import call_bash
from tests.support.samples import (
    call_send_message,
    get_bot_comment_text,
    make_command,
    make_config,
    make_step,
)

FILE_SERVICE = {"run": "python3 -m http.server -b 127.0.0.1 8123", "port": 8123}

PUBLIC_ADDRESS = "203.0.113.7"
PRIVATE_ADDRESS = "10.1.2.3"


class CountingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")


@pytest.fixture
def http_server():
    with HTTPServer(("127.0.0.1", 0), CountingHandler) as server:
        server.request_count = 0
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run_trial_recipe(app, repo):
    issue = repo.open_issue("Try", "")
    app.deliver_event(issue.post_comment("/proofbot trial"))
    app.wait_until_idle()
    return issue


@pytest.mark.parametrize(
    ("allowed_hosts", "host", "address", "expected"),
    [
        ("", "pkg.example", PUBLIC_ADDRESS, True),
        ("", "pkg.example", PRIVATE_ADDRESS, False),
        ("", PRIVATE_ADDRESS, PRIVATE_ADDRESS, False),
        ("", "localhost", "127.0.0.1", False),
        ("*, pkg.example", "pkg.example", PRIVATE_ADDRESS, True),
        ("*.example", "pkg.example", PUBLIC_ADDRESS, True),
        ("*.example", "pkg.example", PRIVATE_ADDRESS, False),
        ("pkg.example:80", "pkg.example", PUBLIC_ADDRESS, False),
    ],
)
def test_network_policy_allows_only_hosts_within_operator_limit(
    allowed_hosts, host, address, expected
):
    operator_limit = OperatorLimits.from_environment(
        {"PROOFBOT_NETWORK": allowed_hosts}
    ).network_policy
    network = NetworkPolicy(hosts=[host], operator_limit=operator_limit)
    assert can_connect_to_address(network, host, 443, ip_address(address)) == expected


def test_operator_host_list_applies_to_setup():
    operator_limit = OperatorLimits.from_environment(
        {"PROOFBOT_NETWORK": "pkg.example"}
    ).network_policy
    setup_policy = NetworkPolicy(allow_public=True, operator_limit=operator_limit)
    assert can_resolve_host(setup_policy, "pkg.example", 443)
    assert not can_resolve_host(setup_policy, "other", 443)


def test_validate_config_names_disallowed_hosts_and_ports():
    environ = {"PROOFBOT_NETWORK": "*.example", "PROOFBOT_PORTS": "1"}
    config = Config(network=("a.example", "b.test", "localhost:3"), ports=(1, 2))
    with pytest.raises(InputError, match=r"requests b\.test, 2, 3 under"):
        OperatorLimits.from_environment(environ).validate_config(config)


@pytest.mark.parametrize("services", [{}, {"files": FILE_SERVICE}], ids=["alone", "with-service"])
def test_revoked_port_is_blocked_for_run_in_progress(
    make_app_server, fake_github, fake_model, http_server, services
):
    port = http_server.server_port
    request_call = call_bash(f"curl -s 127.0.0.1:{port}")
    fake_model.set_script(
        "work",
        [
            request_call,
            call_send_message("warning", "Again?"),
            request_call,
            call_send_message("success"),
        ],
    )
    repo = fake_github.create_repo(
        "acme/shop",
        make_config(ports=[port], services=services)
        | make_kiro_recipe_file("trial", make_step("work")),
    )
    permissive_app = make_app_server(PROOFBOT_PORTS=str(port)).start_worker()
    issue = run_trial_recipe(permissive_app, repo)
    permissive_app.stop_worker()
    assert permissive_app.run_statuses == ["paused"]
    assert http_server.request_count == 1

    strict_app = make_app_server().start_worker()
    strict_app.deliver_event(issue.post_comment("/proofbot tell yes"))
    wait_until(lambda: strict_app.run_statuses == ["completed"])
    assert http_server.request_count == 1
    assert "PROOFBOT_PORTS" in get_bot_comment_text(run_trial_recipe(strict_app, repo))


@pytest.mark.parametrize(
    ("grants", "expected_status"),
    [("", "failed"), ("acme/other:KEY", "failed"), ("Acme/*:KEY", "completed")],
)
def test_secret_is_available_only_to_granted_repositories(
    make_app_server, fake_github, grants, expected_status
):
    node = make_command("use", 'test "$KEY" = a-dummy-value', secrets=["KEY"])
    repo = fake_github.create_repo(
        "acme/shop", make_config(secrets=["KEY"]) | make_kiro_recipe_file("trial", node)
    )
    app = make_app_server(KEY="a-dummy-value", PROOFBOT_SECRETS=grants).start_worker()
    run_trial_recipe(app, repo)
    assert app.run_statuses == [expected_status]


def test_operator_budget_overrides_config_and_resume(make_app_server, fake_github, fake_model):
    fake_model.set_script("work", [call_bash("true", output_tokens=10_000)] * 3)
    files = make_config(budget={"runUsd": 900}) | make_kiro_recipe_file("trial", make_step("work"))
    app = make_app_server(PROOFBOT_MAX_RUN_USD="0.1").start_worker()
    issue = run_trial_recipe(app, fake_github.create_repo("acme/shop", files))
    app.deliver_event(issue.post_comment("/proofbot resume"))
    app.wait_until_idle()
    assert app.run_statuses == ["paused"]
    assert len(fake_model.calls) == 1
    assert "operator limit" in get_bot_comment_text(issue)


def test_sandbox_exposes_only_git_objects_of_own_repository(
    make_app_server, fake_github, fake_model, cli_process
):
    app = make_app_server().start_worker()
    run_trial_recipe(
        app,
        fake_github.create_repo(
            "acme/other", make_kiro_recipe_file("trial", make_command("pass", "true"))
        ),
    )
    find_command = f"find -L {cli_process.root} -name objects -print -prune -o -type f -print"
    fake_model.set_script("work", [call_bash(find_command), call_send_message("success")])
    run_trial_recipe(
        app, fake_github.create_repo("acme/shop", make_kiro_recipe_file("trial", make_step("work")))
    )
    with app.worker.cache_directories.acquire_directory("acme/shop") as cache_directory:
        [visible_path] = [
            line
            for line in fake_model.calls[1].latest_input.splitlines()
            if str(cli_process.root) in line
        ]
        assert f"{cache_directory}/" in visible_path


def test_require_hidden_from_sandbox_raises_for_exposed_path(make_app_server):
    cache_directories = make_app_server().start_worker().worker.cache_directories
    with pytest.raises(InputError, match="could read /usr/bin/env"):
        cache_directories.require_hidden_from_sandbox(cache_directories.root / "/usr/bin/env")
