"""Processes a topic: acquires its lease, reads events, advances runs and publishes results."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

from bot.cancellation import CancellationError, CancellationToken, spawn_thread
from bot.engine.advance import advance_run
from bot.engine.budget.ledger import Ledger
from bot.engine.node_context import PullRequestIntegration, ToolProvider, list_no_tools
from bot.engine.run import Run, list_runs
from bot.git.upstream.protocol import RootUpstream
from bot.journal.journal import Journal
from bot.journal.store import Store, WriteConflict
from bot.recipe.nodes import CommandNode, walk_nodes
from bot.runtime.channels import (
    DEFAULT_POLL_INTERVAL_SEC,
    BackgroundTasks,
    Channel,
    EventSource,
    Poller,
    Publisher,
    TopicTask,
)
from bot.runtime.resources import HostResources


class Lease(Protocol):
    """The exclusive right to write to one topic."""

    def open_store(self) -> Store | None:
        """Return the topic's store for reading, or None if another process holds the lease."""

    def acquire_or_verify(self, on_loss: Callable[[], None]) -> None:
        """Acquire the lease, or verify that it is still held. Raise WriteConflict otherwise.

        This is called before any model call or write to GitHub. `on_loss` reports a later loss.
        """

    def release(self) -> None: ...


@dataclass(frozen=True)
class Topic:
    """An issue, a pull request, a bot or a local run: one journal, with all that processes it."""

    lease: Lease
    resources: HostResources
    ledger: Ledger
    upstream: RootUpstream
    channels: Sequence[Channel]
    # Fetches the run's commits into the mirror, and returns its pull request integration.
    create_integration: Callable[[Run], PullRequestIntegration]
    # Whether only one run at a time may write code, as required when runs share a branch.
    serialize_writes: bool = True
    # Schedules the next `process_topic` at a Unix time. A host without a scheduler ignores it.
    schedule_processing: Callable[[float], None] = lambda _due_time: None
    # Tools for the topic's agents, in addition to the integration's.
    extra_tools: ToolProvider = list_no_tools

    @cached_property
    def event_sources(self) -> list[EventSource]:
        return [channel for channel in self.channels if isinstance(channel, EventSource)]

    @cached_property
    def publishers(self) -> list[Publisher]:
        return [channel for channel in self.channels if isinstance(channel, Publisher)]

    @cached_property
    def pollers(self) -> list[Poller]:
        return [channel for channel in self.channels if isinstance(channel, Poller)]

    @cached_property
    def background_tasks(self) -> list[BackgroundTasks]:
        return [channel for channel in self.channels if isinstance(channel, BackgroundTasks)]


def process_topic(topic: Topic, cancel: CancellationToken) -> Journal | None:
    """Process `topic` until it has no pending events, and return its journal.

    Return None if another process holds the lease. Raise CancellationError if `cancel` is set.
    """
    journal = None
    while store := topic.lease.open_store():
        try:
            journal = Journal(store)
            with cancel.create_child() as session_cancel:
                session = _LeaseSession(topic, journal, session_cancel)
                session.process_events()
            if (due_time := session.get_next_due_time()) is not None:
                topic.schedule_processing(due_time)
        finally:
            topic.lease.release()
        cancel.raise_if_cancelled()
        if not any(source.has_pending_events(journal) for source in topic.event_sources):
            break
    return journal


