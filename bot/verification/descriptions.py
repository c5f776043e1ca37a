"""The phrases that a verdict's reasons and notes share."""

from collections.abc import Iterable, Mapping, Sequence

from bot.verification.changed_tests import ChangedTest, TestChangeKind
from bot.verification.results import CommandRecord, TestNames

MAX_LISTED_NAMES = 20
TEST_CHANGE_PHRASES = frozendict(
    {
        TestChangeKind.FAILS: "Original tests that do not pass on the new code",
        TestChangeKind.NOT_EXECUTED: "Tests that were removed or skipped",
    }
)


def describe_failure(record: CommandRecord, max_names: int = 3) -> str:
    if record.timed_out:
        return f"timed out after {record.seconds:.0f} s"
    if record.tests and record.tests.failed:
        names = format_names(record.tests.failing_names, record.tests.failed, max_names)
        return f"has failing tests: {names}"
    return f"failed with exit code {record.exit_code}"


def describe_changed_tests(tests: Sequence[ChangedTest], max_count: int = MAX_LISTED_NAMES) -> str:
    sentences = (
        f"{phrase}: {format_names(names, max_count=max_count)}."
        for kind, phrase in TEST_CHANGE_PHRASES.items()
        if (names := dict.fromkeys(test.name for test in tests if test.kind is kind))
    )
    return " ".join(sentences)


def describe_missing_content(causes_by_path: Mapping[str, str]) -> str:
    """Describe failed fetches, and submodules that a change to `.gitmodules` disables."""
    paths = format_names(causes_by_path, max_count=5)
    causes = list(dict.fromkeys(causes_by_path.values()))
    return f"The checkout is incomplete (affected paths: {paths}). {' '.join(causes[:3])}".strip()


def format_test_names(tests: TestNames) -> str:
    return format_names(tests.names, tests.count, max_count=10)


def format_names(
    names: Iterable[str], total_count: int = 0, max_count: int = MAX_LISTED_NAMES
) -> str:
    """List up to `max_count` of `names`. Pass `total_count` if `names` is already truncated."""
    quoted_names = [f"`{name}`" for name in names]
    omitted_count = max(total_count, len(quoted_names)) - len(quoted_names[:max_count])
    suffix = f" and {omitted_count} more" if omitted_count else ""
    return ", ".join(quoted_names[:max_count]) + suffix
