"""Routes webhook events to the topics that they affect."""

import re
from collections.abc import Callable, Sequence

from bot.bots.github.labels import find_owning_bot_key
from bot.digests import compute_short_digest
from bot.engine.budget.ledger import Ledger
from bot.github.models import Issue, PullRequest
from bot.github.webhooks import WebhookEvent
from bot.journal.journal import Journal
from bot.pull_requests.channel import CommandChannel, WebhookInbox
from bot.pull_requests.issue_context import IssueContext
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState
from bot.runtime.channels import Channel
from bot.runtime.processor import Lease, Topic
from bot.topics.merge_queue import try_carry_over_results

RUN_BRANCH_PATTERN = re.compile(r"proofbot/([\w.-]+)-[0-9a-f]{8}")

# Loads a topic's journal by its key, read-only.
type JournalLoader = Callable[[str], Journal]


def route_event(
    repository_context: RepositoryContext, webhook_event: WebhookEvent, load_journal: JournalLoader
) -> list[IssueContext]:
    """Return a context for each topic that `webhook_event` affects.

    The caller handles `schedule` events itself.
    """
    if webhook_event.name == "merge_group":
        return _route_merge_group(repository_context, webhook_event, load_journal)
    if webhook_event.name == "workflow_dispatch" and not webhook_event.issue_numbers:
        return [
            create_issue_context(
                repository_context, f"d{compute_short_digest(webhook_event.id, 6)}"
            )
        ]
    if webhook_event.name in ("issues", "issue_comment") and not webhook_event.is_pull_request:
        bot_key = find_owning_bot_key(repository_context, webhook_event)
        return [
            create_issue_context(repository_context, bot_key or str(number))
            for number in webhook_event.issue_numbers
        ]
    return [
        _resolve_owning_context(repository_context, issue, load_journal)
        for issue in _list_affected_issues(repository_context, webhook_event)
    ]


def create_issue_context(
    repository_context: RepositoryContext, key: str, cached_issue: Issue | None = None
) -> IssueContext:
    return IssueContext(repository_context, key, int(key) if key.isdigit() else None, cached_issue)


def create_github_topic(
    issue_context: IssueContext,
    lease: Lease,
    ledger: Ledger,
    webhook_inbox: WebhookInbox,
    channels: Sequence[Channel] = (),
) -> tuple[Topic, CommandChannel]:
    command_channel = CommandChannel(issue_context, ledger, webhook_inbox)
    resources = issue_context.repository_context.resources
    return Topic(
        lease,
        resources,
        ledger,
        command_channel.upstream,
        [*channels, command_channel],
        command_channel.create_integration,
    ), command_channel


def _route_merge_group(
    repository_context: RepositoryContext, webhook_event: WebhookEvent, load_journal: JournalLoader
) -> list[IssueContext]:
    """Return the topic that checks the group's commit, unless its pull requests decide."""
    pulls = []
    for pull in map(repository_context.repository.get_pull_request, webhook_event.issue_numbers):
        topic_key = _resolve_owning_context(repository_context, pull, load_journal).topic_key
        pulls.append((pull, PullRequestState.from_journal(load_journal(topic_key))))
    commit = webhook_event.head_sha
    if try_carry_over_results(repository_context, commit, pulls):
        return []
    return [create_issue_context(repository_context, f"q{commit[:12]}")]


def _list_affected_issues(
    repository_context: RepositoryContext, webhook_event: WebhookEvent
) -> Sequence[Issue]:
    repository = repository_context.repository
    if webhook_event.name == "push":
        return [
            pull
            for pull in repository.list_open_pull_requests()
            if webhook_event.branch in (pull.head_ref, pull.base_ref)
        ]
    if not webhook_event.issue_numbers:
        return repository.list_pull_requests_by_head(webhook_event.head_sha)
    if webhook_event.name != "workflow_dispatch":
        return [repository.get_pull_request(number) for number in webhook_event.issue_numbers]
    issues = map(repository.get_issue, webhook_event.issue_numbers)
    return [
        repository.get_pull_request(issue.number) if issue.is_pull_request else issue
        for issue in issues
    ]


def _resolve_owning_context(
    repository_context: RepositoryContext, issue: Issue, load_journal: JournalLoader
) -> IssueContext:
    """Return the context for `issue`. A pull request that a run opened is in that run's topic."""
    if isinstance(issue, PullRequest) and not issue.is_from_fork:
        match = RUN_BRANCH_PATTERN.fullmatch(issue.head_ref)
        if (
            match
            and PullRequestState.from_journal(load_journal(match[1])).proposed_branch
            == issue.head_ref
        ):
            return create_issue_context(repository_context, match[1], issue)
    return create_issue_context(repository_context, str(issue.number), issue)
