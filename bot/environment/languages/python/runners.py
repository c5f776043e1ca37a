"""Recognizes test commands, and removes the options that only serve a CI pipeline."""

import re
from collections.abc import Sequence

from bot.environment.languages.python.arguments import (
    UNRESOLVED_PATTERN,
    get_tool_arguments,
    replace_arguments,
)
from bot.environment.languages.python.metadata import read_manifest_text
from bot.environment.project import Project
from bot.environment.shell import ShellCommand

TEST_COMMAND_PATTERN = re.compile(
    r"(pytest|unittest|nose2|twisted\.trial|trial|stestr run"
    r"|(\S*manage(\.py)?|django|django-admin(\.py)?) test"
    r"|(\S*/)?(run_?tests?|tests?|test_\w+)\.py|tests?(\.\w+)?)( .*)?",
    re.DOTALL,
)
INFORMATIONAL_OPTIONS = frozenset(("--version", "--help", "--collect-only", "--co"))
# Coverage, report files and sharding. Each takes a value unless an option follows it.
PIPELINE_OPTION_PATTERN = re.compile(
    r"--(cov|cov-(report|config|context|fail-under)|junit-?xml|html|splits|group|shard-id"
    r"|num-shards|color)(=.*)?"
)
PIPELINE_FLAG_PATTERN = re.compile(r"--(cov-(branch|append)|no-cov-on-fail)|\$\{?[@*].*|")
THRESHOLD_PATTERN = re.compile(r"fail[-_]under|covdefaults")
COVERAGE_OPTION_PATTERN = re.compile(r"^\s*addopts\s*=(.|\n[ \t])*?--cov\b", re.MULTILINE)
PYTEST_CONFIG_FILES = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")


def is_test_command(command: ShellCommand) -> bool:
    arguments = get_tool_arguments(command)
    return (
        command.program != "test"  # The shell builtin.
        and bool(TEST_COMMAND_PATTERN.fullmatch(" ".join(arguments)))
        and INFORMATIONAL_OPTIONS.isdisjoint(arguments)
    )


def read_pytest_config_text(project: Project) -> str:
    """Return the text of all files that can configure pytest."""
    names = (*PYTEST_CONFIG_FILES, "tox.ini")
    return "\n".join([read_manifest_text(project), *map(project.read_text, names)])


def enforces_coverage(project: Project, arguments: Sequence[str]) -> bool:
    """Return whether the test command with `arguments` fails below a coverage threshold."""
    text = " ".join(arguments)
    config_text = read_pytest_config_text(project) + project.read_text(".coveragerc")
    measures_coverage = "--cov" in text or COVERAGE_OPTION_PATTERN.search(config_text)
    return (
        "pytest" in arguments
        and "--no-cov" not in arguments
        and bool(measures_coverage)
        and bool(THRESHOLD_PATTERN.search(text + config_text))
    )


def simplify_test_command(project: Project, command: ShellCommand) -> ShellCommand:
    """Return `command` without coverage, report files and arguments whose value is unknown."""
    arguments: list[str] = []
    previous_argument = ""
    for argument in command.arguments:
        is_value = previous_argument.startswith("-") and "=" not in previous_argument
        is_value &= not argument.startswith("-")
        if PIPELINE_FLAG_PATTERN.fullmatch(argument) or PIPELINE_OPTION_PATTERN.fullmatch(argument):
            pass
        elif UNRESOLVED_PATTERN.search(argument) or argument.startswith("xmlrunner."):
            if is_value and arguments[-1:] == [previous_argument]:
                arguments.pop()
        elif not (is_value and PIPELINE_OPTION_PATTERN.fullmatch(previous_argument)):
            arguments.append(argument)
        previous_argument = argument
    if enforces_coverage(project, arguments):
        arguments.append("--no-cov")
    return replace_arguments(command, arguments)
