"""Runs checks and reproductions in clean checkouts, which no agent has modified."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bot.cancellation import CancellationToken
from bot.config.settings import Check
from bot.git.snapshot import Snapshot
from bot.journal.journal import ScopedLog
from bot.sandbox.command import CommandResult, SandboxCommand
from bot.verification.clean_checkout import CleanCheckout
from bot.verification.events import CommandRecorded
from bot.verification.outcomes import CheckOutcome, decode_statuses
from bot.verification.results import CommandRecord
from bot.workspace.setup import SetupRunner, strip_uncommitted_files


class CheckRunner:
    """Shared by a run's threads. A command that has a record in the log is not run again."""

    def __init__(self, setup_runner: SetupRunner, log: ScopedLog) -> None:
        self._setup_runner = setup_runner
        self._log = log
        self._locks: defaultdict[tuple[str, ...], threading.Lock] = defaultdict(threading.Lock)

    def run_checks(
        self,
        snapshot: Snapshot,
        checks: Sequence[Check],
        cancel: CancellationToken,
        *,
        fail_fast: bool = False,
        is_baseline: bool = False,
        source_paths: Sequence[str] = (),
    ) -> list[CommandRecord]:
        """Return the record of each of `checks`, in order. A setup failure ends the list.

        Each record lists the `source_paths` that its check did not read.
        """
        records: list[CommandRecord] = []
        with (
            self._locks[snapshot.tree,],
            self._open_clean_checkout(snapshot, cancel, is_baseline) as checkout,
        ):
            for check in checks:
                record = self._reuse_record("check", check.name, check.run, snapshot, is_baseline)
                if record and record.passed:
                    checkout.queue_prerequisite(check)
                record = record or checkout.run_check(check, source_paths)
                if record is None:
                    break
                records.append(record)
                if record.failed and fail_fast:
                    break
            has_passed = len(records) == len(checks) and all(record.passed for record in records)
            if checks and has_passed and not is_baseline:
                checkout.verify_imports(checks)
        return records

    def run_reproduction(
        self,
        snapshot: Snapshot,
        name: str,
        script: str,
        expected_output: str | None,
        cancel: CancellationToken,
        *,
        is_baseline: bool = False,
    ) -> CommandRecord | None:
        """Run the model-written `script` in a separate checkout. Return None if setup fails."""
        with (
            self._locks[snapshot.tree, name],
            self._open_clean_checkout(snapshot, cancel, is_baseline) as checkout,
        ):
            record = self._reuse_record("reproduction", name, script, snapshot, is_baseline)
            return record or checkout.run_reproduction(name, script, expected_output)

    def run_script(
        self, snapshot: Snapshot, command: SandboxCommand, cancel: CancellationToken
    ) -> CommandResult | None:
        """Run `command` in a separate checkout, without a record. Return None if setup fails."""
        with self._open_clean_checkout(snapshot, cancel, is_baseline=True) as checkout:
            return checkout.run_command(command)

    def load_outcome(self, record: CommandRecord) -> CheckOutcome:
        if not record.statuses_digest:
            return CheckOutcome(record)
        blob = self._log.journal.store.read_blob(record.statuses_digest)
        return CheckOutcome(record, decode_statuses(blob))

    def list_missing_paths(self, tree: str) -> list[str]:
        """Return every submodule and LFS file of `tree` that cannot be fetched."""
        return list(self._setup_runner.context.fetcher.fetch_content(tree).fetch_errors)

    def _reuse_record(
        self, kind: str, name: str, script: str, snapshot: Snapshot, is_baseline: bool
    ) -> CommandRecord | None:
        """Return the command's latest record on `snapshot`, if it has already run."""
        key = (kind, name, script, snapshot.tree)
        for event in reversed(self._log.list_events(CommandRecorded)):
            record = event.record
            if (record.kind, record.name, record.command, record.tree) == key:
                if record.tests and record.tests.executed and not record.statuses_digest:
                    # Older journals have only counts, which cannot be compared test by test.
                    return None
                if event.is_baseline and not is_baseline:
                    # Record it again, since the report omits baseline records.
                    self._log.append_events(CommandRecorded(record))
                return record
        return None

    @contextmanager
    def _open_clean_checkout(
        self, snapshot: Snapshot, cancel: CancellationToken, is_baseline: bool
    ) -> Iterator[CleanCheckout]:
        checkout = CleanCheckout(
            self._setup_runner, self._log, strip_uncommitted_files(snapshot), cancel, is_baseline
        )
        try:
            yield checkout
        finally:
            checkout.remove_checkout()
