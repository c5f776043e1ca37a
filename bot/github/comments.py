"""The comments, reviews and threads of one issue or pull request.

Callers must escape each `body` with `bot.github.markdown`. `may_exist` means that an earlier
attempt at the same write, for example by a killed process, may have succeeded.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from urllib.parse import quote

from bot.github import payloads
from bot.github.errors import GitHubError
from bot.github.markers import prepend_marker
from bot.github.models import Comment, CommentCursor, CommentKind, Issue, PullRequest, ReviewThread
from bot.github.repository import GitHubRepository

PATH_BY_COMMENT_KIND: Mapping[CommentKind, str] = frozendict(
    {
        "issue": "issues/{}/comments",
        "review": "pulls/{}/reviews",
        "inline": "pulls/{}/comments",
    }
)

REVIEW_THREADS_QUERY = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
      }
    }
  }
}"""
RESOLVE_THREAD_MUTATION = (
    "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"
)


class CommentsApi:
    def __init__(self, repository: GitHubRepository, issue_number: int) -> None:
        self.repository = repository
        self.issue_number = issue_number
        self._client = repository.client
        self._api_path = repository.api_path

    def iter_comments(self, kind: CommentKind, since: float = 0) -> Iterator[Comment]:
        """Lazily yield the comments created or edited at or after `since`, oldest first."""
        query = {}
        if since and kind != "review":
            # Subtract a second, so that it does not matter whether GitHub's bound is inclusive.
            query["since"] = f"{datetime.fromtimestamp(since - 1, UTC):%Y-%m-%dT%H:%M:%SZ}"
        path = f"{self._api_path}/{PATH_BY_COMMENT_KIND[kind].format(self.issue_number)}"
        comment_payloads = self._client.iter_resources(path, payloads.CommentPayload, **query)
        comments = (payload.convert_to_model(kind) for payload in comment_payloads)
        return (
            comment
            for comment in comments
            if comment.state != "pending" and comment.updated_at >= since
        )

    def list_unprocessed_comments(self, issue: Issue, cursor: CommentCursor) -> list[Comment]:
        """Return the comments that `cursor` has not processed, including ours, oldest first."""
        kinds: list[CommentKind] = ["issue"]
        if issue.is_pull_request:
            kinds.append("review")
            if not (isinstance(issue, PullRequest) and issue.inline_comment_count == 0):
                kinds.append("inline")
        comments = (
            comment
            for kind in kinds
            for comment in self.iter_comments(kind, cursor.since_by_kind.get(kind, 0))
        )
        return sorted(
            filter(cursor.is_unprocessed, comments),
            key=lambda comment: (comment.created_at, comment.id),
        )

    def find_own_comment(self, marker: str, kind: CommentKind = "issue") -> Comment | None:
        """Return Proofbot's first comment that has `marker`, or None."""
        marked_comments = (
            comment for comment in self.iter_comments(kind) if comment.marker == marker
        )
        return next(filter(self.repository.is_own_comment, marked_comments), None)

    def post_comment(self, marker: str, body: str, *, may_exist: bool = False) -> Comment:
        path = PATH_BY_COMMENT_KIND["issue"].format(self.issue_number)
        return self._create_comment("issue", path, marker, body, may_exist)

    def upsert_comment(
        self, marker: str, body: str, comment_id: int | None, *, may_exist: bool = False
    ) -> Comment:
        """Set the body of Proofbot's comment with `marker`, and create it if it does not exist."""
        if comment_id is not None:
            try:
                return self._update_comment(comment_id, marker, body)
            except GitHubError as error:
                if error.status != 404:
                    raise
        comment = self.post_comment(marker, body, may_exist=may_exist or comment_id is not None)
        is_current = comment.body.strip() == prepend_marker(marker, body).strip()
        return comment if is_current else self._update_comment(comment.id, marker, body)

    def post_reply(
        self, parent: Comment, marker: str, body: str, *, may_exist: bool = False
    ) -> Comment:
        """Reply in the review thread of `parent`, or at top level if that does not exist."""
        if parent.thread_id is not None:
            path = f"pulls/{self.issue_number}/comments/{parent.thread_id}/replies"
            try:
                return self._create_comment("inline", path, marker, body, may_exist)
            except GitHubError as error:
                if error.status != 404:
                    raise
        return self.post_comment(marker, body, may_exist=may_exist)

    def add_reaction(self, comment: Comment, content: str = "eyes") -> bool:
        """React to `comment` on a best-effort basis, and return whether that succeeded."""
        # The REST API does not support reactions on reviews.
        if comment.kind == "review":
            return False
        resource_name = "issues" if comment.kind == "issue" else "pulls"
        path = f"{self._api_path}/{resource_name}/comments/{comment.id}/reactions"
        try:
            self._client.create_resource(path, {"content": content}, payloads.EmptyPayload)
        except GitHubError:
            return False
        return True

    def set_label(self, name: str, *, present: bool) -> None:
        path = f"{self._api_path}/issues/{self.issue_number}/labels"
        if present:
            method, body = "POST", {"labels": [name]}
        else:
            method, path, body = "DELETE", f"{path}/{quote(name)}", {}
        try:
            self._client.send_idempotent_request(method, path, body, list[payloads.LabelPayload])
        except GitHubError as error:
            if error.status != 404:
                raise

    def list_unresolved_threads(self) -> list[ReviewThread]:
        threads, page_cursor = [], None
        variables = {"owner": self.repository.owner, "name": self.repository.name}
        while True:
            data = self._client.execute_graphql(
                REVIEW_THREADS_QUERY, **variables, number=self.issue_number, after=page_cursor
            )
            page = data["repository"]["pullRequest"]["reviewThreads"]
            threads += [
                ReviewThread(node["id"], int(root_comment["fullDatabaseId"]))
                for node in page["nodes"]
                for root_comment in node["comments"]["nodes"]
                if not node["isResolved"]
            ]
            if not page["pageInfo"]["hasNextPage"]:
                return threads
            page_cursor = page["pageInfo"]["endCursor"]

    def resolve_thread(self, thread: ReviewThread) -> bool:
        """Resolve `thread`. Return False if it is deleted or the token lacks `contents: write`."""
        try:
            self._client.execute_graphql(RESOLVE_THREAD_MUTATION, id=thread.node_id)
        except GitHubError as error:
            if error.status not in (403, 404):
                raise
            return False
        return True

    def _update_comment(self, comment_id: int, marker: str, body: str) -> Comment:
        path = f"{self._api_path}/issues/comments/{comment_id}"
        fields = {"body": prepend_marker(marker, body)}
        payload = self._client.send_idempotent_request(
            "PATCH", path, fields, payloads.CommentPayload
        )
        return payload.convert_to_model("issue")

    def _create_comment(
        self, kind: CommentKind, path: str, marker: str, body: str, may_exist: bool
    ) -> Comment:
        def send_comment() -> Comment:
            fields = {"body": prepend_marker(marker, body)}
            payload = self._client.create_resource(
                f"{self._api_path}/{path}", fields, payloads.CommentPayload
            )
            return payload.convert_to_model(kind)

        return self._client.write_idempotently(
            send_comment, lambda: self.find_own_comment(marker, kind), may_exist
        )
