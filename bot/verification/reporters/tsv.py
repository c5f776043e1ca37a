"""Parses the reports of the Python, Node.js and Ruby hooks: a status and a name on each line."""

from bot.verification.results import TestResult, TestStatus


def parse_tsv_report(report: bytes) -> list[TestResult]:
    rows = (line.partition("\t") for line in report.decode(errors="replace").split("\n"))
    return [
        TestResult(name, TestStatus(status)) for status, _, name in rows if status in TestStatus
    ]
