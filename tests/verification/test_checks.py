"""Checks that run in the real sandbox."""

import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from bot.cancellation import CancellationError, CancellationToken
from bot.runtime.channels import EventSource
from bot.verification.events import CommandRecorded
from tests.support.fake_model import call_bash
from tests.support.samples import make_config, make_step

VERIFY_NODE = {"type": "verify", "id": "verify"}
# A test runner that reports one passing test for each line of the file $CASES.
TEST_RUNNER = "{ echo '<s>'; sed 's|.*|<testcase/>|' $CASES; echo '</s>'; } > $PROOFBOT_JUNIT"
BUILD_THEN_TEST = {"build": "cp tests/cases cases.out", "tests": f"CASES=cases.out; {TEST_RUNNER}"}


def run_with_checks(local_runner, *steps, **checks):
    local_runner.commit_files(
        {".gitignore": "*.out\n", "tests/cases": "a\nb\n"} | make_config(checks=checks)
    )
    return local_runner.run_recipe(*steps or [VERIFY_NODE])


def list_exit_codes(report):
    return [(record.name, record.exit_code) for record in report.records]


def test_each_check_runs_once_in_strict_shell_on_restored_tree(local_runner):
    report = run_with_checks(
        local_runner,
        VERIFY_NODE,
        VERIFY_NODE | {"id": "again"},
        lines="false\ntrue",
        pipe="false | cat",
        mutating="rm -r tests; touch stray",
        clean={"run": "[[ $CI = true && -e cases && ! -e ../stray ]]", "cwd": "tests"},
    )
    assert list_exit_codes(report) == [("lines", 1), ("pipe", 1), ("mutating", 0), ("clean", 0)]


def test_timed_out_check_requests_changes(local_runner):
    report = run_with_checks(local_runner, slow={"run": "sleep 60", "timeoutSec": 1})
    assert report.verdict == "CHANGES_REQUESTED"
    assert "timed out" in report.reasons[0]


def test_check_passing_on_retry_is_noted_as_flaky(local_runner):
    report = run_with_checks(local_runner, tests={"run": "! mkdir ~/once || exit 1", "retries": 3})
    assert report.verdict == "APPROVED"
    assert "passed on attempt 2" in report.notes[0]


@pytest.mark.parametrize("check", ["true $PROOFBOT_JUNIT", {"run": "true", "cwd": "absent"}])
def test_check_without_report_or_directory_is_unverified(local_runner, check):
    assert run_with_checks(local_runner, tests=check).verdict == "UNVERIFIED"


def test_moved_file_selects_checks_for_both_paths(local_runner, fake_model):
    fake_model.set_script("code", [call_bash("mv tests moved")])
    checks = {name: {"run": "true", "paths": [f"{name}/**"]} for name in ("tests", "moved", "web")}
    assert list_exit_codes(run_with_checks(local_runner, make_step("code"), **checks)) == [
        ("tests", 0),
        ("moved", 0),
    ]


def test_failing_on_base_lists_only_preexisting_failures(local_runner, fake_model):
    fake_model.set_script("code", [call_bash("echo c > tests/cases")])
    checks = {"build": BUILD_THEN_TEST["build"], "new": "grep a cases.out", "old": "false"}
    assert run_with_checks(local_runner, make_step("code"), **checks).failing_on_base == ("old",)


@pytest.mark.parametrize(("cases", "expected_verdict"), [("a", "UNVERIFIED"), ("a c", "APPROVED")])
def test_agent_test_edits_are_unverified_if_test_count_drops(
    local_runner, fake_model, cases, expected_verdict
):
    fake_model.set_script(
        "code", [call_bash(f"printf '%s\\n' {cases} > tests/cases; touch tests/new")]
    )
    report = run_with_checks(local_runner, make_step("code"), **BUILD_THEN_TEST)
    assert report.verdict == expected_verdict
    assert report.notes == ("An agent edited existing tests: `tests/cases`.",)


def test_user_changes_to_tests_or_protected_files_are_approved(local_runner):
    local_runner.commit_files(
        {"cases": "a\nb\n"} | make_config(checks={"tests": f"CASES=cases; {TEST_RUNNER}"})
    )
    local_runner.run_git("checkout", "-qb", "feature")
    local_runner.commit_files({"cases": "a\n", ".github/CODEOWNERS": ""})
    assert local_runner.run_recipe(VERIFY_NODE).verdict == "APPROVED"


def test_resumed_run_rebuilds_output_of_passed_check(local_runner):
    cancel, exit_stack = CancellationToken(), ExitStack()

    def cancel_on_record(_run_id, event):
        if isinstance(event, CommandRecorded):
            cancel.request_cancellation()

    class CancellingChannel(EventSource):
        def has_pending_events(self, journal):
            return False

        def ingest_events(self, journal):
            exit_stack.enter_context(journal.register_listener(cancel_on_record))

    local_runner.commit_files(
        {".gitignore": "*.out\n", "tests/cases": "a\n"} | make_config(checks=BUILD_THEN_TEST)
    )
    local_runner.start_run(VERIFY_NODE)
    with exit_stack, pytest.raises(CancellationError):
        local_runner.advance_run(cancel, channels=[CancellingChannel()])
    assert list_exit_codes(local_runner.report) == [("build", 0)]
    assert list_exit_codes(local_runner.advance_run()) == [("build", 0), ("tests", 0)]


def test_later_verify_node_rebuilds_output_of_earlier_check(local_runner):
    nodes = [VERIFY_NODE | {"id": name, "checks": [name]} for name in BUILD_THEN_TEST]
    assert list_exit_codes(run_with_checks(local_runner, *nodes, **BUILD_THEN_TEST)) == [
        ("build", 0),
        ("tests", 0),
    ]


def test_check_reaches_database_only_through_configured_port(local_runner, postgres_url):
    query = f"psql {postgres_url} -Atc 'SELECT 6 * 7'"
    for ports, is_reachable in (([], False), ([urlsplit(postgres_url).port], True)):
        local_runner.commit_files(make_config(checks={"query": query}, ports=ports))
        (record,) = local_runner.run_recipe(VERIFY_NODE).records
        assert (record.output == "42\n") == is_reachable


@pytest.mark.parametrize("backend", ["none", "sandbox-runtime"])
def test_run_is_approved_on_other_sandbox_backends(local_runner, backend):
    if backend != "none" and not shutil.which("srt", path=local_runner.env["PATH"]):
        pytest.skip("sandbox-runtime is not installed")
    checks = {"tests": f"test -e installed; CASES=cases; {TEST_RUNNER}"}
    local_runner.commit_files(make_config(setup=["touch installed"], checks=checks) | {"cases": ""})
    (local_runner.root / "script.yaml").write_text(
        "code: [bash: echo a > cases; git commit -qam Work]"
    )
    options = ["--json", "--rehearse", "../script.yaml", *["--no-sandbox"] * (backend == "none")]
    result = local_runner.run_cli(
        "run",
        local_runner.write_recipe(make_step("code")),
        *options,
        env={"PROOFBOT_SANDBOX": backend},
    )
    assert result.json["verdict"] == "APPROVED"
    commit = local_runner.run_git("show", "--format=%s", "--name-only", result.json["branch"])
    assert commit == "Work\n\ncases"
