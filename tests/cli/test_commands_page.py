"""Compares docs/commands.md with the command line, and tests shell completion."""

import re
from pathlib import Path

import msgspec
import pytest
from click.shell_completion import ShellComplete

from bot.cli.main import COMMANDS, proofbot
from bot.engine.report import Report
from tests.support.samples import make_command

PAGE_TEXT = (Path(__file__).parents[2] / "docs/commands.md").read_text()


def parse_table_rows(heading):
    """Return the first two cells of each table row in the section `heading`."""
    section = PAGE_TEXT.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"^\| (`.*?) \|(.*?)\|", section, re.M)


# The options cell of each row, by command name, such as `app create`.
OPTIONS_BY_COMMAND = {
    re.match("`([a-z -]+)", usage)[1].strip(): options
    for usage, options in parse_table_rows("Commands")
}


def test_commands_page_lists_every_command():
    assert {name.split()[0] for name in OPTIONS_BY_COMMAND} == COMMANDS.keys()


@pytest.mark.parametrize("name", OPTIONS_BY_COMMAND)
def test_commands_page_options_match_help(invoke_cli, name):
    result = invoke_cli(*name.split(), "--help")
    help_options = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", result.stdout, re.M)) - {"--help"}
    assert result.exit_code == 0
    assert help_options == set(re.findall(r"--[\w-]+", OPTIONS_BY_COMMAND[name]))


def test_commands_page_json_keys_exist_in_report():
    keys = {key for names, _ in parse_table_rows("JSON") for key in re.findall(r"\w+", names)}
    assert "verdict" in keys
    assert keys <= {field.encode_name for field in msgspec.structs.fields(Report)}


@pytest.mark.usefixtures("invoke_cli")
def test_shell_completion_lists_matches_for_each_argument_type(local_runner):
    def list_completions(*arguments):
        shell = ShellComplete(proofbot, {}, "proofbot", "_PROOFBOT_COMPLETE")
        return [item.value for item in shell.get_completions(list(arguments[:-1]), arguments[-1])]

    run_id = local_runner.start_run(make_command("a", "true"))
    assert list_completions("re") == ["resume", "retry", "recipes"]
    assert list_completions("run", "--reh") == ["--rehearse"]
    assert list_completions("run", "ver") == ["verify"]
    assert list_completions("resume", "") == [run_id]
