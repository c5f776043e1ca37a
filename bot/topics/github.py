"""Assembles the topics of a GitHub repository, for both the Action and the App."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bot.agents.tools.base import Tool
from bot.bots.channel import BotChannel, Clock
from bot.bots.events import DefinitionLoaded
from bot.bots.github.issue_channel import IssueChannel
from bot.bots.host import BotHost, BranchHead
from bot.bots.keys import (
    build_bot_key,
    get_run_topic_key,
    parse_bot_key,
    parse_conversation_key,
    parse_worker_key,
)
from bot.bots.state import Bot
from bot.bots.worker import build_worker_topic, has_pending_report
from bot.cancellation import CancellationToken
from bot.config.settings import Config
from bot.document.file_source import FileSource
from bot.engine.budget.ledger import Ledger
from bot.engine.node_context import NoPullRequest
from bot.errors import InputError
from bot.git.commits import CommitBuilder
from bot.github.errors import GitHubError
from bot.github.markdown import escape_markdown
from bot.github.remote import PushRejected
from bot.journal.journal import Journal
from bot.journal.store import Store
from bot.pull_requests.channel import CommandChannel, WebhookInbox
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.push.commits import push_commit
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.run_request import DEFAULT_CI_CHECK, StartRequest, prepare_run
from bot.pull_requests.tools.read import build_github_read_tools
from bot.pull_requests.upstream import open_github_upstream
from bot.recipe.inputs import is_builtin_input
from bot.recipe.plan import Plan
from bot.runtime.channels import Channel
from bot.runtime.processor import Lease, Topic
from bot.topics.routing import create_github_topic


@dataclass(frozen=True)
class GitHubTopicFactory:
    """Creates a repository's topics by key.

    `notify_topic` processes or schedules the topic with a key. Bots' timers are disabled if `clock`
    is None.
    """

    repository_context: RepositoryContext
    ledger: Ledger
    open_store: Callable[[str], Store]
    notify_topic: Callable[[str, CancellationToken], None]
    clock: Clock | None
    interval_sec: float

    def create_topic(
        self,
        issue_context: IssueContext,
        lease: Lease,
        webhook_inbox: WebhookInbox,
        channels: Sequence[Channel] = (),
    ) -> tuple[Topic, CommandChannel | IssueChannel]:
        """Return the topic of an issue, pull request, bot or worker, and its GitHub channel."""
        if bot_name := parse_bot_key(issue_context.topic_key):
            bot_host = GitHubBotHost(self)
            bot_channel = BotChannel(bot_host, bot_name, self.clock)
            issue_channel = IssueChannel(self.repository_context, bot_channel, webhook_inbox)
            dependencies = (
                lease,
                self.repository_context.resources,
                self.ledger,
                bot_host.upstream,
            )
            return Topic(
                *dependencies, [*channels, issue_channel, bot_channel], lambda _: NoPullRequest()
            ), issue_channel
        topic, command_channel = create_github_topic(
            issue_context, lease, self.ledger, webhook_inbox, channels
        )
        if owning_bot := parse_worker_key(issue_context.topic_key):
            topic = build_worker_topic(topic, lambda: self._load_bot(owning_bot), self.interval_sec)
        return topic, command_channel

    def notify_owning_bot(self, key: str, cancel: CancellationToken) -> None:
        """Notify the owning bot if the topic `key` is a worker with a pending report."""
        bot_name = parse_worker_key(key)
        if bot_name and has_pending_report(self._load_bot(bot_name), Journal(self.open_store(key))):
            self.notify_topic(build_bot_key(bot_name), cancel)

    def is_active_bot_topic(self, key: str) -> bool:
        """Return whether `key` is the journal or current conversation of a defined bot."""
        if (bot_name := parse_bot_key(key) or parse_conversation_key(key)) is None:
            return False
        bot = self._load_bot(bot_name)
        return bot.definition_event != DefinitionLoaded(None) and key in (
            build_bot_key(bot_name),
            bot.conversation_key,
        )

    def _load_bot(self, name: str) -> Bot:
        return Bot(name, Journal(self.open_store(build_bot_key(name))))


class GitHubBotHost(BotHost):
    def __init__(self, topic_factory: GitHubTopicFactory) -> None:
        repository_context = topic_factory.repository_context
        super().__init__(
            repository_context.resources,
            repository_context.repository.full_name,
            topic_factory.ledger,
            open_github_upstream(repository_context),
        )
        self.interval_sec = topic_factory.interval_sec
        self._topic_factory = topic_factory
        self._repository_context = repository_context
        self._files: FileSource | None = None

    def open_store(self, key: str) -> Store:
        return self._topic_factory.open_store(key)

    def load_worker_journal(self, run_id: str) -> Journal:
        return Journal(self.open_store(get_run_topic_key(run_id)))

    def get_files(self) -> FileSource:
        return self._files or self._repository_context.mirror.get_files(
            self.fetch_branch_head().snapshot.commit
        )

    def fetch_branch_head(self) -> BranchHead:
        branch = self._repository_context.repository.default_branch
        [commit] = self._repository_context.fetch_refs(f"refs/heads/{branch}")
        self._files = self._repository_context.mirror.get_files(commit)
        return self._build_branch_head(branch, commit)

    def start_worker(self, run_id: str, plan: Plan, inputs: Mapping[str, str], author: str) -> None:
        """Start the worker like a run on an issue, but with no issue to close."""
        issue_context = IssueContext(self._repository_context, get_run_topic_key(run_id), None)
        journal = self.load_worker_journal(run_id)
        if is_builtin_input("origin", plan.recipe.inputs):
            inputs = {**inputs, "origin": "issue"}
        run_starter = prepare_run(
            issue_context,
            journal,
            plan,
            StartRequest(run_id, plan.recipe.name, author, inputs),
            run_id,
        )
        if not (plan.config.checks or plan.config.ci_checks):
            config = copy.replace(run_starter.plan.config, ci_checks=(DEFAULT_CI_CHECK,))
            run_starter = copy.replace(
                run_starter, plan=copy.replace(run_starter.plan, config=config)
            )
        commit = self.fetch_branch_head().snapshot.commit
        journal.append_events(
            run_starter.build_start_event(self.resources, commit, commit), run_id=run_id
        )
        journal.store.flush_writes()

    def dispatch_worker(self, run_id: str, cancel: CancellationToken) -> None:
        self._topic_factory.notify_topic(get_run_topic_key(run_id), cancel)

    def propose_commit(
        self, branch: str, commit: str, branch_head: BranchHead, title: str, body: str
    ) -> str:
        repository_context = self._repository_context
        text = (
            f"{escape_markdown(body)}\n\n"
            "The bot proposes this change to its own definition. Merge it to approve it."
        )
        try:
            self._push_proposal(branch, commit, branch_head)
            return repository_context.repository.create_pull_request(
                branch, branch_head.branch, title, text, "pull", draft=False
            ).url
        except GitHubError as error:
            raise InputError(f"The pull request could not be opened. {error}") from error

    def build_tools(self) -> Sequence[Tool]:
        repository_context = self._repository_context
        return build_github_read_tools(
            repository_context.repository, own_workflow=repository_context.options.own_workflow
        )

    def restrict_config(self, config: Config) -> Config:
        return self._repository_context.options.restrict_config(config)

    def _push_proposal(self, branch: str, commit: str, branch_head: BranchHead) -> None:
        commit_builder = CommitBuilder(
            self._repository_context.mirror, branch.removeprefix("proofbot/")
        )
        try:
            push_commit(
                self._repository_context,
                commit_builder,
                branch,
                commit,
                branch_head.snapshot.commit,
                expected_head="",
            )
        except PushRejected as error:
            # The branch name includes the change's digest, so an existing branch has this change.
            if not error.is_stale:
                raise
