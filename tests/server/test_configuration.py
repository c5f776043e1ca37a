import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import requests
import yaml

from bot.errors import InputError
from bot.sandbox.selection import get_bubblewrap_hint
from bot.server.credentials import merge_stored_credentials, save_app_credentials
from tests.support.cli_process import find_free_port, wait_until
from tests.support.samples import PASSING_REPOSITORY, get_bot_comment_text

PROJECT_ROOT = Path(__file__).parents[2]


def test_app_create_stores_private_credentials_that_server_loads(
    cli_process, fake_github, make_app_server
):
    port, state_directory = str(find_free_port()), Path(cli_process.env["PROOFBOT_HOME"])
    arguments = ("app", "create", "--url", "https://bot.example", "--org", "acme", "--port", port)
    env = cli_process.env | {"GITHUB_SERVER_URL": fake_github.url}
    with subprocess.Popen(
        [os.environ["PROOFBOT"], *arguments], env=env, stdout=subprocess.PIPE
    ) as process:
        try:
            form_url = process.stdout.readline().decode().split()[-1]
            page, state = requests.get(form_url).text, form_url.partition("state=")[2]
            manifest = json.loads(html.unescape(re.search(r'value="([^"]*)"', page)[1]))

            def request_callback(**query):
                return requests.get(manifest["redirect_url"], query, allow_redirects=False)

            assert (
                f'action="{fake_github.url}/organizations/acme/settings/apps/new?state={state}"'
                in page
            )
            assert manifest["hook_attributes"] == {"url": "https://bot.example/webhook"}
            assert manifest["callback_urls"] == ["https://bot.example/auth/callback"]
            assert request_callback(code="granted", state="guessed").status_code == 403
            assert request_callback(code="stale", state=state).status_code == 502
            assert (
                request_callback(code="granted", state=state).headers["Location"].endswith("/new")
            )
            assert process.wait(60) == 0
        finally:
            process.kill()

    assert {file.stat().st_mode & 0o777 for file in state_directory.glob("app.*")} == {0o600}
    app = make_app_server(**merge_stored_credentials(cli_process.env))
    assert app.server_context.github_app.owner == "maintainer"
    assert app.web_client.get("/auth/login").status_code == 302
    assert "already contains an App's credentials" in cli_process.run_cli(*arguments).stderr


def test_stored_credentials_are_defaults_for_same_app_only(tmp_path):
    save_app_credentials(tmp_path, "key", {"PROOFBOT_APP_ID": "1", "PROOFBOT_ACCOUNTS": "acme"})

    def get_merged_accounts(**variables):
        return merge_stored_credentials({"PROOFBOT_HOME": str(tmp_path)} | variables).get(
            "PROOFBOT_ACCOUNTS"
        )

    assert get_merged_accounts(PROOFBOT_ACCOUNTS="") == "acme"
    assert get_merged_accounts(PROOFBOT_ACCOUNTS="other") == "other"
    assert get_merged_accounts(PROOFBOT_APP_ID="2") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROOFBOT_APP_ID", ""),
        ("PROOFBOT_PRIVATE_KEY_FILE", "/"),
        ("PROOFBOT_PUBLIC_URL", "bot.example"),
        ("PROOFBOT_DATABASE_URL", "mysql://host/name"),
        ("PROOFBOT_CONCURRENCY", "1.5"),
        ("PROOFBOT_RETENTION_DAYS", "0"),
        ("PROOFBOT_MAX_DAY_USD", "nan"),
        ("PROOFBOT_PORTS", "http"),
        ("PROOFBOT_SECRETS", "DEPLOY_TOKEN"),
    ],
)
def test_invalid_setting_error_names_variable(make_app_server, name, value):
    with pytest.raises(InputError, match=name):
        make_app_server(**{name: value})


@pytest.mark.parametrize(
    ("command", "name"), [("serve", "PROOFBOT_WEBHOOK_SECRET"), ("worker", "PROOFBOT_DATABASE_URL")]
)
def test_server_command_exits_without_required_variable(cli_process, fake_github, command, name):
    result = cli_process.run_cli(command, env=cli_process.make_app_env(fake_github) | {name: ""})
    assert result.exit_code == 2
    assert name in result.stderr


def test_server_without_sandbox_reports_error_in_comment(cli_process, fake_github):
    pull = fake_github.create_repo("acme/shop", PASSING_REPOSITORY).open_pull(
        "feature", {"value.txt": "2\n"}
    )
    (bin_directory := cli_process.root / "programs").mkdir()
    (bin_directory / "git").symlink_to(shutil.which("git"))
    _, url = cli_process.start_server(fake_github, PATH=str(bin_directory))
    fake_github.deliver_webhook(f"{url}/webhook", pull.post_comment("/proofbot verify"))
    wait_until(lambda: "No sandbox" in get_bot_comment_text(pull))


def test_compose_file_has_security_options_required_by_sandbox():
    required_options = set(re.findall(r"--security-opt (\S+)", get_bubblewrap_hint("", False)))
    services = yaml.safe_load((PROJECT_ROOT / "compose.yaml").read_text())["services"]
    assert required_options
    for name in ("app", "worker"):
        assert required_options <= set(services[name]["security_opt"])
