"""Parses the events of `go test -json`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from bot.verification.results import TestResult, TestStatus

STATUSES = frozendict(
    {"pass": TestStatus.PASSED, "fail": TestStatus.FAILED, "skip": TestStatus.SKIPPED}
)


class _Event(msgspec.Struct, frozen=True, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""


def parse_go_report(report: bytes) -> list[TestResult]:
    packages: defaultdict[str, list[TestResult]] = defaultdict(list)
    for event in _decode_events(report):
        status = STATUSES.get(event.action)
        if status is None:
            continue
        results = packages[event.package]
        if event.test:
            results.append(TestResult(f"{event.package}.{event.test}", status))
        elif status is TestStatus.PASSED:
            # A failure in a passing package belongs to a suite that one of its tests ran.
            results[:] = [result for result in results if not result.is_failure]
        elif status is TestStatus.FAILED and not any(result.is_failure for result in results):
            # The package did not compile, or its process ended early.
            results.append(TestResult(event.package, status))
    return [result for results in packages.values() for result in results]


def _decode_events(report: bytes) -> Iterator[_Event]:
    for line in report.splitlines():
        with suppress(ValueError, RecursionError):
            yield msgspec.json.decode(line, type=_Event)
