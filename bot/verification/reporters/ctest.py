"""Parses CTest's LastTest.log, followed by a line for each test that failed or did not run."""

import re

from bot.verification.results import TestResult, TestStatus

START_PATTERN = re.compile(r"\d+/\d+ Test: (.+)")
STATUS_PATTERN = re.compile(r"(failed|skipped) \d+:(.+)")


def parse_ctest_report(report: bytes) -> list[TestResult]:
    statuses: dict[str, TestStatus] = {}
    passed_names = set()
    name, has_started, is_test_output = "", False, False
    for line in report.decode(errors="replace").splitlines():
        if is_test_output or line == "Output:":
            is_test_output = line != "<end of output>"
        elif match := START_PATTERN.fullmatch(line):
            name = match[1]
            statuses[name] = TestStatus.PASSED
        elif '" start time: ' in line:
            has_started = not line.endswith(" ")
        elif line == "Test Passed." and has_started:
            passed_names.add(name)
        elif match := STATUS_PATTERN.fullmatch(line):
            # The log says that a skipped test passed. The list of failures may predate a rerun.
            is_outdated = match[1] == TestStatus.FAILED and match[2] in passed_names
            if match[2] in statuses and not is_outdated:
                statuses[match[2]] = TestStatus(match[1])
    return [TestResult(name, status) for name, status in statuses.items()]
