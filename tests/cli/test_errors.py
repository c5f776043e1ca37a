"""How the command line reports invalid input and failures of its environment."""

import os
import subprocess
from pathlib import Path

import pytest

from bot.git.user_checkout import UserCheckout
from bot.storage.database import DatabaseStore
from tests.support.samples import PASSING_REPOSITORY, make_command


def get_error_message(result, expected_exit_code=2):
    """Return the JSON error of `result`, asserting that standard error has it too."""
    assert result.exit_code == expected_exit_code
    assert result.json["error"] in result.stderr
    return result.json["error"]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["run", "reveiw"], "did you mean 'review'"),
        (["run", "ask"], "'question'"),
        (["run", "verify", "oops"], "NAME=VALUE"),
        (["run", "ask", "question=\udcff"], "UTF-8"),
        (["run", "verify", "--base", "nowhere"], "'nowhere'"),
        (["run", "verify", "--base", "main", "--pr", "7"], "not both"),
        (["run", "verify", "--rehearse", "absent.yaml"], "absent.yaml"),
        (["run", "verify", "--frob"], "--frob"),
        (["run"], "RECIPE"),
        (["new", " "], "empty"),
        (["resmue"], "did you mean 'resume'"),
        *(([verb, "nope"], "no run 'nope'") for verb in ("show", "logs", "resume", "cancel")),
        (["show", "\udcff"], "UTF-8"),
    ],
)
def test_cli_reports_invalid_arguments_as_one_json_error(
    local_runner, fake_model, invoke_cli, arguments, expected_text
):
    local_runner.commit_files(PASSING_REPOSITORY)
    assert expected_text in get_error_message(invoke_cli(*arguments, "--json"))
    assert not fake_model.calls
    assert invoke_cli("runs", "--json").json == []


def test_run_command_requires_checkout_with_commit(local_runner, invoke_cli):
    assert "not in a git checkout" in get_error_message(invoke_cli("run", "verify", "--json"))
    local_runner.run_git("init", "-q")
    assert "no commit" in get_error_message(invoke_cli("run", "verify", "--json"))


def test_run_command_reports_missing_api_key(cli_process):
    cli_process.commit_files(PASSING_REPOSITORY)
    result = cli_process.run_cli("run", "review", "--json", env={"ANTHROPIC_API_KEY": ""})
    assert "ANTHROPIC_API_KEY" in get_error_message(result)


def test_cli_reports_uncreatable_state_directory(local_runner, invoke_cli, monkeypatch):
    (local_runner.root / "file").touch()
    monkeypatch.setenv("PROOFBOT_HOME", str(local_runner.root / "file/state"))
    assert "PROOFBOT_HOME" in get_error_message(invoke_cli("runs", "--json"))


def test_cli_reports_corrupt_database(local_runner, invoke_cli, monkeypatch):
    (local_runner.home / "proofbot.db").write_text("This is no database. " * 50)
    monkeypatch.setenv("PROOFBOT_HOME", str(local_runner.home))
    assert "proofbot.db" in get_error_message(invoke_cli("runs", "--json"), 1)


@pytest.mark.parametrize(
    ("target_class", "method_name"),
    [(DatabaseStore, "append_records"), (UserCheckout, "update_branch")],
)
def test_resume_completes_run_stopped_by_disk_full_error(
    local_runner, invoke_cli, monkeypatch, target_class, method_name
):
    def raise_disk_full(*_arguments):
        Path("/dev/full").write_text("x")

    run_id = local_runner.start_run(make_command("a", "echo 2 > value.txt"))
    with monkeypatch.context() as patch:
        patch.setattr(target_class, method_name, raise_disk_full)
        message = get_error_message(invoke_cli("resume", run_id, "--json"), 1)
    assert "No space left" in message
    assert f"proofbot resume {run_id}" in message
    assert invoke_cli("resume", run_id).exit_code == 4
    assert local_runner.read_branch_file("value.txt") == "2"


def test_cli_exits_silently_on_closed_pipe(local_runner):
    report = local_runner.run_recipe(make_command("a", "echo hello"))
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [os.environ["PROOFBOT"], "logs", report.id]
    completed = subprocess.run(
        command, env=local_runner.env, stdout=write_fd, stderr=subprocess.PIPE, check=False
    )
    os.close(write_fd)
    assert (completed.returncode, completed.stderr) == (1, b"")


def test_show_prints_report_in_non_unicode_encoding(local_runner):
    report = local_runner.run_recipe(make_command("a", "echo hello"))
    result = local_runner.run_cli("show", report.id, env={"PYTHONIOENCODING": "iso8859-15"})
    assert "hello" in result.stdout
