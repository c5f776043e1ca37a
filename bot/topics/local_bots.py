"""Hosts a bot on a user's machine, with its definition read from the user's checkout."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from bot.bots.channel import BotChannel, Clock
from bot.bots.host import BotHost, BranchHead
from bot.bots.inbox import BotCommandInbox
from bot.bots.keys import build_bot_key
from bot.bots.load import load_definition_event
from bot.bots.state import Bot
from bot.bots.worker import build_worker_topic
from bot.cancellation import CancellationToken
from bot.document.file_source import DirectoryFiles, FileSource
from bot.engine.events import RunOrigin
from bot.engine.node_context import NoPullRequest
from bot.engine.run import Run, get_run
from bot.errors import InputError
from bot.git.upstream.local import LocalUpstream
from bot.git.user_checkout import UserCheckout
from bot.journal.journal import Journal
from bot.journal.store import Store
from bot.journal.topic_name import TopicKind, TopicName
from bot.recipe.plan import Plan
from bot.runtime.channels import (
    DEFAULT_POLL_INTERVAL_SEC,
    Channel,
)
from bot.runtime.processor import Topic, process_topic
from bot.runtime.run_start import RunStarter, record_run_start, remove_ci_checks
from bot.runtime.topic_database import TopicDatabase


class LocalBotHost(BotHost):
    interval_sec = DEFAULT_POLL_INTERVAL_SEC

    def __init__(
        self,
        topic_database: TopicDatabase,
        checkout_root: Path,
        build_run_topic: Callable[[TopicDatabase, Run], Topic],
    ) -> None:
        super().__init__(
            topic_database.resources,
            str(checkout_root),
            topic_database.open_ledger(str(checkout_root)),
            LocalUpstream(checkout_root),
        )
        self.topic_database = topic_database
        self._checkout_root = checkout_root
        self._build_run_topic = build_run_topic
        self._get_cached_journal = cache(
            lambda topic: Journal(topic_database.database.open_store(topic))
        )
        self.register_secrets()

    def get_topic_name(self, key: str) -> str:
        return str(TopicName(TopicKind.LOCAL_BOT, key, self.repository))

    def load_bot(self, bot_name: str) -> Bot:
        return Bot(bot_name, self._load_journal(self.get_topic_name(build_bot_key(bot_name))))

    def preview_bot(self, bot_name: str) -> Bot:
        """Return the bot with its current definition file applied, without storing anything."""
        bot = self.load_bot(bot_name)
        return Bot(
            bot_name,
            bot.journal,
            load_definition_event(bot_name, self.get_files(), bot.definition_event.definition),
        )

    def open_inbox(self, bot_name: str) -> BotCommandInbox:
        return BotCommandInbox(
            self.topic_database.database, self.get_topic_name(build_bot_key(bot_name)), bot_name
        )

    def create_topic(self, bot_name: str, clock: Clock | None = None) -> Topic:
        channels: list[Channel] = [
            self.open_inbox(bot_name),
            BotChannel(self, bot_name, clock, poll_workers=True),
        ]
        lease = self.topic_database.create_lease(self.get_topic_name(build_bot_key(bot_name)))
        return Topic(
            lease, self.resources, self.ledger, self.upstream, channels, lambda _: NoPullRequest()
        )

    def create_worker_topic(self, topic: Topic, bot_name: str) -> Topic:
        return build_worker_topic(topic, lambda: self.load_bot(bot_name), self.interval_sec)

    def open_store(self, key: str) -> Store:
        return self.topic_database.database.open_store(self.get_topic_name(key))

    def load_worker_journal(self, run_id: str) -> Journal:
        return self._load_journal(str(TopicName(TopicKind.LOCAL_RUN, run_id)))

    def get_files(self) -> FileSource:
        return DirectoryFiles(self._checkout_root)

    def fetch_branch_head(self) -> BranchHead:
        checkout = UserCheckout(self._checkout_root)
        branch = checkout.detect_default_branch()
        if (commit := checkout.resolve_commit(branch)) is None:
            raise InputError(f"{self._checkout_root} has no commit yet. Make one first.")
        checkout.copy_commits_to(self.resources.open_mirror(self.repository), commit)
        return self._build_branch_head(checkout.get_base_branch_name(branch), commit)

    def start_worker(self, run_id: str, plan: Plan, inputs: Mapping[str, str], author: str) -> None:
        branch_head = self.fetch_branch_head()
        origin = RunOrigin("local", branch_head.branch, self.repository, author=author)
        run_starter = remove_ci_checks(RunStarter(run_id, plan, inputs, origin))
        commit = branch_head.snapshot.commit
        record_run_start(
            self.topic_database,
            run_id,
            run_starter.build_start_event(self.resources, commit, commit),
        )

    def dispatch_worker(self, run_id: str, cancel: CancellationToken) -> None:
        process_topic(
            self._build_run_topic(
                self.topic_database, get_run(self.load_worker_journal(run_id), run_id)
            ),
            cancel,
        )

    def propose_commit(
        self, branch: str, commit: str, branch_head: BranchHead, title: str, body: str
    ) -> str:
        mirror = self.resources.open_mirror(self.repository)
        if not UserCheckout(self._checkout_root).update_branch(branch, mirror, commit):
            raise InputError(f"The branch {branch} already exists, and has a user's changes.")
        return f"the branch {branch}"

    def _load_journal(self, topic: str) -> Journal:
        journal = self._get_cached_journal(topic)
        journal.load_new_records()
        return journal
