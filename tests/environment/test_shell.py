"""Static analysis of shell scripts and Makefiles."""

import pytest

from bot.environment.command_kinds import get_test_language, is_reusable_command
from bot.environment.makefile import read_make_targets
from bot.environment.rewriting import is_rewriting_command
from bot.environment.shell import split_commands
from tests.environment.projects import build_project


@pytest.mark.parametrize(
    ("script", "expected_texts"),
    [
        ("a 1 && b 2 || c; d | e", ["a 1", "b 2", "c", "d", "e"]),
        ("a \\\n  1 # b\n# c", ["a 1"]),
        ("a 'x && y' \"$(b; c)\" $(d | e)", ["a 'x && y' \"$(b; c)\" $(d | e)"]),
        ("sudo X=1 a >log 2>&1 <input", ["a"]),
        ("cat <<EOF\nb\nEOF\nc", ["cat", "c"]),
        ("for x in a b; do c; done", ["c"]),
        ("a 'unclosed", ["a 'unclosed"]),
    ],
)
def test_split_commands_returns_simple_commands(script, expected_texts):
    assert [command.text for command in split_commands(script)] == expected_texts


def test_split_commands_follows_cd():
    commands = split_commands("a; cd web/src; b; cd ..; c")
    assert [str(command.cwd) for command in commands] == [".", "web/src", "web"]


def test_split_commands_keeps_only_exported_variables():
    commands = split_commands("A=1; export B='x y'; if c; then export D=1; fi; E=2 f; g")
    assert [command.env for command in commands[1:]] == [{"B": "x y", "E": "2"}, {"B": "x y"}]


@pytest.mark.parametrize(
    "script",
    [
        "eslint --fix .",
        "biome lint --write --unsafe",
        "npx prettier -w .",
        "mypy && .venv/bin/black .",
        "ruff format",
        "cargo fmt --all",
        "npm run lint:fix",
        "bundle exec rubocop -A",
        "jest -u",
    ],
)
def test_rewriting_command_is_recognized(script):
    assert is_rewriting_command(script)


@pytest.mark.parametrize(
    "script",
    ["black --check .", "cargo fmt -- --check", "npm test -w web", "biome format .", "ruff check"],
)
def test_read_only_command_is_not_rewriting(script):
    assert not is_rewriting_command(script)


@pytest.mark.parametrize(
    ("script", "expected_language"),
    [
        ("uv run --with six python -m pytest -q", "python"),
        ("pnpm run test:unit", "node"),
        ("./mvnw -B verify", "maven"),
        ("bundle exec rake", "ruby"),
        ("vendor/bin/phpunit", "other"),
        ("make -j2 check", "any"),
        ("bash scripts/test.sh", "any"),
        ("mvn package -DskipTests", ""),
        ("pip install pytest", ""),
        ("tox --version", ""),
        ("test -f file", ""),
    ],
)
def test_get_test_language_recognizes_runner(script, expected_language):
    assert get_test_language(split_commands(script)[0]) == expected_language


@pytest.mark.parametrize(
    "script", ["make $TARGET", "docker run tests", "if true; then make; fi", "cargo fmt"]
)
def test_command_that_depends_on_ci_or_rewrites_is_not_reusable(script):
    assert not is_reusable_command(split_commands(script)[-1])


def test_make_target_includes_prerequisites_and_variables():
    makefile = (
        "GO := go\n.PHONY: test\ntest: vet ## Help\n\t@$(GO) test \\\n$$PACKAGE\n\n"
        "vet: test\n\t-go vet\n"
    )
    targets = read_make_targets(build_project({"Makefile": makefile}))
    assert targets["test"] == "go vet\ngo test  $PACKAGE"
    assert list(targets) == ["test", "vet"]
