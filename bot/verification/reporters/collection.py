"""Combines the reports of a check's runner invocations into one list of results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import replace
from pathlib import Path

from bot.verification.junit import parse_junit_report
from bot.verification.report_files import InvalidReportError, read_report_directory
from bot.verification.reporters.cargo import parse_cargo_report
from bot.verification.reporters.ctest import parse_ctest_report
from bot.verification.reporters.go import parse_go_report
from bot.verification.reporters.tap import parse_tap_report
from bot.verification.reporters.tsv import parse_tsv_report
from bot.verification.results import TestResult, TestStatus

# Returns None if the report shows that the runner did not start.
type ReportParser = Callable[[bytes], list[TestResult] | None]

PARSERS: frozendict[str, ReportParser] = frozendict(
    {
        ".cargo": parse_cargo_report,
        ".ctest": parse_ctest_report,
        ".go": parse_go_report,
        ".tap": parse_tap_report,
        ".tsv": parse_tsv_report,
        ".xml": parse_junit_report,
    }
)


def collect_results(directory: Path, workdir: str, exit_code: int) -> list[TestResult] | None:
    """Return the results in the reports in `directory`, or None if no runner wrote one."""
    if not directory.exists(follow_symlinks=False):
        return None
    try:
        files = read_report_directory(directory, PARSERS.keys())
        reports = [PARSERS[file.suffix](file.content) for file in files]
    except InvalidReportError:
        return []
    invocations = [report for report in reports if report is not None]
    if not invocations:
        return None
    # In a failed check, a later pass is as likely to come from another interpreter or database.
    results = (
        [result for invocation in invocations for result in invocation]
        if exit_code
        else merge_retries(invocations)
    )
    return [replace(result, name=result.name.replace(f"{workdir}/", "")) for result in results]


def merge_retries(invocations: Iterable[Sequence[TestResult]]) -> list[TestResult]:
    """Concatenate `invocations`, keeping only the last attempt of each test that was retried.

    An invocation that executes a test that failed earlier is a retry. Its results replace those of
    the failed invocation, so that running a whole suite again does not double the count.
    """
    attempts = [_drop_retried_failures(invocation) for invocation in invocations]
    replaced_names: defaultdict[int, set[str]] = defaultdict(set)
    indexes_by_failing_name: dict[str, int] = {}
    for index, results in enumerate(attempts):
        executed_names = {
            result.name for result in results if result.status is not TestStatus.SKIPPED
        }
        retried_indexes = {
            indexes_by_failing_name.pop(name)
            for name in executed_names
            if name in indexes_by_failing_name
        }
        # Skipping a test does not resolve its failure.
        names = {result.name for result in results if result.name not in indexes_by_failing_name}
        for retried_index in retried_indexes:
            replaced_names[retried_index] |= names
        indexes_by_failing_name |= {result.name: index for result in results if result.is_failure}
    return [
        result
        for index, results in enumerate(attempts)
        for result in results
        if result.name not in replaced_names[index]
    ]


def _drop_retried_failures(results: Sequence[TestResult]) -> list[TestResult]:
    """Omit each failure that the same test's pass follows, as Gradle's retry plugin reports it."""
    last_pass_indexes = {
        result.name: index
        for index, result in enumerate(results)
        if result.status is TestStatus.PASSED
    }
    return [
        result
        for index, result in enumerate(results)
        if not (result.is_failure and index < last_pass_indexes.get(result.name, 0))
    ]
