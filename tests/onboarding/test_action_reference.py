"""The `uses` reference in the generated workflow."""

import pytest

from bot.onboarding.workflow_file import ACTION_PLACEHOLDER, resolve_action_reference

SHA = "a" * 40
VCS_INFO = {"vcs_info": {"vcs": "git", "commit_id": SHA}}


@pytest.mark.parametrize(
    ("direct_url", "expected_reference"),
    [
        ({"url": "https://github.com/acme/proofbot.git", **VCS_INFO}, f"acme/proofbot@{SHA}"),
        ({"url": "ssh://git@github.com/acme/proofbot", **VCS_INFO}, f"acme/proofbot@{SHA}"),
        ({"url": f"https://github.com/acme/bot/archive/{SHA}.zip"}, f"acme/bot@{SHA}"),
        ({"url": "https://github.com/acme/bot/archive/main.zip"}, ACTION_PLACEHOLDER),
        ({"url": "https://github.com.example.com/acme/proofbot", **VCS_INFO}, ACTION_PLACEHOLDER),
        (
            {"url": "https://github.com/acme/all", "subdirectory": "bot", **VCS_INFO},
            ACTION_PLACEHOLDER,
        ),
        ({}, ACTION_PLACEHOLDER),
    ],
)
def test_resolve_action_reference_pins_installed_commit(direct_url, expected_reference):
    assert resolve_action_reference(direct_url) == expected_reference


def test_resolve_action_reference_uses_checkout_only_after_push(cli_process):
    direct_url = {"url": cli_process.checkout.as_uri(), "dir_info": {}}
    cli_process.commit_files({"a": ""})
    cli_process.run_git("remote", "add", "origin", "git@github.com:acme/proofbot.git")
    assert resolve_action_reference(direct_url) == ACTION_PLACEHOLDER
    cli_process.run_git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert (
        resolve_action_reference(direct_url)
        == f"acme/proofbot@{cli_process.run_git('rev-parse', 'HEAD')}"
    )


def test_cli_prints_hint_for_action_placeholder(cli_process):
    cli_process.commit_files({"a": ""})
    assert (
        f"Replace {ACTION_PLACEHOLDER}"
        in cli_process.run_cli("init", "--no-verify", "--action", ACTION_PLACEHOLDER).stdout
    )
    assert f"Replace {ACTION_PLACEHOLDER}" in " ".join(cli_process.run_cli("doctor").stdout.split())
