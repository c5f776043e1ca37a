"""Parses JUnit XML."""

from pathlib import Path
lazy from xml.etree.ElementTree import Element, ParseError, fromstring

lazy from junitparser import TestCase

from bot.verification.report_files import (
    InvalidReportError,
    read_report_directory,
    read_report_file,
)
from bot.verification.results import TestResult, TestStatus

# How GoogleTest and CTest mark a disabled test.
DISABLED_STATUSES = ("notrun", "disabled")


def read_junit_report(path: Path) -> list[TestResult] | None:
    """Return the results in the file or directory `path`, or None if `path` does not exist.

    Return no results for a report that is a symlink, too large or malformed.
    """
    if not path.exists(follow_symlinks=False):
        return None
    try:
        # Surefire and Gradle write a directory, with one file per class.
        files = read_report_directory(path, [".xml"]) if path.is_dir() else [read_report_file(path)]
        return [result for file in files for result in parse_junit_report(file.content)]
    except InvalidReportError:
        return []


def parse_junit_report(report: bytes) -> list[TestResult]:
    """Read the `testcase` elements, since test runners disagree on what a suite's totals mean."""
    try:
        cases = list(fromstring(report).iter("testcase")) if report else []
    except (ParseError, LookupError, ValueError) as error:
        raise InvalidReportError(f"The JUnit report is malformed: {error}") from error
    return [
        TestResult(".".join(filter(None, map(case.get, ("classname", "name")))), _get_status(case))
        for case in cases
    ]


def _get_status(element: Element) -> TestStatus:
    # node:test gives a failing `todo` test both <skipped> and <failure>.
    is_todo = element.find("skipped[@type='todo']") is not None
    if is_todo or element.get("status") in DISABLED_STATUSES:
        return TestStatus.SKIPPED
    case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
    if case.is_failure or case.is_error:
        return TestStatus.FAILED
    return TestStatus.SKIPPED if case.is_skipped else TestStatus.PASSED
