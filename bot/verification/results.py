"""The results of CI checks and of commands that the runtime executed."""

from collections import Counter
from collections.abc import Collection, Sequence
from enum import StrEnum, auto
from typing import Literal

import msgspec
from msgspec import Struct

from bot.masking import mask_secrets

type CiState = Literal["passed", "failed", "pending", "absent", "awaiting-approval", "overdue"]


class CiResult(Struct, frozen=True):
    """The result of one configured CI check. `jobs` are the jobs that determined `state`."""

    name: str
    commit: str
    state: CiState
    jobs: tuple[str, ...] = ()
    url: str = ""


# The shell's exit codes for a command that is not executable, or not found.
START_FAILURE_EXIT_CODES = (126, 127)
MAX_FAILING_NAMES = 20
MAX_NAME_CHARS = 200


class TestStatus(StrEnum):
    """An expected failure counts as skipped."""

    __test__ = False

    PASSED = auto()
    FAILED = auto()
    SKIPPED = auto()


class TestResult(Struct, frozen=True):
    """The result of one test."""

    __test__ = False

    name: str
    status: TestStatus

    @property
    def is_failure(self) -> bool:
        return self.status is TestStatus.FAILED


class TestCounts(Struct, frozen=True, omit_defaults=True):
    """The counts of a check's tests. `failing_names` has only the first few failures."""

    __test__ = False

    passed: int
    failed: int
    skipped: int
    failing_names: tuple[str, ...] = msgspec.field(default=(), name="failing")

    @property
    def executed(self) -> int:
        return self.passed + self.failed


class TestNames(Struct, frozen=True):
    """`count` tests, of which `names` has only the first few."""

    __test__ = False

    names: tuple[str, ...] = ()
    count: int = 0


def summarize_names(names: Collection[str]) -> TestNames:
    first_names = sorted(names)[:MAX_FAILING_NAMES]
    return TestNames(tuple(name[:MAX_NAME_CHARS] for name in first_names), len(names))


def count_results(results: Sequence[TestResult]) -> TestCounts:
    counts = Counter(result.status for result in results)
    failing_names = [result.name for result in results if result.is_failure]
    return TestCounts(
        counts[TestStatus.PASSED],
        counts[TestStatus.FAILED],
        counts[TestStatus.SKIPPED],
        tuple(mask_secrets(name)[:MAX_NAME_CHARS] for name in failing_names[:MAX_FAILING_NAMES]),
    )


class CommandRecord(Struct, frozen=True, rename="camel"):
    """`name` is a check's name or a finding's id. `output` is the tail of the command's output."""

    kind: Literal["setup", "check", "reproduction"]
    name: str
    command: str
    tree: str
    exit_code: int
    seconds: float = 0
    output: str = ""
    timed_out: bool = False
    tests: TestCounts | None = None
    attempts: int = 1
    # The cause for each submodule or LFS file that the checkout lacked, by path.
    missing_content: dict[str, str] = {}
    # The tool or the service that failed, and how.
    summary: str = ""
    # The journal blob that has the status of each test.
    statuses_digest: str = ""
    # The changed source files that the command did not open.
    unread_paths: tuple[str, ...] = ()

    @property
    def started(self) -> bool:
        has_failures = bool(self.tests and self.tests.failed)
        return self.timed_out or has_failures or self.exit_code not in START_FAILURE_EXIT_CODES

    @property
    def passed(self) -> bool:
        # A pipe or an `|| true` can hide a test runner's exit code, so check its report too.
        return self.exit_code == 0 and not self.timed_out and not (self.tests and self.tests.failed)

    @property
    def failed(self) -> bool:
        return self.started and not self.passed

    @property
    def flaky(self) -> bool:
        return self.passed and self.attempts > 1
