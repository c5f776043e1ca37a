"""Posting findings as an inline review."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.github.check_runs import CheckRunOutcome, publish_check_run
from bot.github.ci import fetch_ci_status
from bot.github.models import CommentCursor
from bot.pull_requests.publishing.inline_review import (
    filter_findings_in_diff,
    list_commentable_lines,
    post_review,
)
from bot.pull_requests.rendering.findings import render_inline_comment
from bot.pull_requests.rendering.summary import SUMMARY_MARKER
from tests.support.github import TRUNCATED_RESPONSE
from tests.support.report_samples import RenderedMarkdown, make_finding

RUNNING_OUTCOME = CheckRunOutcome("proofbot", None, "Running", "Soon")
FAILED_OUTCOME = CheckRunOutcome("proofbot", "failure", "Changes requested 💥", "Why")
PATCHES = {"value.txt": "@@ -0,0 +1,2 @@\n+one\n+two\n"}

file_lines = st.lists(st.sampled_from(["a", "b", "@@ -1 +900,9 @@", "+", "\\"]), max_size=40)


@given(file_lines, file_lines)
def test_list_commentable_lines_returns_new_lines_of_patch(old_lines, new_lines):
    patch = "\n".join(difflib.unified_diff(old_lines, new_lines, lineterm=""))
    groups = difflib.SequenceMatcher(None, old_lines, new_lines).get_grouped_opcodes()
    expected = [line + 1 for group in groups for line in range(group[0][3], group[-1][4])]
    assert list_commentable_lines(patch) == expected


def test_post_review_comments_on_every_line_in_diff(repo, comments_api, pull):
    edited_text = (
        repo.read_file("main", "long.txt").replace("\n10\n", "\n").replace("\n50\n", "\nx\ny\n")
    )
    pull.push_files({"long.txt": edited_text})
    patches = {"long.txt": repo.git.run_git_text("diff", "main", pull.head, "--", "long.txt")}
    findings = [make_finding(id=f"f{index}", path="long.txt", line=index) for index in range(70)]
    posted_ids = post_review(comments_api, pull.head, findings, patches)
    assert [comment["line"] for comment in pull.review_comments] == [*range(7, 13), *range(46, 54)]
    assert len(posted_ids) == len(pull.review_comments)
    assert not filter_findings_in_diff([make_finding(path="untouched.txt")], patches)


@pytest.mark.parametrize(
    ("status", "is_applied"), [(502, True), (502, False), (TRUNCATED_RESPONSE, True)]
)
def test_post_review_does_not_duplicate_findings_after_failure(
    fake_github, comments_api, pull, status, is_applied
):
    first_finding, second_finding = make_finding(suggestion="better"), make_finding(id="f2", line=2)
    fake_github.inject_fault("POST", "/reviews$", status, after_effect=is_applied)
    assert post_review(comments_api, pull.head, [first_finding], PATCHES) == {"f1"}
    posted_ids = post_review(
        comments_api, pull.head, [first_finding, second_finding], PATCHES, may_exist=True
    )
    assert posted_ids == {"f1", "f2"}
    assert [comment["line"] for comment in pull.review_comments] == [1, 2]
    assert "```suggestion\nbetter\n```" in pull.review_comments[0]["body"]
    assert {review["state"] for review in pull.reviews} == {"COMMENTED"}


def test_post_review_makes_no_request_without_findings_in_diff(fake_github, comments_api, pull):
    findings = [make_finding(line=9), make_finding(status="dismissed")]
    assert post_review(comments_api, pull.head, findings, PATCHES, may_exist=True) == set()
    assert not fake_github.requests


def test_post_review_falls_back_to_body_for_rejected_line(comments_api, pull):
    findings = [make_finding(title="Inside"), make_finding(id="f2", title="Outside", line=9)]
    patches = {"value.txt": "@@ -0,0 +1,9 @@\n" + "+line\n" * 9}
    for may_exist in (False, True):
        assert (
            len(post_review(comments_api, pull.head, findings, patches, may_exist=may_exist)) == 2
        )
    [review] = pull.reviews
    assert "Inside" in review["body"]
    assert "Outside" in review["body"]


def test_post_review_returns_no_ids_for_missing_commit(comments_api):
    assert post_review(comments_api, "f" * 40, [make_finding()], PATCHES) == set()


def test_inline_comment_says_verified_only_of_an_unaltered_verified_suggestion():
    findings = [
        make_finding(suggestion="x", is_suggestion_verified=True),
        make_finding(suggestion="x"),
        make_finding(suggestion="x" * 9000, is_suggestion_verified=True),
    ]
    comments = [render_inline_comment(finding).lower() for finding in findings]
    assert ["verified" in comment for comment in comments] == [True, False, False]


def test_inline_comment_offers_suggestion_only_if_unaltered():
    page = RenderedMarkdown(render_inline_comment(make_finding(suggestion="```\n\tx")))
    assert page.code.count("```\n\tx\n") == 1
    assert "```suggestion" not in render_inline_comment(make_finding(suggestion="x" * 9000))
    assert "```suggestion" not in render_inline_comment(
        make_finding(suggestion=f"key = 'ghp_{'x' * 36}'")
    )


def test_full_review_takes_thirteen_requests_without_delay(
    fake_github, comments_api, pull, recorded_delays
):
    pull.post_comment("/proofbot review")
    repository = comments_api.repository
    [command] = comments_api.list_unprocessed_comments(
        repository.get_pull_request(1), CommentCursor()
    )
    assert repository.has_write_access(command.author)
    comments_api.add_reaction(command)
    check_run = publish_check_run(repository, pull.head, RUNNING_OUTCOME, "r1")
    comment = comments_api.upsert_comment(SUMMARY_MARKER, "Running", None)
    fetch_ci_status(repository, pull.head)
    post_review(
        comments_api, pull.head, [make_finding(id=f"f{index}") for index in range(120)], PATCHES
    )
    comments_api.upsert_comment(SUMMARY_MARKER, "Done", comment.id)
    publish_check_run(repository, pull.head, FAILED_OUTCOME, "r1", check_run)
    assert len(fake_github.requests) == 13
    assert recorded_delays == []
