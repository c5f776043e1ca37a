"""Classifies a simple command by its program, and by the name of the script that contains it."""

import posixpath
import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

from bot.environment.rewriting import is_rewriting_command
from bot.environment.shell import ShellCommand


class Role(Enum):
    TEST = auto()
    BUILD = auto()
    LINT = auto()
    # Unit tests run without it: coverage, end-to-end tests, benchmarks, a task runner.
    OPTIONAL = auto()
    UNKNOWN = auto()
    # It rewrites files, never exits, runs only some tests, or needs a browser or the network.
    UNSUPPORTED = auto()


def _assign_role(role: Role, programs: str) -> dict[str, Role]:
    return dict.fromkeys(programs.split(), role)


ROLE_BY_PROGRAM = frozendict(
    _assign_role(Role.TEST, "jest vitest mocha _mocha ava tap tape uvu jasmine qunit borp lab")
    | _assign_role(Role.TEST, "bnt poku rstest ts-mocha cucumber-js japa")
    | _assign_role(Role.LINT, "eslint xo standard semistandard ts-standard oxlint biome jshint")
    | _assign_role(Role.LINT, "tslint stylelint prettier oxfmt dprint markdownlint cspell knip")
    | _assign_role(Role.LINT, "tsd tstyche flow publint attw size-limit svelte-check sherif")
    | _assign_role(Role.BUILD, "tsc tsgo vue-tsc babel rollup webpack esbuild tsup tsdown unbuild")
    | _assign_role(Role.UNSUPPORTED, "playwright cypress karma wdio testcafe nightwatch testem")
    | _assign_role(Role.UNSUPPORTED, "web-test-runner wtr airtap zuul playwright-test detox")
    | _assign_role(Role.UNSUPPORTED, "nodemon docker docker-compose deno curl wget dtslint")
    | _assign_role(Role.UNSUPPORTED, "codecov coveralls start-server-and-test automd pnpx")
)
# The first pattern that matches a script's name, or a program's subcommand, applies.
ROLE_BY_NAME_PATTERN = frozendict(
    {
        r"e2e|bench|perf\b|smoke": Role.OPTIONAL,
        r"^(?!test).*(build|compile|bundle|prepare|generate|codegen|migrate)": Role.BUILD,
        r"\b(lint|format|fmt|prettier|typ(es?|ings?|escript)(\b|check)|tsc?\b|size)": Role.LINT,
    }
)
# Their arguments are never programs.
SHELL_UTILITIES = frozenset(
    {"echo", "test", "[", "rm", "rimraf", "cp", "mv", "mkdir", "cat", "grep"}
)
NO_OP_PROGRAMS = frozenset({"echo", "exit", "true", "false", "test", "["})
SCRIPT_INTERPRETERS = frozenset({"node", "tsx", "ts-node", "babel-node", "bun"})
TEST_PATH_PATTERN = re.compile(r"(^|[/._-])(tests?|specs?)([/._-]|$)")
COVERAGE_PROGRAMS = frozenset({"c8", "nyc"})
COVERAGE_OPTION_PATTERN = re.compile(
    r"--(coverage(?!=false)(\.\S+=.*|\.enabled|=true)?|experimental-test-coverage|test-coverage-.*=.*)"
)
INTERACTIVE_OPTION_PATTERN = re.compile(r"--(watch(All)?(=true)?|ui|inspect-brk)")
# These select tests by the git history or by CI's matrix, or run them in a browser.
UNSUPPORTED_ARGUMENT_PATTERN = re.compile(
    r"affected(:.*)?|--(affected|since|changed|onlyChanged|changedSince|shard|browser(?!\S*=false))"
    r"([=.].*)?|--filter=.*\[.*\].*"
)
NETWORK_COMMAND_PATTERN = re.compile(
    r"(npm|pnpm|yarn|bun)( -\S+)* (install|i|ci|add|audit|publish|dlx)\b.*|yarn( -\S+)*"
    r"|(npx|bunx)( -\S+)* \S+@.*"
)
WATCH_COMMAND_PATTERN = re.compile(r"\b(vitest (watch|dev)|(mocha|vitest|ava|tsc) (.* )?-w)( |$)")


