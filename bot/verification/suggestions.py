"""Applies the fixes that reviewers suggest, and tests them in clean checkouts.

Every command is recorded as a baseline, so it changes no finding and is not repeated on resume.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.cancellation import CancellationToken
from bot.git.line_edits import LineEditError, replace_lines
from bot.git.snapshot import Snapshot
from bot.verification.base_failures import compare_failures
from bot.verification.change_scope import ChangeScope
from bot.verification.checked_trees import wrap_tree
from bot.verification.descriptions import describe_failure
from bot.verification.finding import Finding
from bot.verification.results import CommandRecord
from bot.verification.verifier import Verifier


@dataclass(frozen=True)
class SuggestionFailure:
    """Why the suggestion of `finding` is not a fix. `output` is that of the failing command."""

    finding: Finding
    reason: str
    output: str = ""


@dataclass(frozen=True)
class SuggestionVerifier:
    verifier: Verifier
    snapshot: Snapshot
    cancel: CancellationToken

    def find_failures(self, findings: Sequence[Finding]) -> list[SuggestionFailure]:
        """Test the suggestion of each of the reproduced `findings`, and return those that fail."""
        failures: list[SuggestionFailure] = []
        candidates = []
        for finding in findings:
            if failure := self._test_reproduction(finding):
                failures.append(failure)
            else:
                candidates.append(finding)
        for group in _group_compatible_suggestions(candidates):
            failures += self._iter_check_failures(group)
        return failures

    def _test_reproduction(self, finding: Finding) -> SuggestionFailure | None:
        """Apply only this suggestion, because an author can commit each one separately."""
        try:
            patched_snapshot = self._apply_suggestions([finding])
        except LineEditError as error:
            return SuggestionFailure(finding, str(error))
        record = self.verifier.check_runner.run_reproduction(
            patched_snapshot,
            finding.id,
            finding.reproduction_script or "",
            finding.expected_output,
            self.cancel,
            is_baseline=True,
        )
        if record is None:
            return SuggestionFailure(finding, "setup fails")
        if record.passed:
            return None
        reason = f"the reproduction {describe_failure(record)}"
        return SuggestionFailure(finding, reason, record.output)

    def _iter_check_failures(self, findings: Sequence[Finding]) -> Iterator[SuggestionFailure]:
        """Run the checks once for all `findings`, and bisect them if a check newly fails."""
        verifier = self.verifier
        patched_snapshot = self._apply_suggestions(findings)
        scope = verifier.compute_scope(patched_snapshot)
        checks = verifier.select_checks(scope.checks)
        records = verifier.check_runner.run_checks(
            verifier.build_checked_snapshot(patched_snapshot, scope),
            checks,
            self.cancel,
            is_baseline=True,
            # A coder that applies the suggestions gets this tree, and these records are reused.
            source_paths=verifier.list_changed_source_files(scope),
        )
        record = next(filter(self._is_new_failure, records), None)
        if record is None and len(records) == len(checks):
            return
        if middle := len(findings) // 2:
            yield from self._iter_check_failures(findings[:middle])
            yield from self._iter_check_failures(findings[middle:])
        elif record:
            reason = f"the check `{record.name}` {describe_failure(record)}"
            yield SuggestionFailure(findings[0], reason, record.output)
        else:
            yield SuggestionFailure(findings[0], "setup fails")

    def _is_new_failure(self, record: CommandRecord) -> bool:
        if record.passed:
            return False
        tree = self._unpatched_scope.checked_tree
        reference = self.verifier.collect_evidence(tree).find_record("check", record.name, tree)
        if reference is None or reference.passed:
            return True
        load_outcome = self.verifier.check_runner.load_outcome
        return not compare_failures(load_outcome(record), load_outcome(reference)).is_inherited

    @cached_property
    def _unpatched_scope(self) -> ChangeScope:
        """The scope of the change, whose checks have all run."""
        return self.verifier.run_checks_and_reproductions(
            self.snapshot, self.cancel, fail_fast=False
        )

    def _apply_suggestions(self, findings: Sequence[Finding]) -> Snapshot:
        mirror, snapshot = self.verifier.mirror, self.snapshot
        edits = {(finding.path, finding.line): finding.suggestion or "" for finding in findings}
        tree = replace_lines(mirror, snapshot.tree, edits)
        return wrap_tree(mirror, tree, [snapshot.commit], snapshot.base_commit)


def _group_compatible_suggestions(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Split `findings` into groups in which no line has two suggestions."""
    groups: list[dict[tuple[str, int], Finding]] = []
    for finding in findings:
        location = (finding.path, finding.line)
        if all(location in group for group in groups):
            groups.append({})
        next(group for group in groups if location not in group)[location] = finding
    return [list(group.values()) for group in groups]
