"""Collects the evidence for a verdict, running the commands that have no record yet."""

from collections.abc import Callable, Collection
from copy import replace
from dataclasses import dataclass

import msgspec

from bot.cancellation import CancellationToken
from bot.config.settings import Check, Config
from bot.git.commits import CommitBuilder
from bot.git.diff import list_changes
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot, is_under_any
from bot.journal.journal import Event, ScopedLog
from bot.verification.baseline_runs import BaselineRunner
from bot.verification.change_scope import ChangeScope, compute_change_scope, require_merge_base
from bot.verification.check_runner import CheckRunner
from bot.verification.checked_trees import wrap_tree
from bot.verification.evidence import Evidence, collect_evidence
from bot.verification.file_roles import is_source_file
from bot.verification.results import CommandRecord
from bot.verification.verdict import Verdict, compute_verdict


class VerificationCompleted(Event, frozen=True):
    """Stores the scope and not the verdict, which a dismissal or a CI result can still change."""

    stored_name = "Judged"

    scope: ChangeScope = msgspec.field(name="case")


@dataclass(frozen=True)
class Verifier:
    commit_builder: CommitBuilder
    check_runner: CheckRunner
    config: Config
    log: ScopedLog
    includes_review: bool
    is_external_contributor: bool
    # Whether checks run on the merge with the base, as a pull request's CI does.
    merges_base: bool
    describe_missing_change: Callable[[ChangeScope], str]

    @property
    def mirror(self) -> Mirror:
        return self.commit_builder.mirror

    def compute_scope(self, snapshot: Snapshot) -> ChangeScope:
        return compute_change_scope(
            self.commit_builder,
            snapshot,
            self.config,
            includes_review=self.includes_review,
            is_external_contributor=self.is_external_contributor,
            merges_base=self.merges_base,
        )

    def collect_evidence(self, tree: str) -> Evidence:
        return collect_evidence(self.log.journal, self.log.run_id, tree)

    def evaluate_snapshot(
        self, snapshot: Snapshot, cancel: CancellationToken, *, fail_fast: bool = False
    ) -> Verdict:
        """Return the verdict on the committed `snapshot`, and record its scope."""
        scope = self.run_checks_and_reproductions(snapshot, cancel, fail_fast=fail_fast)
        scope = replace(scope, missing_change=self.describe_missing_change(scope))
        if VerificationCompleted(scope) != self.log.find_last_event(VerificationCompleted):
            self.log.append_events(VerificationCompleted(scope))
        return compute_verdict(scope, self.collect_evidence(snapshot.tree))

    def run_checks_and_reproductions(
        self,
        snapshot: Snapshot,
        cancel: CancellationToken,
        *,
        fail_fast: bool,
        check_names: Collection[str] = (),
    ) -> ChangeScope:
        """Run the checks, reproductions and baseline comparisons, and return the scope.

        `check_names` defaults to all applicable checks. With `fail_fast`, stop at the first
        failing check, unless the base has all of its failures too.
        """
        scope = self.compute_scope(snapshot)
        checked_snapshot = self.build_checked_snapshot(snapshot, scope)
        checks = (
            self._select_checks_with_prerequisites(check_names, scope.checked_tree)
            if check_names
            else self.select_checks(scope.checks)
        )
        source_paths = self.list_changed_source_files(scope)
        records = self.check_runner.run_checks(
            checked_snapshot, checks, cancel, fail_fast=fail_fast, source_paths=source_paths
        )
        baseline_runner = BaselineRunner(
            self.mirror, self.check_runner, scope, checked_snapshot, checks, records, cancel
        )
        comparisons = baseline_runner.compare_failures()
        if fail_fast and any(comparison.is_inherited for comparison in comparisons.values()):
            return self.run_checks_and_reproductions(
                snapshot, cancel, fail_fast=False, check_names=check_names
            )
        for finding in self.collect_evidence(snapshot.tree).reproducible_findings:
            script = finding.reproduction_script or ""
            self.check_runner.run_reproduction(
                snapshot, finding.id, script, finding.expected_output, cancel
            )
        return replace(
            scope,
            unfetched_paths=self._list_unfetched_paths(scope, records[0]) if records else (),
            changed_tests=baseline_runner.find_changed_tests(),
            failure_comparisons=comparisons,
        )

    def build_checked_snapshot(self, snapshot: Snapshot, scope: ChangeScope) -> Snapshot:
        """Return the snapshot on which the checks of `snapshot` run."""
        parents = [snapshot.commit, scope.checked_base]
        return wrap_tree(self.mirror, scope.checked_tree, parents, snapshot.base_commit)

    def build_merge_base_snapshot(self, snapshot: Snapshot) -> Snapshot:
        """Return the snapshot at which `snapshot` left its base. Raise InputError without one."""
        merge_base = require_merge_base(self.mirror, snapshot)
        return Snapshot.from_commit(self.mirror, merge_base, snapshot.base_commit)

    def list_changed_source_files(self, scope: ChangeScope) -> list[str]:
        # A service reads its source before any check starts.
        if any(service.run for service in self.config.services):
            return []
        return [
            change.path
            for change in list_changes(self.mirror, scope.base_tree, scope.tree)
            if is_source_file(change.path) and change.path not in scope.ignored_paths
        ]

    def _list_unfetched_paths(self, scope: ChangeScope, record: CommandRecord) -> tuple[str, ...]:
        """Return the paths with missing content that are part of the change."""
        if not record.missing_content:
            return ()
        changes = list_changes(self.mirror, scope.base, scope.tree)
        changed_paths = [change.path for change in changes]
        missing_paths = {*record.missing_content, *self.check_runner.list_missing_paths(scope.tree)}
        return tuple(sorted(path for path in missing_paths if is_under_any(path, changed_paths)))

    def select_checks(self, names: Collection[str]) -> list[Check]:
        return [check for check in self.config.checks if check.name in names]

    def _select_checks_with_prerequisites(self, names: Collection[str], tree: str) -> list[Check]:
        """Return the checks in `names`, and passed checks whose build output they may need."""
        evidence = self.collect_evidence(tree)
        records = (evidence.find_record("check", check.name, tree) for check in self.config.checks)
        passed_names = (record.name for record in records if record and record.passed)
        return self.select_checks({*names, *passed_names})