def classify_name(name: str) -> Role | None:
    patterns = ROLE_BY_NAME_PATTERN.items()
    return next((role for pattern, role in patterns if re.search(pattern, name)), None)


def classify_command(command: ShellCommand, script_role: Role | None) -> Role:
    """Return the role of `command` in a script whose name implies `script_role`."""
    role = _classify_program(command.arguments)
    if role == Role.UNSUPPORTED or is_unsupported(command) or is_rewriting_command(command.text):
        return Role.UNSUPPORTED
    # These are left out when a script is split, which loses its conditions.
    is_control_flow = command.program in NO_OP_PROGRAMS or command.is_conditional
    if "--version" in command.arguments or (is_control_flow and role == Role.UNKNOWN):
        return Role.OPTIONAL
    return role if (role, script_role) == (Role.TEST, Role.BUILD) else script_role or role


def is_unsupported(command: ShellCommand) -> bool:
    """Return whether the arguments of `command` make it unusable as a check."""
    text = " ".join(command.arguments)
    return bool(
        NETWORK_COMMAND_PATTERN.fullmatch(text)
        or WATCH_COMMAND_PATTERN.search(text)
        or any(map(INTERACTIVE_OPTION_PATTERN.fullmatch, command.arguments))
        or any(map(UNSUPPORTED_ARGUMENT_PATTERN.fullmatch, command.arguments))
    )


def strip_runner_options(words: Sequence[str]) -> list[str]:
    """Return a test runner's command without coverage and without watch mode."""
    programs = [_get_program_name(word) for word in words]
    # `nyc --require` can load the compiler that the tests need.
    if COVERAGE_PROGRAMS.intersection(programs[:2]) and not _has_preload(words, programs):
        words = words[_find_runner_index(programs) :]
    patterns = (COVERAGE_OPTION_PATTERN, INTERACTIVE_OPTION_PATTERN)
    # An option that a number follows has a value, as in `--coverage 100`.
    return [
        word
        for word, next_word in pairwise([*words, ""])
        if next_word.isdecimal() or not any(pattern.fullmatch(word) for pattern in patterns)
    ]


def _has_preload(words: Sequence[str], programs: Sequence[str]) -> bool:
    return any(word.startswith("--require") for word in words[: _find_runner_index(programs)])


def _find_runner_index(programs: Sequence[str]) -> int:
    indexes = (
        index
        for index, program in enumerate(programs)
        if program in SCRIPT_INTERPRETERS or ROLE_BY_PROGRAM.get(program) == Role.TEST
    )
    return next(indexes, 0)


def _classify_program(arguments: Sequence[str]) -> Role:
    # Any argument can be the program, since wrappers such as `npx` and `dotenv` precede it.
    programs = [_get_program_name(argument) for argument in arguments]
    if programs[0] in SHELL_UTILITIES:
        return Role.UNKNOWN
    if role := next(filter(None, map(ROLE_BY_PROGRAM.get, programs)), None):
        is_type_check = role == Role.BUILD and "--noemit" in map(str.lower, arguments)
        return Role.LINT if is_type_check else Role.OPTIONAL if "bench" in arguments else role
    if SCRIPT_INTERPRETERS.intersection(programs) and any(map(TEST_PATH_PATTERN.search, arguments)):
        return Role.TEST
    # As in `react-scripts test`, `next lint` and `npx prisma generate`.
    subcommands = [argument for argument in arguments[1:3] if re.fullmatch(r"\w[\w:-]*", argument)]
    if any(re.fullmatch(r"tests?(:unit)?|specs", subcommand) for subcommand in subcommands):
        return Role.TEST
    return next(filter(None, map(classify_name, subcommands)), Role.UNKNOWN)


def _get_program_name(argument: str) -> str:
    """Return the name of the program if `argument` is a bare name, or a path in node_modules."""
    if "node_modules/" in argument or "yarn bin" in argument:
        return re.sub(r"\.[cm]?js$", "", posixpath.basename(argument))
    return argument
