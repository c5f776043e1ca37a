"""What the checks showed beyond passing or failing, for reviewers and for the report's notes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from bot.verification.change_scope import ChangeScope
from bot.verification.changed_tests import ChangedTest, find_acceptance_reason
from bot.verification.check_reasons import find_check_records, get_missing_content
from bot.verification.descriptions import (
    describe_changed_tests,
    describe_missing_content,
    format_names,
    format_test_names,
)
from bot.verification.evidence import Evidence

MAX_NAMES_FOR_REVIEWER = 100
MAX_REASON_CHARS = 500
# Tests load these files themselves. For others, an earlier check may have compiled them.
UNCOMPILED_SUFFIXES = (".py", ".rb", ".php")


def describe_evidence(scope: ChangeScope, evidence: Evidence) -> list[str]:
    """Return what a reviewer needs to know before approving."""
    changed_tests = describe_changed_tests(scope.changed_tests, MAX_NAMES_FOR_REVIEWER)
    base_failures = (
        f"In the check `{name}`, these tests fail on the base too: "
        f"{format_test_names(comparison.inherited_tests)}."
        for name, comparison in scope.failure_comparisons.items()
        if comparison.inherited_tests.count
    )
    return list(
        filter(None, (changed_tests, _describe_unloaded_files(scope, evidence), *base_failures))
    )


def list_unaccepted_tests(
    scope: ChangeScope, evidence: Evidence, accepted_tests: Mapping[str, str] = frozendict()
) -> list[ChangedTest]:
    """Return the changed tests that block approval, despite `accepted_tests` and past reviews."""
    reasons_by_glob = {**_collect_acceptances(scope, evidence), **accepted_tests}
    return [
        test
        for test in scope.changed_tests
        if not (test.is_trusted or find_acceptance_reason(test, reasons_by_glob))
    ]


def iter_notes(scope: ChangeScope, evidence: Evidence) -> Iterator[str]:
    """Yield the information that does not affect the verdict."""
    if scope.skipped_checks and not (scope.checks or scope.ci_checks) and scope.includes_review:
        yield "No check applies to the changed paths, so the reviewers decide."
    if scope.includes_review and scope.tree == scope.base_tree and not scope.missing_change:
        yield "Nothing differs from the base, so there was no change to review."
    for name, record in find_check_records(scope, evidence).items():
        if record and record.flaky:
            yield f"The check `{name}` is flaky: it passed on attempt {record.attempts}."
    if (missing_content := get_missing_content(scope, evidence)) and not scope.unfetched_paths:
        yield describe_missing_content(missing_content)
    if scope.edited_tests:
        yield f"An agent edited existing tests: {format_names(scope.edited_tests)}."
    yield from _iter_changed_test_notes(scope, evidence)
    if unloaded_files := _describe_unloaded_files(scope, evidence):
        yield unloaded_files
    if (merge := scope.base_merge) and scope.checks:
        yield (
            f"The checks ran on the merge with the base (`{merge.base_commit[:12]}`)."
            if merge.tree
            else f"The change conflicts with its base in {format_names(merge.conflicting_paths)}, "
            "so the checks ran on its head, and not on the merge."
        )


def _collect_acceptances(scope: ChangeScope, evidence: Evidence) -> dict[str, str]:
    """An acceptance applies to one tree, since a glob would also match later changes."""
    return {
        glob: reason
        for review in evidence.reviews
        if review.tree == scope.tree
        for glob, reason in review.accepted_tests.items()
    }


def _iter_changed_test_notes(scope: ChangeScope, evidence: Evidence) -> Iterator[str]:
    reasons_by_glob = _collect_acceptances(scope, evidence)
    tests_by_reason: defaultdict[str | None, list[ChangedTest]] = defaultdict(list)
    for test in scope.changed_tests:
        tests_by_reason[find_acceptance_reason(test, reasons_by_glob)].append(test)
    for reason, tests in tests_by_reason.items():
        if reason:
            excerpt = " ".join(reason.split())[:MAX_REASON_CHARS]
            yield f"{describe_changed_tests(tests)} The reviewer accepts that: {excerpt}"
        elif trusted_tests := [test for test in tests if test.is_trusted]:
            yield describe_changed_tests(trusted_tests)


def _describe_unloaded_files(scope: ChangeScope, evidence: Evidence) -> str:
    records = [
        record
        for record in find_check_records(scope, evidence).values()
        if record and record.passed
    ]
    # CI runs tests too, and a failing check may have stopped early.
    if not records or len(records) < len(scope.checks) or scope.ci_checks:
        return ""
    test_records = [record for record in records if record.tests] or records
    paths = [
        path
        for path in test_records[0].unread_paths
        if all(
            path in record.unread_paths
            for record in (test_records if path.endswith(UNCOMPILED_SUFFIXES) else records)
        )
    ]
    return f"No test loaded these changed files: {format_names(paths)}." if paths else ""
