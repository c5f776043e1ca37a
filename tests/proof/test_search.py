"""The selection among candidates, with proofs that are derived from the commands' text."""

from datetime import datetime
from pathlib import PurePosixPath

import pytest
import yaml

from bot.config.settings import Service
from bot.environment.candidate import Candidate, DetectedProject, Linter, ProjectSettings
from bot.environment.config_file import render_config
from bot.proof.report import format_selection, list_omitted_configs
from bot.proof.results import CheckProof, Proof
from bot.proof.search import select_config
from bot.verification.results import CommandRecord, TestCounts

COMMITTED_AT = datetime.fromisoformat("2026-05-15T01:30:00+02:00")


def prove_by_text(config, _origin):
    """A test command is "PASSED FAILED". Any other command fails if it starts with "false".

    Version 0 of a tool and memcached cannot be installed. A dependency cutoff fixes every test.
    """
    if tool := next((tool for tool in config.tools if tool.endswith(("=0", "memcached"))), None):
        return Proof(
            config, setup_failure=CommandRecord("setup", "setup", f"install {tool}", "", 1)
        )
    if failing_command := next((text for text in config.setup if text.startswith("false")), None):
        return Proof(config, setup_failure=CommandRecord("setup", "setup", failing_command, "", 1))
    check_proofs = []
    for check in config.checks:
        has_failed, counts = check.run.startswith("false"), None
        status = "failed" if has_failed else "proved"
        if check.run[0].isdigit():
            counts = TestCounts(*map(int, check.run.split()), 0, ("test_total",))
            if {"UV_EXCLUDE_NEWER", "npm_config_before"} & config.env.keys():
                counts = TestCounts(counts.executed, 0, 0)
            status = "failing-tests" if counts.failed else status
        record = CommandRecord("check", check.name, check.run, "", int(has_failed), tests=counts)
        check_proofs.append(CheckProof(record, check.name.endswith("tests"), status))
    return Proof(config, checks=tuple(check_proofs))


def select_by_text(projects):
    return select_config(projects, prove_by_text, COMMITTED_AT)


def make_project(*candidates, directory="."):
    return DetectedProject("python", PurePosixPath(directory), ProjectSettings(candidates))


@pytest.mark.parametrize(
    ("commands", "expected_command"),
    [
        (["5 0", "9 0"], "5 0"),
        (["false", "5 0"], "5 0"),
        (["4 1", "5 0"], "5 0"),
        (["4 1", "4 0"], "4 1"),
        (["1 4", "4 1", "false"], "4 1"),
    ],
)
def test_selection_prefers_passing_candidate_that_omits_no_test(commands, expected_command):
    project = make_project(*(Candidate("CI", command) for command in commands))
    assert select_by_text([project]).proof.config.checks[0].run == expected_command


def test_failing_linters_become_comments_without_their_setup():
    linters = (
        Linter("lint", "true", ("install lint",)),
        Linter("types", "false\x85checks: {}", ("install types",)),
        Linter("hooks", "true", ("false hooks",)),
    )
    selection = select_by_text([make_project(Candidate("CI", "5 0", linters=linters))])
    text = render_config(selection.proof.config, list_omitted_configs(selection))
    assert yaml.safe_load(text) == {
        "setup": ["install lint"],
        "checks": {"lint": "true", "tests": "5 0"},
        "protect": [".github/**", ".kiro/**"],
    }
    assert "# Omitted: `types` failed with exit code 1" in text
    assert "# Omitted: `hooks` could not be installed." in text


def test_linter_is_not_kept_without_proved_tests():
    project = make_project(Candidate("CI", "false", linters=(Linter("lint", "true"),)))
    selection = select_by_text([project])
    assert selection.proof is None
    assert "The config has no check" in format_selection(selection, [])


def test_projects_are_merged_and_a_failing_one_is_reported():
    projects = [
        make_project(Candidate("CI", "5 0", tools=("python=3.14",)), directory="api"),
        make_project(Candidate("CI", "2 0", tools=("python=3.13", "jq")), directory="cli"),
        make_project(Candidate("CI", "false"), directory="web"),
    ]
    selection = select_by_text(projects)
    config = selection.proof.config
    assert [(check.name, check.cwd) for check in config.checks] == [
        ("api-tests", "api"),
        ("cli-tests", "cli"),
    ]
    assert config.tools == ("python=3.14", "jq")
    assert not selection.is_proved
    assert "`web-tests` failed" in format_selection(selection, [])


def test_failed_setup_is_not_repeated_with_the_same_tools():
    project = make_project(
        Candidate("first", "1 0", ("false",)),
        Candidate("same setup", "2 0", ("false", "more")),
        Candidate("other tools", "3 0", ("false",), tools=("python=3.14",)),
    )
    [proofs] = select_by_text([project]).failed_projects
    assert [proof.config.checks[0].run for proof in proofs] == ["1 0", "3 0"]


@pytest.mark.parametrize(
    ("setup_command", "test_command", "expected_env"),
    [
        ("uv pip install -e .", "4 1", {"UV_EXCLUDE_NEWER": "2026-05-14T23:30:00Z"}),
        ("npm install", "4 1", {"npm_config_before": "2026-05-14T23:30:00Z"}),
        ("uv pip install -e .", "5 0", {}),
        ("uv sync --frozen", "4 1", {}),
        ("npm install --global pnpm@11", "4 1", {}),
    ],
)
def test_cutoff_applies_only_to_unlocked_install_that_fails(
    setup_command, test_command, expected_env
):
    project = make_project(Candidate("CI", test_command, (setup_command,)))
    assert select_by_text([project]).proof.config.env == expected_env


def test_cutoff_applies_to_best_candidate_and_is_reported():
    setup = ("npm install",)
    project = make_project(Candidate("CI", "1 4", setup), Candidate("npm", "4 1", setup))
    assert select_by_text([project]).origins == [
        "npm, with no dependency released after 2026-05-14"
    ]


def test_only_optional_requirements_that_fail_are_omitted():
    redis, memcached = Service("redis", "redis"), Service("cache", run="memcached -v", port=11211)
    tools, setup = ("redis=0", "memcached", "jq"), ("false browser", "true")
    candidate = Candidate(
        "CI",
        "5 0",
        setup,
        tools=tools,
        services=(redis, memcached),
        optional_requirements=frozenset((*tools, *setup)),
    )
    config = select_by_text([make_project(candidate)]).proof.config
    assert (config.tools, config.setup, config.services) == (("jq",), ("true",), (redis,))


def test_required_tool_that_fails_is_not_omitted():
    assert select_by_text([make_project(Candidate("CI", "5 0", tools=("go=0",)))]).proof is None
