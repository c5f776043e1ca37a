"""Derives the reasons against approval from the records of a tree's checks."""

from collections.abc import Iterator

from bot.verification.change_scope import PLACEHOLDER_COMMAND, ChangeScope
from bot.verification.descriptions import (
    describe_failure,
    describe_missing_content,
    format_test_names,
)
from bot.verification.evidence import Evidence
from bot.verification.reasons import ReasonKind, VerdictReason
from bot.verification.results import CommandRecord


def find_check_records(scope: ChangeScope, evidence: Evidence) -> dict[str, CommandRecord | None]:
    return {name: evidence.find_record("check", name, scope.checked_tree) for name in scope.checks}


def iter_check_reasons(scope: ChangeScope, evidence: Evidence) -> Iterator[VerdictReason]:
    records = find_check_records(scope, evidence)
    has_failed_check = any(record and record.failed for record in records.values())
    for name, record in records.items():
        subject = f"The check `{name}`"
        if record is None:
            if not has_failed_check:
                yield build_not_run_reason(subject, scope.checked_tree, evidence)
        elif record.command == PLACEHOLDER_COMMAND:
            text = f"{subject} is a placeholder for the changed files. Give it a test command."
            yield VerdictReason(ReasonKind.NO_CHECK, text)
        elif record.failed:
            yield _build_failure_reason(record, scope, evidence)
        elif problem := _describe_missing_evidence(record) or _describe_lost_tests(
            record, scope, evidence
        ):
            yield VerdictReason(ReasonKind.MISSING_EVIDENCE, f"{subject} {problem}", record)
    yield from _iter_checkout_reasons(scope, evidence)


def is_failing_on_base(scope: ChangeScope, evidence: Evidence, check_name: str) -> bool:
    """Return whether the check fails on the base, and the change has added no failure to it."""
    if comparison := scope.failure_comparisons.get(check_name):
        return comparison.is_inherited
    trees = (scope.checked_tree, scope.checked_base_tree)
    records = (evidence.find_record("check", check_name, tree) for tree in trees)
    return scope.checked_tree != scope.checked_base_tree and all(
        record and record.failed and not (record.missing_content or record.timed_out)
        for record in records
    )


def get_missing_content(scope: ChangeScope, evidence: Evidence) -> dict[str, str]:
    """Return the cause for each path that was missing when a check passed."""
    return {
        path: cause
        for record in find_check_records(scope, evidence).values()
        if record and record.passed
        for path, cause in record.missing_content.items()
    }


def build_not_run_reason(subject: str, tree: str, evidence: Evidence) -> VerdictReason:
    if record := evidence.find_record("setup", "setup", tree):
        summary = record.summary or f"Setup {describe_failure(record)}"
        text = f"{summary}, so nothing could run. Fix it, and run again."
        if record.missing_content:
            text += f" {describe_missing_content(record.missing_content)}"
    else:
        text = f"{subject} has not run on this tree. Run again."
    return VerdictReason(ReasonKind.MISSING_EVIDENCE, text, record)


def _build_failure_reason(
    record: CommandRecord, scope: ChangeScope, evidence: Evidence
) -> VerdictReason:
    comparison = scope.failure_comparisons.get(record.name)
    failure = describe_failure(record, max_names=10)
    if comparison and comparison.new_tests.count:
        failure = f"has newly failing tests: {format_test_names(comparison.new_tests)}"
    sentences = [f"The check `{record.name}` {failure}."]
    if record.summary:
        sentences.append(f"{record.summary}.")
    if record.missing_content:
        sentences.append(describe_missing_content(record.missing_content))
        return VerdictReason(ReasonKind.MISSING_EVIDENCE, " ".join(sentences), record)
    is_inherited = is_failing_on_base(scope, evidence, record.name)
    if is_inherited:
        sentences.append("It fails on the base too.")
    elif comparison and comparison.inherited_tests.count:
        names = format_test_names(comparison.inherited_tests)
        sentences.append(f"These tests already fail on the base: {names}.")
    if scope.clean_merge and not is_inherited:
        sentences.append(
            f"To reproduce that, merge the base (`{scope.checked_base[:12]}`) into the branch."
        )
    return VerdictReason(ReasonKind.FAILURE, " ".join(sentences), record, is_inherited)


def _describe_missing_evidence(record: CommandRecord) -> str | None:
    """Return why a check that did not fail is still no evidence, or None if it is valid."""
    if record.summary:
        return f"ran without one of its services. {record.summary}. Fix it, and run again."
    if not record.started:
        return (
            f"could not start (exit code {record.exit_code}). "
            "Install its dependencies under `setup`, or correct its command."
        )
    if record.tests and not record.tests.executed:
        return "executed no test, according to its report. Make sure that it finds the tests."
    return None


def _describe_lost_tests(
    record: CommandRecord, scope: ChangeScope, evidence: Evidence
) -> str | None:
    """Describe a lower test count that no changed test explains, as when names are not unique."""
    baseline_record = evidence.find_record("check", record.name, scope.baseline_tree)
    if not (baseline_record and baseline_record.tests):
        return None
    test_count = record.tests.executed if record.tests else 0
    baseline_count = baseline_record.tests.executed
    is_explained = any(test.check == record.name for test in scope.changed_tests)
    if scope.trusted_tree and test_count < baseline_count and not is_explained:
        return (
            f"executed {test_count} tests, down from {baseline_count} before the change. "
            "Restore the removed or skipped tests, or have a maintainer accept the loss."
        )
    if not scope.trusted_tree and baseline_count and not test_count and "||" in record.command:
        return (
            f"did not start its test runner, which executes {baseline_count} tests on the base. "
            "Its `||` may be hiding the failure of an earlier command."
        )
    return None


def _iter_checkout_reasons(scope: ChangeScope, evidence: Evidence) -> Iterator[VerdictReason]:
    """Yield a reason for each part of the source that the passing checks did not execute."""
    for copy in evidence.shadowing_copies.get(scope.checked_tree, ()):
        installed = f"the installed distribution `{copy.distribution}` from `{copy.location}`"
        source = f"the source in `{copy.package.path}`"
        problem = (
            f"The checks may import {installed} instead of {source}: an instrumented rerun "
            "failed or reinstalled it before either was imported."
            if copy.is_inconclusive
            else f"The checks import {installed}, and never {source}."
        )
        hint = "Make `setup` install the project from the checkout, after its dependencies."
        yield VerdictReason(ReasonKind.MISSING_EVIDENCE, f"{problem} {hint}")
    missing_content = get_missing_content(scope, evidence)
    if missing_content and scope.unfetched_paths:
        causes_by_path = {path: missing_content.get(path, "") for path in scope.unfetched_paths}
        text = f"No check ran on part of the change. {describe_missing_content(causes_by_path)}"
        yield VerdictReason(ReasonKind.MISSING_EVIDENCE, text)
