"""Runs one check in a checkout, and collects the results of its tests."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from bot.cancellation import CancellationToken
from bot.config.settings import Check
from bot.sandbox.command import CommandResult, SandboxCommand
from bot.verification.command_record import build_command_record
from bot.verification.junit import read_junit_report
from bot.verification.reporters.collection import collect_results
from bot.verification.reporters.instrumentation import instrument_command
from bot.verification.results import CommandRecord, TestCounts, TestResult, count_results
from bot.workspace.checkout import Checkout

JUNIT_VARIABLE = "PROOFBOT_JUNIT"
KEEP_GOING_OPTIONS = "--continue-on-collection-errors --maxfail=0"


@dataclass(frozen=True)
class CheckExecution:
    """`test_results` is None if no known test runner ran."""

    check: Check
    result: CommandResult
    test_results: list[TestResult] | None

    @property
    def tests(self) -> TestCounts | None:
        return None if self.test_results is None else count_results(self.test_results)

    def build_record(self, tree: str) -> CommandRecord:
        check = self.check
        template = CommandRecord("check", check.name, check.run, tree, 0, tests=self.tests)
        return build_command_record(template, self.result)


def execute_check(
    checkout: Checkout,
    check: Check,
    cancel: CancellationToken,
    on_output: Callable[[bytes], None] | None = None,
    *,
    keeps_going: bool = False,
) -> CheckExecution:
    """Run `check` once, in the current state of `checkout`.

    With `keeps_going`, pytest runs the other tests after a file fails to load, or a test fails.
    """
    token = secrets.token_hex(8)
    junit_name, reports_name = f"junit-{token}.xml", f".proofbot-reports-{token}"
    # With pipefail, `pytest | tee log` fails when pytest does.
    script = f'set -eo pipefail; export {JUNIT_VARIABLE}="$HOME/{junit_name}"; {check.run}'
    if keeps_going:
        script = f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS {KEEP_GOING_OPTIONS}"; {script}'
    command = SandboxCommand(
        script, cwd=check.cwd, timeout_sec=check.timeout_sec, on_output=on_output
    )
    has_own_report = JUNIT_VARIABLE in check.run
    if not has_own_report:
        command = instrument_command(command, checkout.workdir, reports_name)
    result = checkout.run_command(command, cancel)
    home = checkout.directories.home
    test_results = read_junit_report(home / junit_name)
    if test_results is None and not has_own_report:
        test_results = collect_results(home / reports_name, checkout.workdir, result.exit_code)
    elif test_results is None and not result.exit_code:
        test_results = []
    return CheckExecution(check, result, test_results)
