"""The agent tools that read from GitHub."""

import re

import pytest

from bot.agents.tools.base import ToolError
from bot.pull_requests.tools.read import build_github_read_tools


def call_read_tool(repository, name, allowed_issue_numbers=(), **arguments):
    [tool] = [
        tool
        for tool in build_github_read_tools(repository, allowed_issue_numbers)
        if tool.name == name
    ]
    assert tool.access == "read"
    return tool.handler(arguments).text


def test_github_read_omits_external_contributor_comments(repository, pull):
    pull.post_comment("From a maintainer")
    pull.post_review_comment("value.txt", 1, "On a line")
    pull.post_comment("Outside", author="stranger")
    pull.post_review("Outside", author="other-app[bot]")
    text = call_read_tool(repository, "github_read", number=1)
    assert all(
        expected_text in text
        for expected_text in ("A change", "From a maintainer", "value.txt:1", pull.head)
    )
    assert "Outside" not in text
    assert text.startswith("<data-")


def test_read_tools_show_external_text_only_for_allowed_issue(repo, repository):
    repo.open_pull("Outside-branch", {"a": "a"}, "Outside title", "Outside body", "stranger", True)
    repo.open_issue("Maintainer issue", "")
    issue_list = call_read_tool(repository, "github_list")
    assert "Maintainer issue" in issue_list
    assert "Outside" not in issue_list + call_read_tool(repository, "github_read", number=1)
    assert call_read_tool(repository, "github_read", {1}, number=1).count("Outside") == 3
    with pytest.raises(ToolError, match="external contributor"):
        call_read_tool(repository, "github_ci", number=1)


def test_github_ci_lists_job_id_for_log_tool(repository, pull):
    pull.finish_ci("build", "failure", log="error: typo\n")
    job_id = re.search(
        r"failed: build \(job (\d+)\)", call_read_tool(repository, "github_ci", number=1)
    )[1]
    assert "error: typo" in call_read_tool(repository, "github_ci_log", job=job_id)


def test_github_read_truncates_long_thread(repository, pull):
    for number in range(60):
        pull.add_comment(pull.user, f"Comment {number}. " + "x" * 5000)
    text = call_read_tool(repository, "github_read", number=1)
    assert "Comment 59." in text
    assert len(text) < 80_000


def test_github_read_raises_tool_error_for_unknown_number(repository):
    with pytest.raises(ToolError, match="does not exist"):
        call_read_tool(repository, "github_read", number=99)