class _LeaseSession:
    """The processing of a topic between one acquisition of its lease and the release."""

    def __init__(self, topic: Topic, journal: Journal, cancel: CancellationToken) -> None:
        self._topic = topic
        self._journal = journal
        self._cancel = cancel
        self._active_tasks: dict[str, Future[None]] = {}
        # The next poll time of each run that this session has advanced, or None without a timer.
        self._next_poll_times: dict[str, float | None] = {}
        self._errors: list[BaseException] = []

    def process_events(self) -> None:
        """Read new events, run all due tasks, and publish. Raise the first error of a task."""
        journal, publishers = self._journal, self._topic.publishers
        initial_sequence = journal.last_sequence
        for run in list_runs(journal):
            self._topic.resources.register_secrets(run.plan.config)
        for source in self._topic.event_sources:
            source.ingest_events(journal)
        is_idle = journal.last_sequence == initial_sequence and not self._collect_due_tasks()
        if is_idle and not any(publisher.needs_publishing(journal) for publisher in publishers):
            return
        self._topic.lease.acquire_or_verify(self._handle_lease_loss)
        try:
            self._supervise_tasks()
        finally:
            self._cancel.request_cancellation()
            wait(self._active_tasks.values())
        for error in self._errors:
            if isinstance(error, WriteConflict):
                raise error  # The new holder of the lease publishes instead.
        for publisher in publishers:
            publisher.publish_state(journal)
        if self._errors:
            raise self._errors[0]

    def get_next_due_time(self) -> float | None:
        due_times = [
            *self._next_poll_times.values(),
            *(tasks.get_next_due_time(self._journal) for tasks in self._topic.background_tasks),
        ]
        return min((due_time for due_time in due_times if due_time is not None), default=None)

    def _handle_lease_loss(self) -> None:
        self._errors.append(WriteConflict("Another process has taken over this topic's lease."))
        self._cancel.request_cancellation()

    def _supervise_tasks(self) -> None:
        """Start tasks as they become due and call the pollers, until no task is active."""
        next_sync_times: dict[Poller, float] = {}
        while True:
            for name, task in self._collect_due_tasks().items():
                self._active_tasks[name] = spawn_thread(partial(task, self._cancel))
            if not self._active_tasks:
                return
            for poller in self._topic.pollers:
                if poller not in next_sync_times or time.monotonic() >= next_sync_times[poller]:
                    poller.sync_state(self._journal)
                    next_sync_times[poller] = time.monotonic() + poller.interval_sec
            wait(self._active_tasks.values(), DEFAULT_POLL_INTERVAL_SEC, FIRST_COMPLETED)
            for name in [name for name, future in self._active_tasks.items() if future.done()]:
                error = self._active_tasks.pop(name).exception()
                if error and not isinstance(error, CancellationError):
                    self._errors.append(error)

    def _collect_due_tasks(self) -> dict[str, TopicTask]:
        """Return the background tasks and runs that should start now, by name or run id."""
        if self._cancel.is_cancelled or self._errors:
            return {}
        due_tasks: dict[str, TopicTask] = {}
        for channel in self._topic.background_tasks:
            due_tasks.update(channel.get_due_tasks(self._journal))
        runs = [run for run in list_runs(self._journal) if not run.end_entry]
        is_writing = any(run.id in self._active_tasks and can_write_code(run) for run in runs)
        for run in runs:
            suspension = run.suspension
            if run.id in self._active_tasks or (
                suspension and (not suspension.has_timer or self._should_delay_poll(run))
            ):
                continue
            if self._topic.serialize_writes and can_write_code(run) and not run.cancel_request:
                if is_writing:
                    continue
                is_writing = True
            due_tasks[run.id] = partial(self._advance_run, run)
        return {name: task for name, task in due_tasks.items() if name not in self._active_tasks}

    def _should_delay_poll(self, run: Run) -> bool:
        """Return whether the waiting `run` must not poll now.

        A run polls once per session, and again if its timer expires while other tasks are active.
        """
        if run.id not in self._next_poll_times:
            return False
        poll_time = self._next_poll_times[run.id]
        return not self._active_tasks or poll_time is None or poll_time > time.time()

    def _advance_run(self, run: Run, cancel: CancellationToken) -> None:
        topic = self._topic
        self._next_poll_times[run.id] = None
        services = topic.resources.create_run_services(run, topic.ledger, topic.upstream)
        integration = topic.create_integration(run)
        self._next_poll_times[run.id] = advance_run(
            run, services, integration, cancel, topic.extra_tools
        )


def can_write_code(run: Run) -> bool:
    """Return whether `run` has a `command` node, or a non-reviewer that can change files."""
    agents = (agent for agent in run.plan.agents.values() if not agent.is_reviewer)
    return any({"write", "shell"} & set(agent.access) for agent in agents) or any(
        isinstance(node, CommandNode) for node in walk_nodes(run.plan.recipe.steps)
    )
