from functools import reduce

import msgspec
import pytest

from bot.github.auth import GitHubApp
from bot.github.comments import CommentsApi
from bot.github.markers import prepend_marker
from bot.github.models import CommentCursor
from bot.github.webhooks import parse_webhook_event
from tests.support.github import TRUNCATED_RESPONSE
from tests.support.github.common import make_timestamp


def parse_comment(event):
    return parse_webhook_event(event.name, event.payload).comment


def read_new_comments(conversation, cursor):
    """Return the bodies of the unprocessed comments, and the advanced cursor after encoding."""
    comments = conversation.list_unprocessed_comments(
        conversation.repository.get_pull_request(1), cursor
    )
    cursor_json = msgspec.json.encode(reduce(CommentCursor.advance_past_comment, comments, cursor))
    bodies = [comment.body for comment in comments if comment.body]
    return bodies, msgspec.json.decode(cursor_json, type=CommentCursor)


def test_cursor_yields_each_comment_once_in_order(conversation, pull):
    pull.post_comment("Before")
    pull.issue_comments[0].created_at = make_timestamp(-10)
    first = parse_comment(pull.post_comment("One"))
    pull.post_review_comment("value.txt", 1, "Two")
    pull.post_review("Three")
    bodies, cursor = read_new_comments(conversation, CommentCursor.from_timestamp(first.created_at))
    assert bodies == ["One", "Two", "Three"]
    pull.issue_comments[1].update_body("One, edited")
    pull.post_comment("Four")
    assert read_new_comments(conversation, cursor)[0] == ["Four"]


def test_cursor_includes_review_drafted_earlier(conversation, pull):
    inline_comment = {"path": "value.txt", "line": 1, "body": "Drafted"}
    draft = pull.discussion.add_review(pull.user, {"comments": [inline_comment]})
    pull.post_review_comment("value.txt", 2, "Later")
    bodies, cursor = read_new_comments(conversation, CommentCursor())
    draft.submit_review("COMMENT", "Sent", has_comments=True)
    assert bodies == ["Later"]
    assert set(read_new_comments(conversation, cursor)[0]) == {"Drafted", "Sent"}


def test_is_edited_is_true_only_for_edited_comment(conversation, pull):
    pull.post_comment("Plain")
    pull.post_comment("Harmless")
    pull.issue_comments[1].created_at = make_timestamp(-10)
    pull.issue_comments[1].update_body("/proofbot fix")
    assert [comment.is_edited for comment in conversation.iter_comments("issue")] == [False, True]


@pytest.mark.parametrize(
    ("status", "takes_effect"), [(502, True), (502, False), (TRUNCATED_RESPONSE, True)]
)
def test_ambiguous_write_posts_no_duplicate_comment(
    fake_github, conversation, pull, status, takes_effect
):
    parent = parse_comment(pull.post_review_comment("value.txt", 1, "Why?"))
    for path in ("/comments$", "/replies$"):
        fake_github.inject_fault("POST", path, status, after_effect=takes_effect)
    for may_exist in (False, True):
        conversation.post_comment("note", "Hello", may_exist=may_exist)
        conversation.post_reply(parent, "answer", "Because.", may_exist=may_exist)
    assert len(pull.comments) == 1
    assert len(pull.review_comments) == 2


def test_reply_to_reply_is_posted_in_same_thread(conversation, pull):
    parent = parse_comment(pull.post_review_comment("value.txt", 1, "Why?"))
    second = conversation.post_reply(conversation.post_reply(parent, "a", "One"), "b", "Two")
    assert second.thread_id == parent.id


def test_reply_to_deleted_thread_is_posted_as_issue_comment(conversation, pull):
    parent = parse_comment(pull.post_review_comment("value.txt", 1, "Why?"))
    pull.discussion.comments.clear()
    assert conversation.post_reply(parent, "answer", "Because.").kind == "issue"


def test_upsert_comment_ignores_forged_marker(conversation, pull):
    pull.post_comment(prepend_marker("verdict", "Copied"), author="stranger")
    bot_comment = conversation.upsert_comment("verdict", "One", None, may_exist=True)
    assert conversation.upsert_comment("verdict", "Two", bot_comment.id).id == bot_comment.id
    assert (
        conversation.upsert_comment("verdict", "Three", None, may_exist=True).id == bot_comment.id
    )
    assert [comment["body"].split("\n")[1] for comment in pull.comments] == ["Copied", "Three"]
    pull.issue_comments.pop()
    conversation.upsert_comment("verdict", "Four", bot_comment.id)
    assert len(pull.bot_comments) == 1


def test_is_own_comment_requires_marker_with_user_token(fake_github, connect, pull):
    repository = connect(fake_github.create_user_token("maintainer"))
    conversation = CommentsApi(repository, 1)
    bot_comment = conversation.post_comment("odd --> marker", "Hello")
    pull.post_comment(f"> {bot_comment.body}")
    assert list(map(repository.is_own_comment, conversation.iter_comments("issue"))) == [
        True,
        False,
    ]
    assert bot_comment.marker == "odd --> marker"


def test_add_reaction_returns_false_instead_of_raising(fake_github, conversation, pull):
    events = (
        pull.post_comment("A"),
        pull.post_review_comment("value.txt", 1, "B"),
        pull.post_review("C"),
    )
    assert [conversation.add_reaction(parse_comment(event)) for event in events] == [
        True,
        True,
        False,
    ]
    assert [reaction.content for reaction in pull.issue_comments[0].reactions] == ["eyes"]
    fake_github.inject_fault("POST", "/reactions$", 403)
    assert not conversation.add_reaction(parse_comment(events[0]))


def test_resolve_thread_requires_contents_write_permission(fake_github, site, connect, pull):
    root_ids = [pull.post_review_comment("value.txt", line, "Why?").id for line in (1, 2)]
    conversation = CommentsApi(connect(), 1)
    first, second = conversation.list_unresolved_threads()
    assert [first.root_comment_id, second.root_comment_id] == root_ids
    assert conversation.resolve_thread(first)
    fake_github.app.permissions["contents"] = "read"
    app = GitHubApp(site, str(fake_github.app.id), fake_github.app.private_key)
    read_only_repository = connect(app.get_token_provider("acme/shop"))
    assert not CommentsApi(read_only_repository, 1).resolve_thread(second)
    assert conversation.list_unresolved_threads() == [second]
