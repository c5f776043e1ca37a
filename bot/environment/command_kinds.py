"""Classifies the commands of CI steps and Makefiles: tests, installs and builds."""

import re

from bot.environment.rewriting import is_rewriting_command
from bot.environment.shell import ShellCommand

# The language of a test command that no module in `languages` knows, such as `mix test`.
OTHER_LANGUAGE = "other"
# The language of a script or a make target, which can run anything.
ANY_LANGUAGE = "any"
LAUNCHER_PATTERN = re.compile(
    r"((uv|poetry|pdm|pipenv|pipx|coverage) run|uvx|npx|bunx|(bundle|composer|npm|pnpm|yarn) exec"
    r"|xvfb-run|timeout \d+\w?|python[\d.]*|(ba)?sh|c8|nyc)"
    r"(( --?(with|group|extra|python|from|source|W|X) \S+)| -\S+)* "
)
TEST_PATTERNS_BY_LANGUAGE = frozendict(
    python=r"py\.?test|unittest|tox|nox|(manage\.py|django(-admin)?|setup\.py|hatch) test"
    r"|(hatch run|pdm run|poe)( [+-]\S+)* \S*(test|cov)\S*|(run_?)?tests?\.py",
    node=r"(npm|pnpm|yarn|bun)( -\S+)*( run)? (\S+:|vi)?(test|unit|cov|jest)\S*"
    r"|jest|vitest|mocha|ava|node( -\S+)* --test",
    go=r"go test|gotestsum|ginkgo",
    rust=r"cargo( \+\S+)? (test|nextest|llvm-cov)",
    maven=r"mvnw?(?!.*(skipTests|test\.skip)) (.* )?(test|verify|package|install)",
    gradle=r"gradlew? (.* )?(\S*[tT]est|check|build)",
    ruby=r"rspec|rake$|(rake|rails) (.* )?(test|spec)\S*",
    cmake=r"ctest",
    other=r"(mix|dotnet|swift|zig|zig build|cabal|stack|dart|flutter|deno|meson|ninja|lein|sbt"
    r"|composer|composer run(-script)?|dune|nimble|gleam|bazel|bazelisk)( -C \S+)? (run)?test\S*"
    r"|phpunit|pest|prove|bats|busted|shellspec|crystal spec|rebar3 (eunit|ct)",
    any=r"(make|just|task) (.* )?(check|ci|coverage|(\S*[_-])?(unit)?tests?([_-]\S*)?)"
    r"|(run[_-]?)?tests?(?= -|$)|(run[_-]?)?tests?([_-]\w+)?\.(ba)?sh",
)
TEST_SCRIPT_PATTERN = re.compile(r"(\./)?tests?/run[\w-]*(\.sh)?")
INSTALL_PATTERN = re.compile(
    r"(pip3?|uv( pip| tool| python)?|pipx|pipenv|poetry|pdm|npm|pnpm|yarn|bun|bundle|gem|composer"
    r"|cargo|go( mod)?|mix|dotnet( tool)?|luarocks|opam|shards|nimble|cabal|deno|(dart|flutter) pub"
    r"|swift package)( -\S+)* (install|i|ci|add|require|sync|update|fetch|download|get"
    r"|restore|resolve|deps\.get|local\.\w+|cache)( |$)|(cpanm|(yarn|bundle)( -\S+)*$)"
)
BUILD_PATTERN = re.compile(
    r"(make(?!.* (un)?install)|cmake(?! --install)|ninja|meson (setup|compile)|configure|autoreconf"
    r"|(autogen|bootstrap|build)(\.sh)?|mkdir|cp|chmod|g?cc|g\+\+|clang(\+\+)?|Makefile\.PL"
    r"|perl (Makefile|Build)\.PL|\S+( run)? (build|compile))( |$)"
)
# They need root, a container engine or CI's own variables.
UNAVAILABLE_TEXT_PATTERN = re.compile(r"\b(docker|podman|sudo)\b|\$\{?(GITHUB|RUNNER)_")


def strip_launchers(command: ShellCommand) -> str:
    """Return `command` without its directory and launchers: "pytest -q" for `uv run pytest -q`."""
    text = " ".join(command.arguments)
    while True:
        program, separator, arguments = text.partition(" ")
        text = program.rpartition("/")[2] + separator + arguments
        if not (launcher := LAUNCHER_PATTERN.match(text)):
            return text
        text = text[launcher.end() :]


def get_test_language(command: ShellCommand) -> str:
    """Return the language whose tests `command` runs, or "" if it is not a test command."""
    is_builtin = command.arguments[0] == "test"
    if is_builtin or not {"--version", "--help", "--notest"}.isdisjoint(command.arguments):
        return ""
    if TEST_SCRIPT_PATTERN.fullmatch(command.arguments[0]):
        return ANY_LANGUAGE
    text = strip_launchers(command)
    patterns = TEST_PATTERNS_BY_LANGUAGE.items()
    return next((name for name, pattern in patterns if re.match(f"({pattern})( |$)", text)), "")


def is_install_command(command: ShellCommand) -> bool:
    return bool(INSTALL_PATTERN.match(strip_launchers(command)))


def is_build_command(command: ShellCommand) -> bool:
    return bool(BUILD_PATTERN.match(strip_launchers(command))) and not get_test_language(command)


def is_reusable_command(command: ShellCommand) -> bool:
    """Return whether `command` can be copied out of its script into a config."""
    return not (
        command.is_conditional
        or UNAVAILABLE_TEXT_PATTERN.search(command.text)
        or re.search(r"\$(?!\(nproc\)|\{?(PWD|HOME)\b)", command.text)
        or is_rewriting_command(command.text)
    )
