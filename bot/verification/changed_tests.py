"""Finds the tests that a change weakened or disabled, by comparing three runs of a check."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase

from msgspec import Struct

from bot.verification.original_tests import OriginalTests
from bot.verification.outcomes import CheckOutcome
from bot.verification.results import TestStatus

# What can differ between two runs of one test: parameters, addresses and a doctest's line number.
UNSTABLE_NAME_PATTERN = re.compile(r"\[.*\]|0x[0-9a-f]+|\d+")
COVERAGE_FAILURE_PATTERN = re.compile(
    r"coverage.*(not reached|less than|not met|does not meet|below)", re.IGNORECASE
)
COVERAGE_SETTINGS_PATTERN = re.compile(r"(rc|\.(toml|cfg|ini)|package\.json|\.config\.\w+)$")


class TestChangeKind(StrEnum):
    __test__ = False

    FAILS = "fails"
    NOT_EXECUTED = "not-executed"


class ChangedTest(Struct, frozen=True):
    """`name` is the check's own if the check has no per-test results.

    `is_trusted` means that a collaborator made the change, so that no reviewer has to accept it.
    """

    check: str
    name: str
    kind: TestChangeKind
    is_trusted: bool = False


@dataclass(frozen=True)
class CheckRuns:
    """A check's outcomes before a change, after it, and after it with the `original` tests."""

    name: str
    baseline: CheckOutcome
    current: CheckOutcome
    original: CheckOutcome


def find_changed_tests(
    runs: CheckRuns, find_renamed_tests: Callable[[Set[str], Set[str]], Set[str]]
) -> dict[str, TestChangeKind]:
    """Return the tests without whose change `runs.current` might not have passed.

    `find_renamed_tests` takes the removed and the added names.
    """
    baseline, original = runs.baseline, runs.original
    # A test that failed on the baseline counts too: editing it may be what made the check pass.
    failed_names = original.failed_names
    if baseline.has_passed:
        failed_names = failed_names & baseline.executed_names
    # A file that fails to load has one failed result, which disappears once it loads.
    unreached_names = _find_lost_names(baseline.passed_names, original.executed_names)
    removed_names = _find_lost_names(original.passed_names, runs.current.executed_names)
    if original.has_passed:
        removed_names |= unreached_names
    else:
        failed_names = failed_names | unreached_names
    added_names = runs.current.executed_names - baseline.executed_names - original.executed_names
    if removed_names and added_names:
        removed_names -= find_renamed_tests(removed_names, added_names)
    removed_names |= {
        name for name in baseline.failed_names if original.statuses.get(name) is TestStatus.SKIPPED
    }
    return dict.fromkeys(removed_names, TestChangeKind.NOT_EXECUTED) | dict.fromkeys(
        failed_names, TestChangeKind.FAILS
    )


def is_check_changed(runs: CheckRuns, original_tests: OriginalTests, *, has_counts: bool) -> bool:
    """Return whether the check itself counts as a changed test, given that none of its tests does.

    `has_counts` means that some check has per-test results.
    """
    record = runs.original.record
    if runs.original.has_passed:
        return False
    if not runs.baseline.has_passed:
        # The change may have added the first tests, or fixed what a linter reported in them.
        is_test_repair = has_counts and not original_tests.changes_config
        return not (original_tests.only_adds_files or is_test_repair)
    # Without the new tests, the new code lowers the coverage.
    is_coverage_failure = record and COVERAGE_FAILURE_PATTERN.search(record.output)
    return not is_coverage_failure or any(
        COVERAGE_SETTINGS_PATTERN.search(change.path) for change in original_tests.changes
    )


def find_acceptance_reason(test: ChangedTest, reasons_by_glob: Mapping[str, str]) -> str | None:
    """Return the reason of the first glob that matches `test`. Brackets are literal in a glob."""
    reasons = (
        reason
        for glob, reason in reasons_by_glob.items()
        if fnmatchcase(test.name, glob.replace("[", "[[]"))
    )
    return reasons_by_glob.get(test.name) or next(reasons, None)


def _find_lost_names(old_names: Set[str], new_names: Set[str]) -> set[str]:
    """Return the `old_names` that are absent, unless as many similar names have replaced them."""
    absent_names = old_names - new_names
    deficits = _count_stable_names(absent_names) - _count_stable_names(new_names - old_names)
    return {name for name in absent_names if _strip_unstable_parts(name) in deficits}


def _count_stable_names(names: Iterable[str]) -> Counter[str]:
    return Counter(map(_strip_unstable_parts, names))


def _strip_unstable_parts(name: str) -> str:
    return UNSTABLE_NAME_PATTERN.sub("", name)
