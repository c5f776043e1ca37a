"""Parses the output of Rust's test harness."""

import re
from dataclasses import dataclass, field

from bot.verification.results import TestResult, TestStatus

STATUSES = frozendict(ok=TestStatus.PASSED, FAILED=TestStatus.FAILED, ignored=TestStatus.SKIPPED)
COLOR_PATTERN = re.compile(r"\x1b(\[[\d;]*m|\(B)")
START_PATTERN = re.compile(r"running \d+ tests?")
RESULT_PATTERN = re.compile(r"test (.{1,500}?) \.\.\. (ok|FAILED|ignored)\b")
SUMMARY_PATTERN = re.compile(
    r"test result: \w+\. (\d{1,9}) passed; (\d{1,9}) failed; (\d{1,9}) ign"
)
UNNAMED_TEST = "(unnamed test)"
MAX_UNNAMED_TESTS = 10**6


@dataclass
class _Executable:
    """The output of one test executable, which may contain that of executables that it ran."""

    results: list[TestResult] = field(default_factory=list)
    failure_list: list[str] = field(default_factory=list)
    later_results: list[TestResult] = field(default_factory=list)


def parse_cargo_report(report: bytes) -> list[TestResult] | None:
    """Return None if no harness started, as after a compilation error."""
    stack = [_Executable()]
    has_started, unnamed_limit = False, MAX_UNNAMED_TESTS
    for line in COLOR_PATTERN.sub("", report.decode(errors="replace")).splitlines():
        if START_PATTERN.fullmatch(line):
            has_started = True
            stack.append(_Executable())
        elif match := RESULT_PATTERN.match(line):
            stack[-1].results.append(TestResult(match[1], STATUSES[match[2]]))
        elif line == "failures:":
            stack[-1].failure_list.clear()
        elif line.startswith("    "):
            stack[-1].failure_list.append(line.strip())
        elif len(stack) > 1 and (match := SUMMARY_PATTERN.match(line)):
            executable = stack.pop()
            counts = dict(zip(STATUSES.values(), map(int, match.groups()), strict=True))
            results = _apply_summary(executable, counts, unnamed_limit)
            unnamed_limit -= sum(result.name == UNNAMED_TEST for result in results)
            stack[-1].later_results += results
    # An executable that is still on the stack ended early, so it did not run the later ones.
    results = [result for entry in stack for result in (*entry.results, *entry.later_results)]
    return results if has_started else None


def _apply_summary(
    executable: _Executable, counts: dict[TestStatus, int], unnamed_limit: int
) -> list[TestResult]:
    """Return results that agree with `counts`. With `--quiet`, only failures have names."""
    results = []
    for status, count in counts.items():
        names = [result.name for result in executable.results if result.status is status]
        if status is TestStatus.FAILED and len(executable.failure_list) == count:
            names = executable.failure_list
        results += [TestResult(name, status) for name in names[:count]]
        results += [TestResult(UNNAMED_TEST, status)] * min(count - len(names), unnamed_limit)
    return results
