"""`proofbot doctor`, and the parser that finds the executables of checks."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.environment.executables import parse_executable_names
from tests.support.cli_process import API_KEY, find_free_port

CONFIG_PATH = ".github/proofbot.yml"


def run_doctor(cli_process, **env):
    """Return the exit code, and "STATUS: DETAIL" by component. An empty key skips the SDK."""
    result = cli_process.run_cli("doctor", env={"ANTHROPIC_API_KEY": "", **env})
    lines = re.findall(r"^(ok|warn|fail) +(\w+) +(.*)", result.stdout, re.M)
    return result.exit_code, {
        component: f"{status}: {detail}" for status, component, detail in lines
    }


def test_doctor_passes_after_init(cli_process):
    cli_process.commit_files(
        {CONFIG_PATH: "checks: {tests: git --version}\nmodel: claude-opus-5-6\n"}
    )
    cli_process.run_cli("init", "--action", "acme/proofbot@v1")
    exit_code, results = run_doctor(cli_process, ANTHROPIC_API_KEY=API_KEY)
    assert exit_code == 0
    assert [line.partition(":")[0] for line in results.values()] == ["ok"] * 8
    assert "claude-opus-5-6" in results["model"]


def test_doctor_reports_every_missing_dependency(cli_process):
    (cli_process.home / "file").touch()
    exit_code, results = run_doctor(
        cli_process, PATH=str(cli_process.home), PROOFBOT_HOME=str(cli_process.home / "file/state")
    )
    assert exit_code == 1
    assert re.match("fail.*bwrap", results["sandbox"])
    assert re.match("fail.*install git", results["git"])
    assert re.match("fail.*PROOFBOT_HOME", results["state"])
    assert re.match("fail.*ANTHROPIC_API_KEY", results["model"])


def test_outdated_git_is_reported_before_run_starts(cli_process):
    cli_process.commit_files({CONFIG_PATH: "checks: {tests: git --version}\n"})
    old_git = cli_process.home / "old/git"
    old_git.parent.mkdir()
    version_override = '[ "$1" != --version ] || exec echo git version 2.34.1'
    old_git.write_text(f'#!/bin/sh\n{version_override}\nexec {shutil.which("git")} "$@"\n')
    old_git.chmod(0o755)
    search_path = f"{old_git.parent}:{cli_process.env['PATH']}"
    assert re.match(
        "fail.*2.38 or later.*2.34.1", run_doctor(cli_process, PATH=search_path)[1]["git"]
    )
    result = cli_process.run_cli("run", "verify", env={"PATH": search_path})
    assert result.exit_code == 2
    assert "2.38 or later" in result.text


def test_doctor_reports_line_of_config_error(cli_process):
    cli_process.commit_files({CONFIG_PATH: "\nchekcs: {}\n"})
    assert run_doctor(cli_process)[1]["config"].startswith(f"fail: {CONFIG_PATH}:2:")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("checks: {tests: cd web && absent-tool}", "fail.*absent-tool"),
        ("{setup: [absent-tool], checks: {tests: 'true'}}", "fail.*absent-tool"),
        ("{setup: ['true'], checks: {tests: absent-tool}}", "warn.*absent-tool"),
        ("{}", "warn.*Add `checks`"),
    ],
)
def test_doctor_reports_executables_missing_from_sandbox(cli_process, config, expected):
    cli_process.commit_files({CONFIG_PATH: config})
    assert re.match(expected, run_doctor(cli_process)[1]["checks"])


def test_doctor_reports_outdated_workflow_sections(cli_process):
    cli_process.commit_files({"README.md": ""})
    cli_process.run_cli("init", "--no-verify")
    lint_workflow = {".github/workflows/lint.yml": "name: Lint\non: push\n"}
    cli_process.commit_files(
        lint_workflow | {CONFIG_PATH: "triggers: {labels: {robot: implement}}"}
    )
    assert re.match(
        "warn.*on.workflow_run, the job's condition", run_doctor(cli_process)[1]["workflow"]
    )


@pytest.mark.parametrize(
    ("script", "expected_names"),
    [
        ("CI=true npm test && .venv/bin/ruff check | tee 'a; b'", ["npm", "tee"]),
        ("if make \\\n  all; then go test; fi\ncargo test 2>&1", ["make", "go", "cargo"]),
        ("npm i && PATH=~/node/bin:$PATH pnpm test", ["npm"]),
        ("python3 - <<END\nimport os\nEND", ["python3"]),
    ],
)
def test_parse_executable_names_returns_command_names(script, expected_names):
    assert parse_executable_names(script) == expected_names


@given(st.text("ab $`'\"\\\n;&|()<=-#"))
def test_parse_executable_names_returns_no_shell_metacharacters(script):
    assert all(re.fullmatch("[ab][ab-]*", name) for name in parse_executable_names(script))


def test_doctor_fails_for_unreachable_model_api(cli_process):
    cli_process.commit_files({"README.md": ""})
    unreachable_url = f"http://127.0.0.1:{find_free_port()}"
    exit_code, results = run_doctor(
        cli_process, ANTHROPIC_API_KEY=API_KEY, ANTHROPIC_BASE_URL=unreachable_url
    )
    assert exit_code == 1
    assert re.match("fail.*connection failed", results["model"])
