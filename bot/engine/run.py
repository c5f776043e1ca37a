"""The state of a run, derived from its journal."""

import secrets
import threading
import time
from functools import cached_property

from bot.engine.events import (
    CancelRequested,
    InputsSet,
    NodeEnded,
    NodeOutcome,
    NodeStarted,
    PauseRequested,
    RunEnded,
    RunResumed,
    RunRetried,
    RunStarted,
    RunSuspended,
)
from bot.engine.report import RunStatus
from bot.engine.user_input import InputProvided, InputRequested
from bot.git.snapshot import Snapshot
from bot.journal.journal import Journal, JournalEntry, ScopedLog
from bot.recipe.plan import Plan


def generate_run_id() -> str:
    return f"{time.strftime('%m%d', time.gmtime())}-{secrets.token_hex(4)}"


def get_run_branch(run_id: str) -> str:
    return f"proofbot/{run_id}"


def get_run_directory(run_id: str) -> str:
    return f".proofbot/runs/{run_id}"


class Run:
    """A live view of one run, which threads may share.

    Every property reflects the journal's current contents. Only the start entry, which never
    changes, and the incrementally folded node outcomes are cached.
    """

    def __init__(self, journal: Journal, run_id: str) -> None:
        self.id = run_id
        self.journal = journal
        self.log = ScopedLog(journal, run_id)
        self._lock = threading.Lock()
        self._last_folded_sequence = 0
        self._outcomes: dict[str, NodeOutcome] = {}
        self._artifacts: dict[str, str] = {}

    @cached_property
    def start_entry(self) -> JournalEntry[RunStarted]:
        return self.log.list_entries(RunStarted)[0]

    @property
    def start_event(self) -> RunStarted:
        return self.start_entry.event

    @property
    def plan(self) -> Plan:
        return self.start_event.plan

    @property
    def branch(self) -> str:
        return get_run_branch(self.id)

    @property
    def inputs(self) -> dict[str, str]:
        inputs = dict(self.start_event.inputs)
        for update in self.log.list_events(InputsSet):
            inputs |= update.values
        return inputs

    @property
    def attempt_log(self) -> ScopedLog:
        """The run's root-level events since its last retry."""
        return ScopedLog(
            self.journal, self.id, after_sequence=self.log.get_last_sequence(RunRetried)
        )

    @property
    def end_entry(self) -> JournalEntry[RunEnded] | None:
        return self.attempt_log.find_last_entry(RunEnded)

    @property
    def suspension(self) -> RunSuspended | None:
        entry = self.log.find_last_entry(RunSuspended)
        if entry and entry.sequence == self.journal.get_last_run_sequence(self.id):
            return entry.event
        return None

    @property
    def status(self) -> RunStatus:
        if end_entry := self.end_entry:
            status = end_entry.event.outcome.status
            return "completed" if status == "skipped" else status
        suspension = self.suspension
        return suspension.status if suspension else "running"

    @property
    def snapshot(self) -> Snapshot:
        """The snapshot at which the run last ended or was suspended, or else started."""
        entries: list[JournalEntry[RunEnded | RunSuspended]]
        entries = self.log.list_entries(RunEnded, RunSuspended)
        return entries[-1].event.snapshot if entries else self.start_event.snapshot

    @property
    def pause_request(self) -> PauseRequested | None:
        resume_sequence = max(
            self.log.get_last_sequence(RunResumed), self.log.get_last_sequence(RunRetried)
        )
        log = ScopedLog(self.journal, self.id, after_sequence=resume_sequence)
        return log.find_last_event(PauseRequested)

    @property
    def cancel_request(self) -> CancelRequested | None:
        return self.attempt_log.find_last_event(CancelRequested)

    @property
    def open_input_requests(self) -> list[InputRequested]:
        return [entry.event for entry in self.open_input_request_entries]

    @property
    def open_input_request_entries(self) -> list[JournalEntry[InputRequested]]:
        if self.end_entry:
            return []
        answered_ids = {
            entry.event.request_id
            for entry in self.journal.list_entries(InputProvided, run_id=self.id)
        }
        return [
            entry
            for entry in self.journal.list_entries(InputRequested, run_id=self.id)
            if entry.event.id not in answered_ids and self._is_request_active(entry)
        ]

    @property
    def artifacts(self) -> dict[str, str]:
        """A copy of the path of each artifact, by name."""
        self._fold_node_outcomes()
        with self._lock:
            return dict(self._artifacts)

    def find_node_outcome(self, node_id: str) -> NodeOutcome | None:
        """Return the outcome of the latest execution of `node_id`, if any has ended."""
        self._fold_node_outcomes()
        with self._lock:
            return self._outcomes.get(node_id)

    def _fold_node_outcomes(self) -> None:
        # Read first: taking the journal's lock under `_lock` could deadlock with `get_view`.
        entries = self.journal.list_entries(
            NodeEnded, run_id=self.id, after_sequence=self._last_folded_sequence
        )
        with self._lock:
            for entry in entries:
                if entry.sequence > self._last_folded_sequence:
                    self._outcomes[entry.event.node_id] = entry.event.outcome
                    self._artifacts |= entry.event.outcome.artifacts
                    self._last_folded_sequence = entry.sequence

    def _is_request_active(self, request_entry: JournalEntry[InputRequested]) -> bool:
        """Return whether the requesting node and all its ancestors are still executing.

        The losing branch of a parallel node leaves its request unanswered.
        """
        path = request_entry.path.partition("#")[0]
        while path:
            log = ScopedLog(self.journal, self.id, path)
            start_entry = log.find_last_entry(NodeStarted)
            if start_entry is None or log.get_last_sequence(NodeEnded) > start_entry.sequence:
                return False
            path = start_entry.event.parent_path
        return True


def get_run(journal: Journal, run_id: str) -> Run:
    """Return the `Run` for `run_id` that all users of `journal` share."""
    return journal.get_view((Run, run_id), lambda: Run(journal, run_id))


def list_runs(journal: Journal) -> list[Run]:
    """Return the shared `Run` of each run in `journal`, oldest first."""
    return [get_run(journal, entry.run_id) for entry in journal.list_entries(RunStarted)]
