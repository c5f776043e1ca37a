"""Parses and formats the argument lists of commands."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from copy import replace

from bot.environment.shell import ShellCommand

# A shell variable, or a substitution of tox or Hatch, whose value detection does not know.
UNRESOLVED_PATTERN = re.compile(r"[$`{]")
GLOB_PATTERN = re.compile(r"[\w./-]*\*[\w./*-]*")


def iter_options(
    arguments: Sequence[str], options_with_value: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield (name, value) for each option, and ("", argument) for each positional argument."""
    remaining = iter(arguments)
    for argument in remaining:
        if not argument.startswith("-"):
            yield "", argument
        elif argument in options_with_value:
            yield argument, next(remaining, "")
        elif argument[:2] in options_with_value:
            yield argument[:2], argument[2:].lstrip("= ")
        else:
            name, _, value = argument.partition("=")
            yield name, value


def split_leading_options(
    arguments: Sequence[str], options_with_value: Collection[str]
) -> tuple[Sequence[str], Sequence[str]]:
    """Split `arguments` before the first positional argument."""
    index = 0
    while index < len(arguments) and arguments[index].startswith("-"):
        index += 2 if arguments[index] in options_with_value else 1
    return arguments[:index], arguments[index:]


def replace_arguments(command: ShellCommand, arguments: Sequence[str]) -> ShellCommand:
    """Return `command` with `arguments`. Only the globs that it left unquoted stay unquoted."""
    globs = set(filter(GLOB_PATTERN.fullmatch, command.text.split()))
    words = (argument if argument in globs else shlex.quote(argument) for argument in arguments)
    return replace(command, arguments=tuple(arguments), text=" ".join(words))


def get_tool_arguments(command: ShellCommand) -> tuple[str, ...]:
    """Return the arguments of `command` without a leading `python`, its options and `-m`."""
    if command.program != "python":
        return command.arguments
    return tuple(split_leading_options(command.arguments[1:], ("-W", "-X"))[1]) or ("python",)
