"""Cached access to a topic's issue and pull request, either of which may be absent."""

import threading
from dataclasses import dataclass

from bot.config.load import load_config
from bot.config.settings import Config
from bot.document.file_source import FileSource
from bot.engine.run import list_runs
from bot.github.comments import CommentsApi
from bot.github.errors import GitHubError
from bot.github.models import Issue, PullRequest
from bot.journal.journal import Journal
from bot.pull_requests.repository_context import RepositoryContext
from bot.pull_requests.state import PullRequestState


@dataclass(frozen=True)
class ResolvedCommits:
    """Commits in the mirror. Without a pull request, all three are the default branch's head."""

    default: str
    head: str
    base: str


class IssueContext:
    """A topic's issue or pull request, if it has one. GitHub's API treats both as issues.

    API responses are cached until `clear_cache`. `topic_key` is unique within the repository.
    """

    def __init__(
        self,
        repository_context: RepositoryContext,
        topic_key: str,
        issue_number: int | None,
        cached_issue: Issue | None = None,
    ) -> None:
        self.repository_context = repository_context
        self.repository = repository_context.repository
        self.topic_key = topic_key
        self.issue_number = issue_number
        self._lock = threading.RLock()
        self._issue_cache = {cached_issue.number: cached_issue} if cached_issue else {}
        self._pull_request_numbers = (
            {cached_issue.number} if cached_issue and cached_issue.is_pull_request else set()
        )
        self._cached_commits: ResolvedCommits | None = None

    def clear_cache(self) -> None:
        with self._lock:
            self._issue_cache, self._cached_commits = {}, None

    def list_issue_numbers(self, journal: Journal) -> list[int]:
        """Return the topic's issue and pull request numbers. Reports are posted on the last."""
        opened_pull = PullRequestState.from_journal(journal).opened_pull_request
        numbers = (self.issue_number, opened_pull.issue_number if opened_pull else None)
        return [number for number in numbers if number]

    def is_finished(self, journal: Journal) -> bool:
        """Return whether the topic's threads are closed and none of its runs can continue.

        A paused run is abandoned only if it has a thread and that thread is closed.
        """
        numbers = self.list_issue_numbers(journal)
        statuses = {run.status for run in list_runs(journal) if not run.end_entry}
        try:
            is_closed = not any(self.get_issue(number).is_open for number in numbers)
        except GitHubError as error:
            if not error.is_not_found:
                raise
            return True  # The issue was deleted.
        return is_closed and statuses <= ({"paused"} if numbers else set())

    def get_issue(self, number: int) -> Issue:
        with self._lock:
            if number not in self._issue_cache:
                is_pull_request = number in self._pull_request_numbers
                issue = None if is_pull_request else self.repository.get_issue(number)
                if issue is None or issue.is_pull_request:
                    self._pull_request_numbers.add(number)
                    issue = self.repository.get_pull_request(number)
                self._issue_cache[number] = issue
            return self._issue_cache[number]

    def find_pull_request(self, journal: Journal) -> PullRequest | None:
        numbers = self.list_issue_numbers(journal)
        self._pull_request_numbers.update(
            number for number in numbers if number != self.issue_number
        )
        issue = self.get_issue(numbers[-1]) if numbers else None
        return issue if isinstance(issue, PullRequest) else None

    def find_active_pull_request(self, journal: Journal) -> PullRequest | None:
        """Return the pull request for a new run. An issue's closed pull request is not reused."""
        pull = self.find_pull_request(journal)
        return pull if pull and (pull.is_open or pull.number == self.issue_number) else None

    def get_comments_api(self, number: int) -> CommentsApi:
        return CommentsApi(self.repository, number)

    def resolve_commits(self, journal: Journal) -> ResolvedCommits:
        with self._lock:
            if self._cached_commits is None:
                self._cached_commits = self._fetch_commits(self.find_active_pull_request(journal))
            return self._cached_commits

    def get_trusted_files(self, journal: Journal) -> FileSource:
        """Return the default branch's files: the only source of config, recipes and guidance."""
        return self.repository_context.mirror.get_files(self.resolve_commits(journal).default)

    def load_trusted_config(self, journal: Journal) -> Config:
        return load_config(self.get_trusted_files(journal))

    def _fetch_commits(self, pull: PullRequest | None) -> ResolvedCommits:
        default_ref = f"refs/heads/{self.repository.default_branch}"
        if pull is None:
            [commit] = self.repository_context.fetch_refs(default_ref)
            return ResolvedCommits(commit, commit, commit)
        # A branch is never behind its pull request's ref, but may be deleted once that is closed.
        has_branch = pull.is_open and not pull.is_from_fork
        head = f"refs/heads/{pull.head_ref}" if has_branch else f"refs/pull/{pull.number}/head"
        base = f"refs/heads/{pull.base_ref}" if pull.is_open else pull.base_sha
        commits = ResolvedCommits(*self.repository_context.fetch_refs(default_ref, head, base))
        self.repository_context.fetch_merge_base(commits.head, commits.base)
        return commits
