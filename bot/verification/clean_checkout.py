"""A checkout that only setup has modified, and the records of the commands that run in it."""

from collections.abc import Sequence
from copy import replace
from functools import partial
from itertools import islice

from bot.cancellation import CancellationToken
from bot.config.settings import Check
from bot.git.snapshot import Snapshot
from bot.journal.journal import ScopedLog, compute_blob_digest
from bot.masking import mask_secrets
from bot.sandbox.command import CommandResult, SandboxCommand
from bot.verification.check_execution import execute_check
from bot.verification.command_record import build_command_record, build_setup_record
from bot.verification.events import CommandRecorded, ImportsVerified
from bot.verification.expected_output import contains_expected_output
from bot.verification.outcomes import CheckOutcome, encode_statuses, index_statuses, merge_attempts
from bot.verification.results import CommandRecord
from bot.verification.shadowing import find_shadowing_copies, list_project_packages
from bot.workspace.checkout import Checkout
from bot.workspace.read_tracker import ReadTracker
from bot.workspace.setup import SetupRunner

MAX_MISSING_PATHS = 50
MAX_UNREAD_PATHS = 500
REPRODUCTION_TIMEOUT_SEC = 120


class CleanCheckout:
    """A clean checkout, created when the first command needs it."""

    def __init__(
        self,
        setup_runner: SetupRunner,
        log: ScopedLog,
        snapshot: Snapshot,
        cancel: CancellationToken,
        is_baseline: bool,
    ) -> None:
        self._setup_runner = setup_runner
        self._log = log
        self._snapshot = snapshot
        self._cancel = cancel
        self._is_baseline = is_baseline
        self._checkout: Checkout | None = None
        self._setup_inputs: frozenset[str] = frozenset()
        self._prerequisites: list[Check] = []

    def queue_prerequisite(self, check: Check) -> None:
        """Rerun `check` before the next check, to recreate its build output in this checkout."""
        self._prerequisites.append(check)

    def run_check(self, check: Check, source_paths: Sequence[str]) -> CommandRecord | None:
        self._run_prerequisites()
        outcome = self._run_with_retries(check, source_paths)
        if not (outcome.record and outcome.statuses):
            return outcome.record and self._save_record(outcome.record)
        blob = encode_statuses(outcome.statuses)
        record = replace(outcome.record, statuses_digest=compute_blob_digest(blob))
        return self._save_record(record, blob)

    def verify_imports(self, checks: Sequence[Check]) -> None:
        """Record whether `checks` import an installed copy. This modifies the checkout."""
        tree, names = self._snapshot.tree, tuple(check.name for check in checks)
        events = self._log.list_events(ImportsVerified)
        if any((event.tree, event.checks) == (tree, names) for event in events):
            return
        packages = list_project_packages(self._setup_runner.context.mirror, tree)
        if not packages:
            return
        self._run_prerequisites()
        if checkout := self._checkout:
            runners = [(check, partial(self._rerun_check, checkout, check)) for check in checks]
            copies = find_shadowing_copies(
                checkout, self._snapshot, packages, runners, self._cancel
            )
            self._log.append_events(ImportsVerified(tree, names, copies))

    def run_command(self, command: SandboxCommand) -> CommandResult | None:
        checkout = self._prepare_checkout()
        return checkout.run_command(command, self._cancel) if checkout else None

    def run_reproduction(
        self, name: str, script: str, expected_output: str | None
    ) -> CommandRecord | None:
        command = SandboxCommand(
            script, timeout_sec=REPRODUCTION_TIMEOUT_SEC, max_captured_bytes=2**20
        )
        result = self.run_command(command)
        if result is None:
            return None
        template = CommandRecord("reproduction", name, script, self._snapshot.tree, 0)
        record = build_command_record(template, result)
        if (
            expected_output
            and contains_expected_output(result.output, expected_output)
            and not contains_expected_output(record.output, expected_output)
        ):
            # Truncation removed the text that identifies the defect.
            output = f"[…]\n{mask_secrets(expected_output)}\n{record.output}"
            record = replace(record, output=output)
        return self._save_record(record)

    def remove_checkout(self) -> None:
        if self._checkout:
            self._checkout.remove_directories()

    def _run_prerequisites(self) -> None:
        while self._prerequisites:
            self._run_with_retries(self._prerequisites.pop(0))

    def _run_with_retries(self, check: Check, source_paths: Sequence[str] = ()) -> CheckOutcome:
        outcome = CheckOutcome()
        for attempt in range(1, check.retries + 2):
            checkout = self._prepare_checkout()
            if checkout is None:
                break
            # What setup read, it may have compiled or installed for the tests.
            tracked_paths = [path for path in source_paths if path not in self._setup_inputs]
            read_tracker = ReadTracker(checkout.directories.work, tracked_paths)
            execution = execute_check(checkout, check, self._cancel, keeps_going=self._is_baseline)
            record = replace(
                execution.build_record(self._snapshot.tree),
                attempts=attempt,
                unread_paths=read_tracker.list_unread_files()[:MAX_UNREAD_PATHS],
            )
            statuses = index_statuses(execution.test_results or ())
            outcome = CheckOutcome(record, merge_attempts(outcome.statuses, statuses))
            if not record.failed:
                break
        return outcome

    def _prepare_checkout(self) -> Checkout | None:
        """Return the checkout, restored to the snapshot, or None if setup fails."""
        if self._checkout:
            # A check that formats or generates files must not change what the next one sees.
            self._checkout.restore_snapshot(self._snapshot, self._cancel)
            return self._checkout
        records = (event.record for event in self._log.list_events(CommandRecorded))
        if any(record.kind == "setup" and record.tree == self._snapshot.tree for record in records):
            return None
        setup_result = self._setup_runner.prepare_checkout(self._snapshot, self._cancel)
        self._checkout = setup_result.checkout
        if environment := setup_result.environment:
            self._setup_inputs = environment.accessed_paths.files
        if failure := setup_result.failure:
            self._save_record(build_setup_record(failure, self._snapshot.tree))
            return None
        return self._checkout

    def _rerun_check(self, checkout: Checkout, check: Check) -> CommandRecord:
        return execute_check(checkout, check, self._cancel).build_record(self._snapshot.tree)

    def _save_record(self, record: CommandRecord, *blobs: bytes) -> CommandRecord:
        """Append and return `record`, with the content that its checkout lacked."""
        errors = self._setup_runner.context.fetcher.fetch_content(record.tree).fetch_errors
        record = replace(record, missing_content=dict(islice(errors.items(), MAX_MISSING_PATHS)))
        self._log.append_events(CommandRecorded(record, self._is_baseline), blobs=blobs)
        return record
