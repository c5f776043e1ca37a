"""Computes from git which files a change touches and which checks apply to it."""

from collections.abc import Iterable
from copy import replace

import msgspec
from msgspec import Struct

from bot.config.patterns import compile_path_matcher
from bot.config.settings import Check, CiCheck, Config
from bot.errors import InputError
from bot.git.commits import CommitBuilder
from bot.git.diff import FileChange, list_changes
from bot.git.mirror import Mirror
from bot.git.snapshot import Snapshot
from bot.verification.base_failures import FailureComparison
from bot.verification.changed_tests import ChangedTest
from bot.verification.checked_trees import BaseMerge, compute_base_merge, compute_trusted_tree
from bot.verification.file_roles import is_test_file

# Stands in for a project's missing tests. Like any command that cannot start, it blocks approval.
PLACEHOLDER_COMMAND = "echo No test command was proved for these paths.; exit 127"


class ChangeScope(Struct, frozen=True, omit_defaults=True):
    """The facts about a change that its verdict depends on."""

    commit: str
    tree: str
    # The merge base, from which the change is measured, and its tree.
    base: str = ""
    base_tree: str = ""
    includes_review: bool = False
    # The path of each change that a reviewer must see, by the change's digest.
    paths_to_review: dict[str, str] = msgspec.field(default={}, name="to_cover")
    ignored_paths: tuple[str, ...] = msgspec.field(default=(), name="ignored")
    # The checks that apply, and those that `paths` excludes.
    checks: tuple[str, ...] = ()
    ci_checks: tuple[str, ...] = ()
    skipped_checks: tuple[str, ...] = msgspec.field(default=(), name="ruled_out")
    # What agents or an external contributor changed.
    untrusted_paths: tuple[str, ...] = ()
    protected_paths: tuple[str, ...] = msgspec.field(default=(), name="protected")
    edited_tests: tuple[str, ...] = ()
    # The last commit before their changes, and its tree after a merge with `checked_base`.
    trusted_commit: str | None = msgspec.field(default=None, name="baseline")
    trusted_tree: str | None = msgspec.field(default=None, name="baseline_tree")
    # Changed submodules and LFS files whose content is missing from the checkout.
    unfetched_paths: tuple[str, ...] = msgspec.field(default=(), name="unfetched_changes")
    # Set for a pull request whose base has advanced.
    base_merge: BaseMerge | None = None
    # The reason against approval, if an agent's task changed no file.
    missing_change: str = ""
    # What running the original tests, and the failing checks on the base, showed.
    changed_tests: tuple[ChangedTest, ...] = ()
    failure_comparisons: dict[str, FailureComparison] = {}

    @property
    def clean_merge(self) -> BaseMerge | None:
        return self.base_merge if self.base_merge and self.base_merge.tree else None

    @property
    def checked_tree(self) -> str:
        """The tree on which checks run. Reviews and reproductions use `tree`."""
        return self.clean_merge.tree if self.clean_merge else self.tree

    @property
    def checked_base(self) -> str:
        return self.clean_merge.base_commit if self.clean_merge else self.base

    @property
    def checked_base_tree(self) -> str:
        return self.clean_merge.base_tree if self.clean_merge else self.base_tree

    @property
    def baseline_tree(self) -> str:
        """The tree that has the original tests."""
        return self.trusted_tree or self.checked_base_tree


def compute_change_scope(
    commit_builder: CommitBuilder,
    snapshot: Snapshot,
    config: Config,
    *,
    includes_review: bool,
    is_external_contributor: bool,
    merges_base: bool,
) -> ChangeScope:
    mirror = commit_builder.mirror
    base = require_merge_base(mirror, snapshot)
    base_tree = mirror.get_tree(base)
    changes = list_changes(mirror, base_tree, snapshot.tree, detect_renames=True)
    changed_paths = {path for change in changes for path in change.paths}
    reviewable_changes = list_reviewable_changes(changes, config)
    reviewable_paths = {change.digest: change.path for change in reviewable_changes}
    ignored_paths = {change.path for change in changes} - {
        change.path for change in reviewable_changes
    }

    authorship = commit_builder.compute_agent_authorship(base, snapshot.commit)
    trusted_commit = base if is_external_contributor else authorship.preceding_commit
    baseline_changes = list_changes(mirror, trusted_commit, snapshot.tree) if trusted_commit else []
    # This excludes a change that was reverted, and one that a merge brought from the base.
    differing_paths = changed_paths | {change.path for change in baseline_changes}
    untrusted_paths = (
        changed_paths if is_external_contributor else authorship.paths & differing_paths
    )
    is_protected = compile_path_matcher(config.protect)
    all_checks: list[Check | CiCheck] = [*config.checks, *config.ci_checks]
    applicable_names = {
        check.name for check in all_checks if _is_check_applicable(check, changed_paths)
    }
    scope = ChangeScope(
        commit=snapshot.commit,
        tree=snapshot.tree,
        base=base,
        base_tree=base_tree,
        includes_review=includes_review,
        paths_to_review=reviewable_paths if includes_review else {},
        ignored_paths=tuple(sorted(ignored_paths)),
        checks=tuple(check.name for check in config.checks if check.name in applicable_names),
        ci_checks=tuple(check.name for check in config.ci_checks if check.name in applicable_names),
        skipped_checks=tuple(
            check.name for check in all_checks if check.name not in applicable_names
        ),
        untrusted_paths=tuple(sorted(untrusted_paths)),
        # A symlink can replace a protected directory, so match each path as a directory too.
        protected_paths=tuple(
            path
            for path in sorted(untrusted_paths)
            if is_protected(path) or is_protected(f"{path}/")
        ),
        edited_tests=tuple(
            change.path
            for change in baseline_changes
            if not change.is_added and change.path in authorship.paths and is_test_file(change.path)
        ),
        trusted_commit=trusted_commit,
        base_merge=compute_base_merge(mirror, snapshot, base) if merges_base else None,
    )
    if trusted_commit is None:
        return scope
    return replace(
        scope, trusted_tree=compute_trusted_tree(mirror, trusted_commit, scope.checked_base)
    )


def require_merge_base(mirror: Mirror, snapshot: Snapshot) -> str:
    """Return the merge base of `snapshot` and its base commit. Raise InputError without one."""
    base = mirror.find_merge_base(snapshot.base_commit, snapshot.commit)
    if base is None:
        raise InputError(
            "The change shares no commit with its base, so there is no diff to evaluate. "
            "If this is a shallow clone, run `git fetch --unshallow`."
        )
    return base


def list_reviewable_changes(changes: Iterable[FileChange], config: Config) -> list[FileChange]:
    """Return the `changes` that `config` does not ignore, including moves to an ignored path."""
    is_ignored = compile_path_matcher(config.ignore)
    return [change for change in changes if not all(map(is_ignored, change.paths))]


def _is_check_applicable(check: Check | CiCheck, changed_paths: set[str]) -> bool:
    is_placeholder = isinstance(check, Check) and check.run == PLACEHOLDER_COMMAND
    # Every real check applies if nothing changed, as on the default branch.
    if not check.paths or not (changed_paths or is_placeholder):
        return True
    return any(map(compile_path_matcher(check.paths), changed_paths))
