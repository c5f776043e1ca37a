"""Runs a config's setup and checks on a commit, and again with the commit's code broken."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from bot.cancellation import CancellationToken
from bot.config.settings import Check, Config
from bot.environment.config_builder import BUILD_CHECK_NAME, TEST_CHECK_NAME
from bot.git.snapshot import Snapshot
from bot.proof.fault_injection import (
    inject_faults,
    list_source_files,
    list_test_files,
    mentions_fault,
)
from bot.proof.results import CheckProof, CheckStatus, Proof
from bot.sandbox.command import SandboxCommand
from bot.sandbox.live_output import open_live_output
from bot.verification.check_execution import JUNIT_VARIABLE, execute_check
from bot.verification.command_record import build_setup_record
from bot.verification.results import CommandRecord
from bot.workspace.checkout import Checkout
from bot.workspace.setup import SetupRunner

TEST_NAME_PATTERN = re.compile(rf"(.*-)?{TEST_CHECK_NAME}")
BUILD_NAME_PATTERN = re.compile(rf"(.*-)?{BUILD_CHECK_NAME}")
# Broken code can make a test wait for a server that never starts.
MIN_FAULT_TIMEOUT_SEC = 60

# "inconclusive" is a failure that the broken files may not have caused.
type FaultOutcome = Literal["undetected", "setup-failed", "check-failed", "inconclusive"]


@dataclass(frozen=True)
class ConfigProver:
    """`setup_runner` must belong to `config`. `write_output` receives each line of progress."""

    config: Config
    setup_runner: SetupRunner
    snapshot: Snapshot
    write_output: Callable[[str], None]
    cancel: CancellationToken

    def prove_config(self, *, fail_fast: bool) -> Proof:
        """Return the proof. With `fail_fast`, run no test after a failed build or linter."""
        started_at = time.monotonic()
        with self.setup_runner.open_checkout(self.snapshot, self.cancel) as prepared:
            proof = Proof(self.config, round(time.monotonic() - started_at, 3))
            if prepared.failure:
                record = build_setup_record(prepared.failure, self.snapshot.tree)
                return replace(proof, setup_failure=record)
            check_proofs: list[CheckProof] = []
            for check in self.config.checks:
                if fail_fast and _is_blocked(check, check_proofs):
                    break
                check_proofs.append(self._run_unbroken_check(prepared.checkout, check))
        return replace(proof, checks=tuple(self._reject_insensitive_tests(check_proofs)))

    @cached_property
    def _paths(self) -> Sequence[str]:
        return self.setup_runner.context.mirror.get_files(self.snapshot.tree).list_files("")

    def _run_unbroken_check(self, checkout: Checkout, check: Check) -> CheckProof:
        with open_live_output(self.write_output, check.run) as on_output:
            record = self._run_check(checkout, check, self.snapshot, on_output)
        is_test = bool(record.tests or TEST_NAME_PATTERN.fullmatch(check.name))
        status: CheckStatus = "proved"
        if record.tests and record.tests.failed and not record.timed_out:
            status = "failing-tests"
        elif record.tests and not record.tests.executed and not record.timed_out:
            status = "no-tests"
        elif not record.passed:
            status = "failed"
        elif not (is_test or BUILD_NAME_PATTERN.fullmatch(check.name)):
            diff = checkout.run_without_activation(SandboxCommand("git diff --quiet"), self.cancel)
            status = "rewrites-files" if diff.exit_code else status
        return CheckProof(record, is_test, status)

    def _reject_insensitive_tests(self, check_proofs: list[CheckProof]) -> Iterator[CheckProof]:
        builds: list[Check] = []
        for check, check_proof in zip(self.config.checks, check_proofs, strict=False):
            if check_proof.is_test and check_proof.status == "proved":
                yield replace(check_proof, status=self._probe_test(builds, check, check_proof))
            else:
                yield check_proof
            if BUILD_NAME_PATTERN.fullmatch(check.name):
                builds.append(check)

    def _probe_test(self, builds: Sequence[Check], check: Check, proof: CheckProof) -> CheckStatus:
        timeout_sec = MIN_FAULT_TIMEOUT_SEC + 2 * proof.record.seconds
        check = replace(check, timeout_sec=timeout_sec, retries=0)
        self.write_output(f"Running {check.name} with the source broken. It must fail.")
        outcome = self._run_with_faults(builds, check, list_source_files(self._paths, check))
        if outcome == "undetected":
            return "ignores-source"
        # Unless a known runner counted the tests, the command may only load or compile the source.
        if outcome != "inconclusive" and (not proof.record.tests or JUNIT_VARIABLE in check.run):
            self.write_output(f"Running {check.name} with its tests broken. It must fail.")
            outcome = self._run_with_faults(builds, check, list_test_files(self._paths, check))
            if outcome in ("undetected", "setup-failed"):
                return "no-tests"
        return "inconclusive" if outcome == "inconclusive" else "proved"

    def _run_with_faults(
        self, builds: Sequence[Check], check: Check, paths: Sequence[str]
    ) -> FaultOutcome:
        """Run `builds` and `check` with the files at `paths` broken.

        Setup first runs on the unbroken code, so that the failure is the check's own. It runs on
        the broken code only if the check still passes, since setup may build or copy the source.
        """
        if not paths:
            return "undetected"
        broken_snapshot = inject_faults(self.setup_runner.context.mirror, self.snapshot, paths)
        for setup_snapshot in (self.snapshot, broken_snapshot)[: 1 + bool(self.config.setup)]:
            with self.setup_runner.open_checkout(setup_snapshot, self.cancel) as prepared:
                if failure := prepared.failure:
                    is_broken = setup_snapshot is broken_snapshot
                    is_detected = is_broken and mentions_fault(failure.result.output, paths)
                    return "setup-failed" if is_detected else "inconclusive"
                records = [
                    self._run_check(prepared.checkout, command, broken_snapshot)
                    for command in (*builds, check)
                ]
            if not records[-1].passed:
                return "check-failed" if _is_caused_by_faults(records, paths) else "inconclusive"
        return "undetected"

    def _run_check(
        self,
        checkout: Checkout,
        check: Check,
        snapshot: Snapshot,
        on_output: Callable[[bytes], None] | None = None,
    ) -> CommandRecord:
        for _ in range(check.retries + 1):
            checkout.restore_snapshot(snapshot, self.cancel)
            execution = execute_check(checkout, check, self.cancel, on_output)
            record = execution.build_record(snapshot.tree)
            if not record.failed:
                break
        return record


def _is_caused_by_faults(records: Sequence[CommandRecord], paths: Sequence[str]) -> bool:
    """Return whether the broken `paths` explain why the last of `records` did not pass.

    A check that did not start, or whose service stopped, is evidence only if some output names the
    fault, as when a build could not compile the test program.
    """
    has_service_failure = bool(records[-1].summary)
    return (records[-1].failed and not has_service_failure) or any(
        mentions_fault(record.output, paths) for record in records if not record.passed
    )


def _is_blocked(check: Check, earlier_proofs: Sequence[CheckProof]) -> bool:
    """Linters run despite each other's failures, so that one proof finds all that fail."""
    failed_names = [
        proof.record.name
        for proof in earlier_proofs
        if not proof.is_test and proof.status != "proved"
    ]
    return any(map(BUILD_NAME_PATTERN.fullmatch, failed_names)) or bool(
        failed_names and TEST_NAME_PATTERN.fullmatch(check.name)
    )
