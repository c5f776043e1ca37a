"""The GitHub objects that other packages use. Times are Unix timestamps."""

from typing import Literal, get_args

import msgspec
from msgspec import Struct

from bot.github.markers import parse_marker

# Not a `type` statement, because `get_args` needs the Literal itself.
CommentKind = Literal["issue", "review", "inline"]

# The login that GitHub reports for a deleted account.
DELETED_USER_LOGIN = "ghost"
# List endpoints are eventually consistent: a comment can appear after a newer one.
LISTING_LAG_SEC = 60


class Issue(Struct, frozen=True, kw_only=True):
    number: int
    title: str
    body: str
    author: str
    is_open: bool
    labels: tuple[str, ...]
    url: str
    is_pull_request: bool = False


class PullRequest(Issue, frozen=True, kw_only=True):
    """`mergeable` is None while GitHub computes it.

    List endpoints omit `mergeable` and `inline_comment_count`.
    """

    node_id: str
    is_draft: bool
    is_merged: bool
    head_ref: str
    head_sha: str
    base_ref: str
    base_sha: str
    is_from_fork: bool
    # The time of the last push to any branch of the head repository.
    pushed_at: float = 0
    mergeable: bool | None = None
    inline_comment_count: int | None = None


class Comment(Struct, frozen=True, kw_only=True):
    """An issue comment, the body of a review, or an inline review comment."""

    kind: CommentKind
    id: int
    author: str
    is_bot: bool
    body: str
    created_at: float
    updated_at: float
    url: str = ""
    # For a review: approved, changes_requested, commented or dismissed.
    state: str = ""
    path: str = ""
    line: int | None = None
    diff_hunk: str = ""
    # For an inline comment: the id of its thread's first comment, which can be its own id.
    thread_id: int | None = msgspec.field(default=None, name="thread")

    @property
    def key(self) -> str:
        """A unique key. `id` is unique only within `kind`."""
        return f"{self.kind}:{self.id}"

    @property
    def is_edited(self) -> bool:
        """Always false for a review, because the REST API does not report its edits."""
        return self.updated_at > self.created_at

    @property
    def marker(self) -> str | None:
        """Any user can forge a marker. Trust it only if `GitHubRepository.is_own_comment`."""
        return parse_marker(self.body)


class CommentCursor(Struct, frozen=True):
    """Tracks which comments of an issue or pull request have been processed.

    A highest id would not suffice: a review gets its ids when drafted, but appears when submitted.
    """

    since_by_kind: dict[CommentKind, float] = msgspec.field(default={}, name="since")
    processed_keys: frozenset[str] = msgspec.field(default=frozenset(), name="seen")

    @classmethod
    def from_timestamp(cls, timestamp: float) -> CommentCursor:
        return cls(dict.fromkeys(get_args(CommentKind), timestamp))

    def is_unprocessed(self, comment: Comment) -> bool:
        is_recent = comment.updated_at >= self.since_by_kind.get(comment.kind, 0)
        return is_recent and comment.key not in self.processed_keys

    def advance_past_comment(self, comment: Comment) -> CommentCursor:
        since = max(self.since_by_kind.get(comment.kind, 0), comment.created_at - LISTING_LAG_SEC)
        return CommentCursor(
            self.since_by_kind | {comment.kind: since}, self.processed_keys | {comment.key}
        )


class ReviewThread(Struct, frozen=True):
    """An unresolved review thread."""

    node_id: str
    root_comment_id: int
