"""Runs a change's checks on older tests and older code, and compares the outcomes."""

from collections.abc import Iterator, Sequence, Set
from copy import replace
from dataclasses import dataclass
from functools import cached_property

from bot.cancellation import CancellationToken
from bot.config.settings import Check
from bot.git.diff import list_changes
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.verification.base_failures import FailureComparison, compare_failures
from bot.verification.change_scope import ChangeScope
from bot.verification.changed_tests import (
    ChangedTest,
    CheckRuns,
    TestChangeKind,
    find_changed_tests,
    is_check_changed,
)
from bot.verification.check_execution import JUNIT_VARIABLE
from bot.verification.check_runner import CheckRunner
from bot.verification.checked_trees import wrap_tree
from bot.verification.file_roles import is_source_file
from bot.verification.original_tests import OriginalTests, build_original_tests, read_versions
from bot.verification.outcomes import CheckOutcome
from bot.verification.renamed_tests import find_renamed_tests
from bot.verification.reporters.markers import RUNNER_MARKERS
from bot.verification.results import CommandRecord


@dataclass
class BaselineRunner:
    """`records` are the results of the first of `checks` on `snapshot`, the checked tree."""

    mirror: Mirror
    check_runner: CheckRunner
    scope: ChangeScope
    snapshot: Snapshot
    checks: Sequence[Check]
    records: Sequence[CommandRecord]
    cancel: CancellationToken

    def compare_failures(self) -> dict[str, FailureComparison]:
        """Return a comparison for each check that fails on the base too, by name."""
        if self.scope.checked_tree == self.scope.checked_base_tree:
            return {}
        records = [record for record in self.records if record.failed and not record.timed_out]
        base_outcomes = self._run_checks(
            self.scope.checked_base_tree, self.scope.checked_base, records
        )
        return {
            record.name: compare_failures(self.check_runner.load_outcome(record), base)
            for record in records
            if (base := base_outcomes.get(record.name))
            and base.record
            and base.record.failed
            and not (base.record.missing_content or record.missing_content)
        }

    def find_changed_tests(self) -> tuple[ChangedTest, ...]:
        """Run the original tests for each passing check, and return those that the change broke."""
        scope = self.scope
        records = [record for record in self.records if record.passed]
        if not records or scope.baseline_tree == scope.checked_tree:
            return ()
        current = {record.name: self.check_runner.load_outcome(record) for record in records}
        original = current
        if self._must_run_original_tests:
            # One retry, since tests are flaky.
            original = self._run_checks(self._original_tests.tree, self.snapshot.commit, records, 1)
        uncertain_records = [
            record
            for record in records
            if self._needs_baseline(record, original.get(record.name, CheckOutcome()))
        ]
        baseline_commit = scope.trusted_commit or scope.checked_base
        baseline = self._run_checks(scope.baseline_tree, baseline_commit, uncertain_records)
        all_runs = (
            CheckRuns(
                name,
                baseline.get(name, CheckOutcome()),
                outcome,
                original.get(name, CheckOutcome()),
            )
            for name, outcome in current.items()
        )
        return tuple(test for runs in all_runs for test in self._iter_changed_tests(runs))

    def _iter_changed_tests(self, runs: CheckRuns) -> Iterator[ChangedTest]:
        kinds = find_changed_tests(runs, self._find_renamed_tests)
        has_counts = any(record.tests for record in self.records)
        if not kinds and is_check_changed(runs, self._original_tests, has_counts=has_counts):
            kinds = {runs.name: TestChangeKind.FAILS}
        untrusted_paths = set(self.scope.untrusted_paths)
        restored_paths = (change.path for change in self._original_tests.changes)
        are_tests_trusted = untrusted_paths.isdisjoint(restored_paths)
        for name, kind in sorted(kinds.items()):
            # If restoring the tests does not bring one back, any other file may have disabled it.
            is_explained = kind is TestChangeKind.FAILS or name in runs.original.executed_names
            is_trusted = not untrusted_paths or (are_tests_trusted and is_explained)
            yield ChangedTest(runs.name, name, kind, is_trusted)

    @cached_property
    def _original_tests(self) -> OriginalTests:
        scope = self.scope
        return build_original_tests(
            self.mirror, scope.baseline_tree, scope.checked_tree, self.checks
        )

    @property
    def _must_run_original_tests(self) -> bool:
        # Even a new test file can patch the code under test. Only a collaborator's is exempt.
        tests = self._original_tests
        only_adds_tests = tests.only_adds_files and not tests.changes_config
        return bool(tests.changes) and bool(self.scope.trusted_commit or not only_adds_tests)

    def _needs_baseline(self, record: CommandRecord, original: CheckOutcome) -> bool:
        if not original.has_passed:
            return True
        if record.tests:
            # Source code can skip a test too.
            return self.scope.trusted_commit is not None
        # A script may no longer reach its runner, as in `build && tests || true`.
        may_hide_runner = self.scope.trusted_commit or "||" in record.command
        markers = (JUNIT_VARIABLE, *RUNNER_MARKERS)
        return bool(may_hide_runner) and self.mirror.contains_any_text(
            self.scope.baseline_tree, markers
        )

    def _find_renamed_tests(self, removed_names: Set[str], added_names: Set[str]) -> Set[str]:
        # A source file takes its inline tests with it when it moves.
        changes = list_changes(self.mirror, self.scope.baseline_tree, self.scope.checked_tree)
        source_changes = (change for change in changes if is_source_file(change.path))
        versions = read_versions(self.mirror, {*self._original_tests.changes, *source_changes})
        return find_renamed_tests(sorted(removed_names), added_names, versions)

    def _run_checks(
        self, tree: str, parent: str, records: Sequence[CommandRecord], min_retries: int = 0
    ) -> dict[str, CheckOutcome]:
        """Run the checks on `tree` up to the last of `records`, as it may need earlier ones."""
        if not records:
            return {}
        last_index = [check.name for check in self.checks].index(records[-1].name)
        checks = [
            replace(check, retries=max(check.retries, min_retries))
            for check in self.checks[: last_index + 1]
        ]
        snapshot = wrap_tree(self.mirror, tree, [parent], self.snapshot.base_commit)
        results = self.check_runner.run_checks(snapshot, checks, self.cancel, is_baseline=True)
        return {record.name: self.check_runner.load_outcome(record) for record in results}
