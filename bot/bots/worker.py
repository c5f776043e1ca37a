"""Connects a worker's topic to its bot's controls, memory, workspace and budget."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from bot.agents.tools.base import Tool
from bot.bots.budget import BotBudget
from bot.bots.events import MemoryDeleted, MemorySaved, WorkerReported
from bot.bots.files import MAX_FILE_BYTES, BotWorkspace, write_workspace_file
from bot.bots.memory import BotMemory
from bot.bots.memory_tools import MemoryTools
from bot.bots.state import Bot
from bot.bots.worker_sync import build_worker_report, get_import_cursor, import_bot_events
from bot.engine.events import RunEnded, RunSuspended
from bot.engine.node_context import NodeContext
from bot.engine.run import Run, list_runs
from bot.errors import InputError, WaitSuspension
from bot.github.errors import GitHubError
from bot.journal.journal import Journal, JournalEntry
from bot.recipe.agent import Agent
from bot.runtime.artifacts import list_artifacts
from bot.runtime.channels import (
    EventSource,
    Poller,
    Publisher,
)
from bot.runtime.processor import Topic
from bot.runtime.resources import HostResources

MAX_ARTIFACTS = 20


def build_worker_topic(topic: Topic, get_bot: Callable[[], Bot], interval_sec: float) -> Topic:
    """Return `topic` extended for a worker. `get_bot` returns the bot's current state.

    The worker's channel is last, so that its report reflects what the others published.
    """

    channels = [*topic.channels, _WorkerChannel(topic.resources, get_bot, interval_sec)]
    return copy.replace(
        topic,
        ledger=BotBudget(topic.ledger, get_bot),
        channels=channels,
        extra_tools=_WorkerMemoryAccess(get_bot).list_tools,
    )


def has_pending_report(bot: Bot, journal: Journal) -> bool:
    """Return whether the worker's `journal` has a report that `bot` has not imported."""
    if (report_entry := journal.find_last_entry(WorkerReported)) is None:
        return False
    run_id = _get_worker_run(journal).id
    is_active = any(worker.id == run_id for worker in bot.active_workers)
    return is_active and report_entry.sequence > get_import_cursor(bot.journal, run_id)


def _get_worker_run(journal: Journal) -> Run:
    """Return the worker's own run. Users may start further runs on its pull request."""
    return list_runs(journal)[0]


class _WorkerChannel(EventSource, Publisher, Poller):
    def __init__(
        self, resources: HostResources, get_bot: Callable[[], Bot], interval_sec: float
    ) -> None:
        self.interval_sec = interval_sec
        self._resources = resources
        self._get_bot = get_bot

    def ingest_events(self, journal: Journal) -> None:
        for run in list_runs(journal)[:1]:
            import_bot_events(self._get_bot(), run)

    def has_pending_events(self, journal: Journal) -> bool:
        """Return False, because the bot schedules its worker after it sends a control."""
        return False

    def sync_state(self, journal: Journal) -> None:
        with suppress(GitHubError, WaitSuspension):
            self.ingest_events(journal)

    def needs_publishing(self, journal: Journal) -> bool:
        if not list_runs(journal) or (run := _get_worker_run(journal)).status == "running":
            return False
        report_entry = journal.find_last_entry(WorkerReported)
        stop_sequence = max(
            run.log.get_last_sequence(RunEnded), run.log.get_last_sequence(RunSuspended)
        )
        return (
            report_entry is None
            or report_entry.sequence < stop_sequence
            or report_entry.event.imported_seq < get_import_cursor(journal)
        )

    def publish_state(self, journal: Journal) -> None:
        if self.needs_publishing(journal):
            run = _get_worker_run(journal)
            journal.append_events(
                build_worker_report(run, list(self._save_artifacts(run)) if run.end_entry else [])
            )

    def _save_artifacts(self, run: Run) -> Iterator[str]:
        """Copy the artifacts within the size limit to the bot's workspace, and yield the paths."""
        mirror = self._resources.open_mirror(run.start_event.origin.repository)
        artifact_roots = run.artifacts.values()
        if not (artifact_roots and mirror.has_objects(run.snapshot.workspace_tree)):
            return
        files = mirror.get_files(run.snapshot.workspace_tree)
        for path in list_artifacts(run, mirror)[:MAX_ARTIFACTS]:
            text = (files.read_file(path, MAX_FILE_BYTES + 1) or b"").decode(errors="replace")
            workspace_path = f"{run.id}/{path.removeprefix('.proofbot/')}"
            with suppress(InputError):
                write_workspace_file(run.journal, workspace_path, text, run.id, is_artifact=True)
                yield workspace_path


class _WorkerMemoryAccess:
    """Gives a worker's agents the bot's memory and files."""

    def __init__(self, get_bot: Callable[[], Bot]) -> None:
        self._get_bot = get_bot

    def list_tools(self, node_context: NodeContext, agent: Agent) -> Sequence[Tool]:
        """Return the memory tools. A reviewer gets none, so the coder's notes cannot bias it."""
        run = node_context.run
        if agent.is_reviewer or run.id != _get_worker_run(run.journal).id:
            return ()
        memory_tools = MemoryTools(
            run.journal, run.id, lambda: self._load_memory(run), lambda: self._load_workspace(run)
        )
        return memory_tools.build_tools()

    def _load_memory(self, run: Run) -> BotMemory:
        journal = self._get_bot().journal
        pending_entries: list[JournalEntry[MemorySaved | MemoryDeleted]]
        pending_entries = run.journal.list_entries(
            MemorySaved, MemoryDeleted, after_sequence=get_import_cursor(journal, run.id)
        )
        return BotMemory.from_journal(journal, *(entry.event for entry in pending_entries))

    def _load_workspace(self, run: Run) -> BotWorkspace:
        journal = self._get_bot().journal
        return BotWorkspace(journal, run.journal, get_import_cursor(journal, run.id))
