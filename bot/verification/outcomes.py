"""The status of each test in one run of a check, and its encoding as a journal blob."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
lazy from compression import zstd

import msgspec

from bot.masking import mask_secrets
from bot.verification.results import CommandRecord, TestResult, TestStatus

# Of several results with one name, the last status in this order applies.
STATUS_PRECEDENCE = (TestStatus.SKIPPED, TestStatus.PASSED, TestStatus.FAILED)

type TestStatuses = Mapping[str, TestStatus]


@dataclass(frozen=True)
class CheckOutcome:
    """`record` is None if the check could not run. `statuses` is empty if no runner reported."""

    record: CommandRecord | None = None
    statuses: TestStatuses = frozendict()

    @property
    def has_passed(self) -> bool:
        return self.record is not None and self.record.passed

    @cached_property
    def failed_names(self) -> set[str]:
        return self._select_names(TestStatus.FAILED)

    @cached_property
    def passed_names(self) -> set[str]:
        return self._select_names(TestStatus.PASSED)

    @cached_property
    def executed_names(self) -> set[str]:
        return self.passed_names | self.failed_names

    def _select_names(self, status: TestStatus) -> set[str]:
        return {name for name, actual_status in self.statuses.items() if actual_status is status}


def index_statuses(results: Iterable[TestResult]) -> dict[str, TestStatus]:
    ordered_results = sorted(results, key=lambda result: STATUS_PRECEDENCE.index(result.status))
    return {result.name: result.status for result in ordered_results}


def merge_attempts(earlier: TestStatuses, later: TestStatuses) -> dict[str, TestStatus]:
    """Return the `later` statuses, except that a test that passed `earlier` has passed."""
    # Unless the later attempt stopped early, a name that it lacks is one that differs in each run.
    names = earlier if len(later) < len(earlier) else later
    passed = {name: TestStatus.PASSED for name in names if earlier.get(name) is TestStatus.PASSED}
    return {**later, **passed}


def encode_statuses(statuses: TestStatuses) -> bytes:
    masked_statuses = {mask_secrets(name): status for name, status in statuses.items()}
    return zstd.compress(msgspec.json.encode(masked_statuses))


def decode_statuses(blob: bytes) -> dict[str, TestStatus]:
    return msgspec.json.decode(zstd.decompress(blob), type=dict[str, TestStatus])
