"""The subset of GitHub's JSON that is decoded from API responses and webhook payloads."""

import copy
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from bot.github import models
from bot.masking import mask_secrets


class UserPayload(Struct, frozen=True):
    login: str = models.DELETED_USER_LOGIN
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot"


class LabelPayload(Struct):
    name: str


class RepositoryPayload(Struct):
    full_name: str = ""
    default_branch: str = ""


class IdPayload(Struct):
    id: int


class ShaPayload(Struct):
    sha: str


class EmptyPayload(Struct):
    """An object whose fields are ignored, because only its presence matters."""


class AuthoredPayload(Struct, kw_only=True, omit_defaults=True):
    html_url: str
    user: UserPayload | None = None
    body: str | None = None

    @property
    def author(self) -> UserPayload:
        return self.user or UserPayload()


class IssuePayload(AuthoredPayload, kw_only=True):
    number: int
    title: str
    state: str = "open"
    labels: tuple[LabelPayload, ...] = ()
    pull_request: EmptyPayload | None = None

    def convert_to_model(self) -> models.Issue:
        return models.Issue(
            number=self.number,
            title=mask_secrets(self.title),
            body=mask_secrets(self.body or ""),
            author=self.author.login,
            is_open=self.state == "open",
            labels=tuple(label.name for label in self.labels),
            url=self.html_url,
            is_pull_request=self.pull_request is not None,
        )


class BranchRepositoryPayload(IdPayload):
    pushed_at: datetime | None = None


class BranchPayload(Struct):
    """The head or the base of a pull request. A deleted fork has no `repo`."""

    ref: str
    sha: str
    repo: BranchRepositoryPayload | None = None


class PullRequestPayload(IssuePayload, kw_only=True):
    node_id: str
    head: BranchPayload
    base: BranchPayload
    draft: bool = False
    merged_at: str | None = None
    mergeable: bool | None = None
    review_comments: int | None = None

    def convert_to_model(self) -> models.PullRequest:
        head_repo, base_repo = self.head.repo, self.base.repo
        return models.PullRequest(
            **asdict(copy.replace(super().convert_to_model(), is_pull_request=True)),
            node_id=self.node_id,
            is_draft=self.draft,
            is_merged=self.merged_at is not None,
            head_ref=self.head.ref,
            head_sha=self.head.sha,
            base_ref=self.base.ref,
            base_sha=self.base.sha,
            is_from_fork=head_repo is None or base_repo is None or head_repo.id != base_repo.id,
            pushed_at=head_repo.pushed_at.timestamp() if head_repo and head_repo.pushed_at else 0,
            mergeable=self.mergeable,
            inline_comment_count=self.review_comments,
        )


class CommentPayload(AuthoredPayload, kw_only=True):
    """A comment of any `CommentKind`. A pending review has no timestamps."""

    id: int
    created_at: datetime | None = None
    updated_at: datetime | None = None
    submitted_at: datetime | None = None
    state: str = ""
    path: str = ""
    line: int | None = None
    original_line: int | None = None
    diff_hunk: str = ""
    in_reply_to_id: int | None = None

    def convert_to_model(self, kind: models.CommentKind) -> models.Comment:
        creation_time = self.submitted_at or self.created_at
        created_at = creation_time.timestamp() if creation_time else 0
        update_time = None if kind == "review" else self.updated_at
        return models.Comment(
            kind=kind,
            id=self.id,
            author=self.author.login,
            is_bot=self.author.is_bot,
            body=mask_secrets(self.body or ""),
            created_at=created_at,
            updated_at=update_time.timestamp() if update_time else created_at,
            url=self.html_url,
            state=self.state.lower(),
            path=self.path,
            line=self.line or self.original_line,
            diff_hunk=mask_secrets(self.diff_hunk),
            thread_id=(self.in_reply_to_id or self.id) if kind == "inline" else None,
        )
