"""The proof of a given config, through `doctor --prove`."""

import pytest

from bot.cli.proof import prove_existing_config
from bot.config.settings import Check
from bot.proof.fault_injection import FAULT_MESSAGE, list_source_files, mentions_fault
from tests.proof.samples import TEST_COMMAND, make_test_file
from tests.support.samples import make_config

FORGED_REPORT = "echo '<testsuite><testcase/></testsuite>' > $PROOFBOT_JUNIT"
FINAL_NEWLINE_LINTER = 'test -z "$(tail -qc1 *.py)"'
COPY_COMMAND = "mkdir ~/lib && cp shop.py tests.py ~/lib"
STALE_COPY_COMMAND = "mkdir ~/lib && echo TOTAL=3 > ~/lib/shop.py && cp tests.py ~/lib"
# Fails on broken source, without any output about the fault.
UNRELATED_FAILURE = "grep -q TOTAL shop.py || exit 126"
SERVER = "python3 -m http.server --bind 127.0.0.1 8000"


@pytest.mark.parametrize(
    ("settings", "expected_status", "expected_text"),
    [
        ({"checks": {"unit": TEST_COMMAND}}, "ok", "`unit` passes 1 test in"),
        ({"checks": {"tests": "echo ok"}}, "fail", "passes even when the source is broken"),
        ({"checks": {"tests": "python3 shop.py"}}, "fail", "executes no test"),
        ({"checks": {"tests": f"python3 shop.py; {FORGED_REPORT}"}}, "fail", "executes no test"),
        ({"setup": "python3 tests.py", "checks": {"tests": "true"}}, "fail", "executes no test"),
        ({"checks": {"tests": FINAL_NEWLINE_LINTER}}, "fail", "passes even when the source"),
        ({"checks": {"lint": "true"}}, "fail", "No check runs a known test runner"),
        ({"checks": {"lint": "echo >> shop.py"}}, "fail", "`lint` rewrites tracked files"),
        ({"setup": "echo $((6 * 7)); exit 3", "checks": {"tests": "true"}}, "fail", "    42"),
        ({"setup": COPY_COMMAND, "checks": {"tests": f"cd ~/lib; {TEST_COMMAND}"}}, "ok", "passes"),
        (
            {"setup": STALE_COPY_COMMAND, "checks": {"tests": f"cd ~/lib; {TEST_COMMAND}"}},
            "fail",
            "passes even when the source is broken",
        ),
        ({"checks": {"tests": f"{UNRELATED_FAILURE}; {TEST_COMMAND}"}}, "fail", "another reason"),
        (
            {
                "setup": [UNRELATED_FAILURE, STALE_COPY_COMMAND],
                "checks": {"tests": f"cd ~/lib; {TEST_COMMAND}"},
            },
            "fail",
            "another reason",
        ),
        (
            {
                "setup": STALE_COPY_COMMAND,
                "services": {"web": {"run": f"{UNRELATED_FAILURE}; {SERVER}", "port": 8000}},
                "checks": {"tests": f"cd ~/lib; {TEST_COMMAND}"},
            },
            "fail",
            "another reason",
        ),
    ],
)
@pytest.mark.usefixtures("invoke_cli")
def test_proof_accepts_only_tests_that_execute_the_source(
    shop_checkout, settings, expected_status, expected_text
):
    shop_checkout.commit_files(make_config(**settings))
    result = prove_existing_config(shop_checkout.checkout)
    assert expected_text in result.detail
    assert result.status == expected_status


def test_doctor_prove_names_failing_tests(shop_checkout):
    files = make_test_file("True", "False") | make_config(checks={"tests": TEST_COMMAND})
    shop_checkout.commit_files(files)
    result = shop_checkout.run_cli("doctor", "--prove", env={"ANTHROPIC_API_KEY": ""})
    assert "fail proof" in result.stdout
    assert "test_1" in result.stdout


@pytest.mark.parametrize(
    ("paths", "check", "expected_paths"),
    [
        (
            ["src/a.py", "tests/b.py", "conftest.py", "setup.py", "scripts/c.py", "README.md"],
            Check("tests", "pytest"),
            ["src/a.py"],
        ),
        (["a.ts", "a.test.ts", "a.d.ts", "vitest.config.ts"], Check("tests", "vitest"), ["a.ts"]),
        (["a.py", "check.py"], Check("tests", "python ./check.py"), ["a.py"]),
        (["api/a.go", "api/a_test.go", "web/b.js"], Check("tests", "go", "api"), ["api/a.go"]),
        (["test_total.c"], Check("tests", "ctest"), ["test_total.c"]),
    ],
)
def test_list_source_files_omits_tests_and_scripts(paths, check, expected_paths):
    assert list_source_files(paths, check) == expected_paths


@pytest.mark.parametrize(
    ("output", "is_expected"),
    [
        (f"RuntimeError: {FAULT_MESSAGE}", True),
        ("./shop.go:1:1: expected 'package', found ')'", True),
        ("[ERROR] /workspace/src/Shop.java:[1,1] class expected", True),
        ("workshop.go:1:1: error", False),
        ("copying shop.go\nconnection reset", False),
    ],
)
def test_mentions_fault_requires_message_or_location(output, is_expected):
    assert mentions_fault(output, ["shop.go", "src/Shop.java"]) == is_expected
