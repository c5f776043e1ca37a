"""The API of one GitHub repository: issues, pull requests and collaborator permissions."""

import time
from collections.abc import Collection
from functools import cached_property
from urllib.parse import quote

from msgspec import Struct

from bot.github import payloads
from bot.github.client import GitHubClient
from bot.github.errors import GitHubError
from bot.github.markers import prepend_marker
from bot.github.models import DELETED_USER_LOGIN, Comment, Issue, PullRequest

# Short, so that a long-running server soon detects revoked access.
PERMISSION_CACHE_TTL_SEC = 60
MAX_TITLE_CHARS = 256

MARK_READY_MUTATION = """
mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } }
}"""


class _PermissionPayload(Struct):
    permission: str


class _BranchRefPayload(Struct):
    object: payloads.ShaPayload


class _IssueEventPayload(Struct, omit_defaults=True):
    event: str
    actor: payloads.UserPayload | None = None
    label: payloads.LabelPayload | None = None


class GitHubRepository:
    """A thread-safe handle on a repository. The constructor sends no request."""

    def __init__(self, client: GitHubClient, full_name: str) -> None:
        self.client = client
        self.full_name = full_name
        self.owner, _, self.name = full_name.partition("/")
        self.api_path = f"/repos/{full_name}"
        self.url = f"{client.endpoints.server_url}/{full_name}"
        self._permission_cache: dict[str, tuple[bool, float]] = {}

    @cached_property
    def default_branch(self) -> str:
        return self.client.get_resource(self.api_path, payloads.RepositoryPayload).default_branch

    def get_branch_head(self, branch: str) -> str:
        path = f"{self.api_path}/git/ref/heads/{quote(branch)}"
        return self.client.get_resource(path, _BranchRefPayload).object.sha

    def get_issue(self, issue_number: int) -> Issue:
        """Return the issue `issue_number`. For a pull request, return only its issue fields."""
        path = f"{self.api_path}/issues/{issue_number}"
        return self.client.get_resource(path, payloads.IssuePayload).convert_to_model()

    def get_pull_request(self, issue_number: int) -> PullRequest:
        path = f"{self.api_path}/pulls/{issue_number}"
        return self.client.get_resource(path, payloads.PullRequestPayload).convert_to_model()

    def list_issues_with_label(self, label: str) -> list[Issue]:
        """Return the open issues and pull requests that have `label`."""
        path = f"{self.api_path}/issues"
        issues = self.client.iter_resources(path, payloads.IssuePayload, state="open", labels=label)
        return [issue.convert_to_model() for issue in issues]

    def create_issue(self, title: str, body: str, label: str) -> Issue:
        fields = {"title": title, "body": body, "labels": [label]}
        path = f"{self.api_path}/issues"
        return self.client.create_resource(path, fields, payloads.IssuePayload).convert_to_model()

    def list_open_pull_requests(self) -> list[PullRequest]:
        return self._list_pull_requests(state="open")

    def list_pull_requests_by_head(self, head_sha: str) -> list[PullRequest]:
        """Return the open pull requests whose head is `head_sha`."""
        # GitHub's lookup by commit omits pull requests from forks.
        return [pull for pull in self.list_open_pull_requests() if pull.head_sha == head_sha]

    def list_pull_requests_by_branch(self, branch: str) -> list[PullRequest]:
        """Return the open pull requests from `branch` of this repository."""
        return self._list_pull_requests(state="open", head=f"{self.owner}:{branch}")

    def has_write_access(self, login: str, trusted_bots: Collection[str] = ()) -> bool:
        """Return whether `login` is a collaborator with write access, or is in `trusted_bots`.

        Raise GitHubUnavailable in an outage, so a command is neither executed unchecked nor lost.
        """
        if login.endswith("[bot]"):
            return login.lower() in map(str.lower, trusted_bots)
        if login in (DELETED_USER_LOGIN, ""):
            return False
        has_access, expires_at = self._permission_cache.get(login, (False, 0))
        if time.time() >= expires_at:
            has_access = self._fetch_permission(login) in ("admin", "write")
            self._permission_cache[login] = has_access, time.time() + PERMISSION_CACHE_TTL_SEC
        return has_access

    def is_own_comment(self, comment: Comment) -> bool:
        """Return whether `comment` has a marker and was written by the authenticated account.

        Both are required: anyone can copy a marker, and a user token shares its owner's login.
        """
        return comment.marker is not None and comment.author.lower() == self.client.login.lower()

    def find_label_author(self, issue_number: int, label: str) -> str | None:
        """Return the login that last added `label`, or None if the label is not present."""
        path = f"{self.api_path}/issues/{issue_number}/events"
        login = None
        for event in self.client.iter_resources(path, _IssueEventPayload):
            if event.label and event.label.name.lower() == label.lower():
                actor = event.actor or payloads.UserPayload()
                login = actor.login if event.event == "labeled" else None
        return login

    def create_pull_request(
        self, branch: str, base: str, title: str, body: str, marker: str, *, draft: bool
    ) -> PullRequest:
        """Create a pull request from `branch` into `base`, or return the existing open one.

        `body` must already be escaped.
        """
        fields = {
            "head": branch,
            "base": base,
            "title": " ".join(title.split())[:MAX_TITLE_CHARS] or branch,
            "body": prepend_marker(marker, body),
            "draft": draft,
        }

        def find_existing_pull() -> PullRequest | None:
            pulls = self.list_pull_requests_by_branch(branch)
            return next((pull for pull in pulls if pull.base_ref == base), None)

        def create_pull() -> PullRequest:
            path = f"{self.api_path}/pulls"
            payload = self.client.create_resource(path, fields, payloads.PullRequestPayload)
            return payload.convert_to_model()

        try:
            return self.client.write_idempotently(create_pull, find_existing_pull, may_exist=False)
        except GitHubError as error:
            if error.has_message_text("already exists") and (existing_pull := find_existing_pull()):
                return existing_pull
            if draft and error.has_message_text("draft pull requests are not supported"):
                return self.create_pull_request(
                    branch, base, f"[Draft] {title}", body, marker, draft=False
                )
            raise

    def mark_ready_for_review(self, pull: PullRequest) -> None:
        if pull.is_draft:
            self.client.execute_graphql(MARK_READY_MUTATION, id=pull.node_id)

    def _list_pull_requests(self, **query: str) -> list[PullRequest]:
        path = f"{self.api_path}/pulls"
        pulls = self.client.iter_resources(path, payloads.PullRequestPayload, **query)
        return [pull.convert_to_model() for pull in pulls]

    def _fetch_permission(self, login: str) -> str:
        path = f"{self.api_path}/collaborators/{quote(login, safe='')}/permission"
        try:
            return self.client.get_resource(path, _PermissionPayload).permission
        except GitHubError as error:
            if error.status != 404:
                raise
            return "none"
