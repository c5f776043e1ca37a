"""Parses the Test Anything Protocol. Indented subtests count through their parent."""

import re

from bot.verification.results import TestResult, TestStatus

RESULT_PATTERN = re.compile(r"^(not )?ok\b *(\d*)[ -]*(.*)", re.MULTILINE)
DIRECTIVE_PATTERN = re.compile(r"(?<!\\)# ?(skip|todo)", re.IGNORECASE)


def parse_tap_report(report: bytes) -> list[TestResult]:
    results = []
    for negation, number, description in RESULT_PATTERN.findall(report.decode(errors="replace")):
        name, *directive = DIRECTIVE_PATTERN.split(description, maxsplit=1)
        status = TestStatus.FAILED if negation else TestStatus.PASSED
        results.append(
            TestResult(
                name.strip() or f"test {number}", TestStatus.SKIPPED if directive else status
            )
        )
    return results
