import os
import subprocess

from tests.bots.samples import make_bot_file
from tests.support.fake_model import reply_text
from tests.support.samples import PASSING_REPOSITORY


def test_bot_new_creates_valid_bot_that_can_chat(cli_process, fake_model):
    cli_process.commit_files(PASSING_REPOSITORY)
    assert cli_process.run_cli("bot", "new", "ada").exit_code == 0
    assert cli_process.run_cli("bot", "new", "ada").exit_code == 2
    assert cli_process.run_cli("bot", "new", "../x").exit_code == 2
    assert cli_process.run_cli("validate").exit_code == 0
    fake_model.set_script("coordinator", [reply_text("Hello \x1b[2J there.")])
    lines = "/remember We ship on Thursdays\n/Proofbot forget nothing\nHello\n"
    command = [os.environ["PROOFBOT"], "bot", "chat", "ada"]
    options = {"cwd": cli_process.checkout, "env": cli_process.env}
    chat = subprocess.run(
        command, input=lines, capture_output=True, text=True, check=True, **options
    )
    assert "there." in chat.stdout
    assert "\x1b" not in chat.stdout
    assert "no entry" in chat.stderr
    assert "Thursdays" in cli_process.run_cli("bot", "memory", "ada", "shipping").stdout


def test_bot_commands_reject_bad_input_without_model_call(cli_process, fake_model):
    cli_process.commit_files(make_bot_file(heartbeat="1h"))
    error_by_arguments = {
        ("validate",): "ada.yml:1: 'heartbeat' needs",
        ("bot", "say", "ada", "Hello"): "ada.yml:1: 'heartbeat' needs",
        ("bot", "show", "adda"): "did you mean 'ada'",
        ("bot", "tick", "--now", "noon"): "--now must be a time",
    }
    for arguments, expected_error in error_by_arguments.items():
        result = cli_process.run_cli(*arguments)
        assert result.exit_code == 2
        assert expected_error in result.text
    assert not fake_model.calls
