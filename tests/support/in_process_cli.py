"""Invokes the command line in this process, with `local_runner`'s checkout, state and model."""

import sys
from functools import partial

import pytest

from bot.cli.main import main
from tests.support.cli_process import CliResult
from tests.support.local_runner import FakeModelResources, InProcessModel


@pytest.fixture
def invoke_cli(local_runner, monkeypatch, capsys):
    monkeypatch.chdir(local_runner.checkout)
    monkeypatch.setenv("PROOFBOT_HOME", str(local_runner.state_directory))
    create_resources = partial(
        FakeModelResources,
        environ=local_runner.env,
        in_process_model=InProcessModel(local_runner.fake_model),
    )
    monkeypatch.setattr("bot.cli.foreground.HostResources", create_resources)

    def invoke_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["proofbot", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CliResult(exit_info.value.code or 0, *capsys.readouterr())

    return invoke_command
