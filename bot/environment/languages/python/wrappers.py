"""Rewrites a command as it would be typed in an active virtual environment."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from string import Template

from bot.environment.languages.python.arguments import (
    get_tool_arguments,
    iter_options,
    replace_arguments,
    split_leading_options,
)
from bot.environment.shell import ShellCommand

PROGRAM_PREFIX_PATTERN = re.compile(r"^(.*bin[}/]/?|\$[{(]\w+[})]/?)(?=\w)")
PROGRAM_PATTERN = re.compile(r"\$?[{(]?(python|pip|py\.?test|uv|poetry)[\d.]*[})]?", re.IGNORECASE)
UV_OPTIONS_WITH_VALUE = (
    *("--extra", "--group", "--only-group", "--no-extra", "--no-group", "--package", "--from"),
    *("--with", "-w", "--with-requirements", "--with-editable", "--spec", "--env-file"),
    *("--python", "-p", "--python-preference", "--resolution", "--prerelease", "--index"),
    *("--project", "--directory"),
)
COVERAGE_OPTIONS_WITH_VALUE = (
    *("--source", "--rcfile", "--include", "--omit", "--context", "--concurrency", "--data-file"),
)


def unwrap_command(command: ShellCommand) -> list[ShellCommand]:
    """Return the installations that the wrappers of `command` imply, then the wrapped command.

    `uv run --group test coverage run -m pytest` is `uv sync --group test`, `python -m pytest`.
    """
    program, *arguments = command.arguments
    program = PROGRAM_PREFIX_PATTERN.sub("", program)
    if match := PROGRAM_PATTERN.fullmatch(program):
        program = match[1].lower().replace(".", "")
    arguments = [word for text in arguments for word in _expand_variables(command, text)]
    interpreter = ["python"] if program.endswith(".py") else []
    command = replace_arguments(command, [*interpreter, program, *arguments])
    *installations, wrapped_arguments = list(_split_wrapper(command)) or [()]
    if not wrapped_arguments:
        return [command]
    return [
        *(replace_arguments(command, arguments) for arguments in installations),
        *unwrap_command(replace_arguments(command, wrapped_arguments)),
    ]


def _expand_variables(command: ShellCommand, argument: str) -> list[str]:
    """Return the words of `argument`, with the variables that `command` has substituted."""
    expanded = Template(argument).safe_substitute(command.env)
    is_unquoted = argument in command.text.split()
    return expanded.split() if is_unquoted else [expanded]


def _split_wrapper(command: ShellCommand) -> Iterator[Sequence[str]]:
    """Yield the implied installations and the wrapped command, or nothing without a wrapper."""
    match get_tool_arguments(command):
        case ("uv", "run", *arguments):
            options, wrapped = split_leading_options(arguments, UV_OPTIONS_WITH_VALUE)
            if "--no-project" not in options:
                yield "uv", "sync", *options
            yield "pip", "install", *_list_added_requirements(options)
            yield ("python", "-m", *wrapped) if "-m" in options else wrapped
        case ("uvx", *arguments) | ("uv", "tool", "run", *arguments) | ("pipx", "run", *arguments):
            options, wrapped = split_leading_options(arguments, UV_OPTIONS_WITH_VALUE)
            if wrapped:
                requirement = wrapped[0].removesuffix("@latest").replace("@", "==")
                yield "pip", "install", requirement, *_list_added_requirements(options)
                yield requirement.partition("=")[0], *wrapped[1:]
        case (("poetry" | "pdm" | "pipenv") as manager, "run", *arguments):
            yield manager, "install"
            yield split_leading_options(arguments, ())[1]
        case ("coverage", "run", *arguments):
            # A leading variable holds optional flags, as in `coverage run $BRANCH -m pytest`.
            arguments = list(dropwhile(lambda argument: argument.startswith("$"), arguments))
            options, wrapped = split_leading_options(arguments, COVERAGE_OPTIONS_WITH_VALUE)
            is_module = "-m" in options or "--module" in options
            yield ("python", "-m", *wrapped) if is_module else wrapped
        case ("timeout", _, *wrapped):
            yield wrapped


def _list_added_requirements(options: Sequence[str]) -> list[str]:
    prefixes = {"--with": "", "-w": "", "--with-editable": "", "--with-requirements": "-r"}
    pairs = iter_options(options, UV_OPTIONS_WITH_VALUE)
    return [prefixes[name] + value for name, value in pairs if name in prefixes]
