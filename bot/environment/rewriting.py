"""Recognizes commands that rewrite files, which are never proposed as checks."""

import posixpath
import re

from bot.environment.shell import split_commands

REWRITING_OPTION_PATTERN = re.compile(
    r"--(fix|fix-only|write|apply(-unsafe)?|in-?place|auto-?correct(-all)?|bless"
    r"|update-?snapshots?|snapshot-update)(=true)?",
    re.IGNORECASE,
)
# Short options mean something else to other programs: `npm -w` selects a workspace.
REWRITING_ARGUMENTS_BY_PROGRAM = frozendict(
    dict.fromkeys(("prettier", "gofmt", "gofumpt", "goimports", "shfmt", "codespell"), ("-w",))
    | dict.fromkeys(("clang-format", "autopep8", "autoflake", "yapf", "sed"), ("-i",))
    | dict.fromkeys(("jest", "vitest"), ("-u", "--update"))
    | {"rubocop": ("-a", "-A", "-x"), "cargo": ("fix",), "go": ("fmt", "fix", "generate")}
)
# Formatters, and targets named after them, rewrite files unless an option says otherwise.
FORMATTER_PATTERN = re.compile(
    r"black|isort|pyupgrade|rustfmt|oxfmt|fmt|format|([\w-]+[:-])?fix|spotless:?[aA]pply|tidy"
)
READ_ONLY_OPTION_PATTERN = re.compile(r"--?(check(-only)?|diff|dry-run|list-different|c)(=.*)?")


def is_rewriting_command(script: str) -> bool:
    """Return whether a command in `script` is known to change source files."""
    return any(_has_rewriting_arguments(command.arguments) for command in split_commands(script))


def _has_rewriting_arguments(arguments: tuple[str, ...]) -> bool:
    if any(map(REWRITING_OPTION_PATTERN.fullmatch, arguments)):
        return True
    names = [posixpath.basename(arguments[0]), *arguments[1:]]
    for index, name in enumerate(names):
        later_arguments = names[index + 1 :]
        if set(REWRITING_ARGUMENTS_BY_PROGRAM.get(name, ())).intersection(later_arguments):
            return True
        # Biome only reports without --write, and `--output format` names no formatter.
        previous_name = names[index - 1] if index else ""
        is_subcommand = previous_name != "biome" and not previous_name.startswith("--")
        if is_subcommand and FORMATTER_PATTERN.fullmatch(name):
            return not any(map(READ_ONLY_OPTION_PATTERN.fullmatch, later_arguments))
    return False
