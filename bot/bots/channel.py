"""The channel that drives a bot's topic: its definition, timers, turns and workers."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from bot.bots.auto_pause import build_pause_events
from bot.bots.coordinator import Coordinator
from bot.bots.events import DefinitionLoaded, MessageQueued
from bot.bots.host import BotHost, open_setup_runner
from bot.bots.load import load_definition_event
from bot.bots.measurements import measure_milestones
from bot.bots.state import Bot, BotWorker
from bot.bots.timer_dispatch import (
    compute_next_due_time,
    fire_due_timers,
    list_due_timers,
    register_new_timers,
)
from bot.bots.timers import build_timers
from bot.bots.turn import BotTurn
from bot.bots.worker_sync import import_worker_events
from bot.cancellation import CancellationToken
from bot.errors import InputError, WaitSuspension
from bot.github.errors import GitHubError
from bot.journal.journal import Journal
from bot.runtime.channels import (
    BackgroundTasks,
    EventSource,
    Poller,
    TopicTask,
)

type Clock = Callable[[], float]


class BotChannel(EventSource, Poller, BackgroundTasks):
    """Reports a bot's due timers, turns and workers as background tasks.

    Timers are disabled if `clock` is None. With `poll_workers`, waiting workers are dispatched too,
    so that their watches are polled.
    """

    def __init__(
        self, host: BotHost, name: str, clock: Clock | None, *, poll_workers: bool = False
    ) -> None:
        self.interval_sec = host.interval_sec
        self.host = host
        self.bot_name = name
        self._clock = clock
        self._poll_workers = poll_workers
        self._import_lock = threading.Lock()
        self._dispatched_controls: set[tuple[str, int]] = set()

    def reload_definition(self, journal: Journal, *, skip_if_idle: bool = False) -> None:
        """Load the bot's definition file, and append it to `journal` if it changed.

        With `skip_if_idle`, nothing is stored for a bot that has no history, timers or errors.
        """
        bot = Bot(self.bot_name, journal)
        event = load_definition_event(
            self.bot_name, self.host.get_files(), bot.definition_event.definition
        )
        has_work = event.error or (event.definition and build_timers(event.definition))
        if event == bot.definition_event or (
            skip_if_idle and not (journal.last_sequence or has_work)
        ):
            return
        notices = [_build_invalid_definition_notice(self.bot_name, event)] if event.error else []
        bot.log.append_events(event, *notices)

    def ingest_events(self, journal: Journal) -> None:
        bot = Bot(self.bot_name, journal)
        self.reload_definition(journal, skip_if_idle=True)
        if self._clock:
            register_new_timers(bot, self._clock())
        self._sync_workers(bot)

    def has_pending_events(self, journal: Journal) -> bool:
        """Return False, because a worker schedules its bot after it reports."""
        return False

    def sync_state(self, journal: Journal) -> None:
        with suppress(GitHubError, WaitSuspension):
            self._sync_workers(Bot(self.bot_name, journal))

    def get_due_tasks(self, journal: Journal) -> Mapping[str, TopicTask]:
        bot = Bot(self.bot_name, journal)
        tasks: dict[str, TopicTask] = {
            worker.id: partial(self._dispatch_worker, bot, worker)
            for worker in bot.active_workers
            if self._needs_processing(worker)
        }
        if self._clock and list_due_timers(bot, now := self._clock()):
            tasks["timers"] = partial(self._fire_timers, bot, now)
        elif self._needs_turn(bot):
            tasks["turn"] = partial(self._run_turn, bot)
        return tasks

    def get_next_due_time(self, journal: Journal) -> float | None:
        return compute_next_due_time(Bot(self.bot_name, journal))

    def _needs_turn(self, bot: Bot) -> bool:
        if bot.definition_event.definition is None or not bot.is_busy:
            return False
        suspension = bot.turn_suspension
        return suspension is None or (
            suspension.until is not None and suspension.until <= time.time()
        )

    def _needs_processing(self, worker: BotWorker) -> bool:
        is_due = worker.is_due or (self._poll_workers and worker.status == "waiting")
        return is_due and (worker.id, worker.last_control_seq) not in self._dispatched_controls

    def _run_turn(self, bot: Bot, cancel: CancellationToken) -> None:
        with cancel.create_child() as turn_cancel, ExitStack() as exit_stack:
            turn = BotTurn(bot, self.host.open_store, turn_cancel)
            turn.run_turn(Coordinator(self.host, turn, exit_stack).build_turn_context)

    def _fire_timers(self, bot: Bot, now: float, cancel: CancellationToken) -> None:
        def record_measurements() -> None:
            branch_head = self.host.fetch_branch_head()
            services = self.host.build_services(bot, "readings")
            config = self.host.load_bot_config(bot)
            with open_setup_runner(services, config, branch_head) as setup_runner:
                measure_milestones(bot, setup_runner, branch_head.snapshot, now, cancel)

        try:
            fire_due_timers(bot, now, record_measurements)
        except InputError as error:
            if events := build_pause_events(bot, f"It cannot measure its milestones: {error}"):
                bot.log.append_events(*events)

    def _dispatch_worker(self, bot: Bot, worker: BotWorker, cancel: CancellationToken) -> None:
        self._dispatched_controls.add((worker.id, worker.last_control_seq))
        bot.journal.store.flush_writes()
        try:
            self.host.dispatch_worker(worker.id, cancel)
        finally:
            self._sync_workers(bot)

    def _sync_workers(self, bot: Bot) -> None:
        with self._import_lock:
            for worker in bot.active_workers:
                import_worker_events(bot, worker.id, self.host.load_worker_journal(worker.id))


def _build_invalid_definition_notice(bot_name: str, event: DefinitionLoaded) -> MessageQueued:
    consequence = (
        "The last valid definition stays in effect" if event.definition else "The bot cannot start"
    )
    return MessageQueued(
        f"The definition of {bot_name} is not valid. {consequence}.", quoted_text=event.error
    )
