"""`proofbot init`."""

import re

import pytest

from tests.proof.samples import CONFIG_PATH, SHOP_FILES

WORKFLOW_PATH = ".github/workflows/proofbot.yml"


def test_init_writes_valid_files_without_storing_state_key(cli_process):
    cli_process.commit_files({"tests/test_a.py": ""})
    result = cli_process.run_cli("init", "--no-verify")
    assert result.exit_code == 0
    assert cli_process.run_git("ls-files", "--others").split() == [CONFIG_PATH, WORKFLOW_PATH]
    [state_key] = re.findall(r"\b[0-9a-f]{64}\b", result.stdout)
    assert all(
        state_key not in (cli_process.checkout / name).read_text()
        for name in (CONFIG_PATH, WORKFLOW_PATH)
    )
    assert cli_process.run_cli("validate").exit_code == 0


def test_init_keeps_existing_files_unless_forced(cli_process):
    cli_process.commit_files(
        {CONFIG_PATH: "triggers: {labels: {robot: implement}}\n", WORKFLOW_PATH: "# mine\n"}
    )
    assert cli_process.run_cli("init").exit_code == 0
    assert cli_process.run_git("status", "--porcelain") == ""

    (cli_process.checkout / WORKFLOW_PATH).unlink()
    assert "Replace" not in cli_process.run_cli("init", "--action", "acme/proofbot@v1").stdout
    workflow = (cli_process.checkout / WORKFLOW_PATH).read_text()
    assert "uses: acme/proofbot@v1" in workflow
    assert "'robot'" in workflow

    assert cli_process.run_cli("init", "--force", "--no-verify").exit_code == 0
    assert all(
        "robot" not in (cli_process.checkout / name).read_text()
        for name in (CONFIG_PATH, WORKFLOW_PATH)
    )


@pytest.mark.parametrize("action", ["proofbot", "acme/proofbot", "a/b@v1\n  run: x"])
def test_init_rejects_invalid_action_reference(cli_process, action):
    cli_process.commit_files({"README.md": ""})
    result = cli_process.run_cli("init", "--action", action)
    assert result.exit_code == 2
    assert "OWNER/REPO@REF" in result.stderr
    assert not (cli_process.checkout / ".github").exists()


def test_init_fails_outside_repository(cli_process):
    result = cli_process.run_cli("init")
    assert result.exit_code == 2
    assert "git init" in result.stderr


def test_init_rejects_symlink_out_of_repository(cli_process):
    cli_process.commit_files({"README.md": ""})
    (cli_process.checkout / ".github").symlink_to(cli_process.home)
    assert cli_process.run_cli("init", env={"ANTHROPIC_API_KEY": ""}).exit_code == 2
    assert list(cli_process.home.iterdir()) == []


def test_init_proves_the_default_branch_from_a_feature_branch(local_runner, invoke_cli):
    local_runner.commit_files(SHOP_FILES)
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"shop.py": "TOTAL = 4\n"})
    assert "passes 1 test in" in invoke_cli("init").stdout
    assert local_runner.run_git("branch", "--format=%(refname:short)").split() == [
        "feature",
        "main",
    ]


def test_init_without_commit_suggests_no_verify(local_runner, invoke_cli):
    local_runner.run_git("init", "-q")
    result = invoke_cli("init")
    assert result.exit_code == 2
    assert "--no-verify" in result.stderr
