"""Checks on the merge of a pull request with its current base."""

import pytest

from bot.git.commits import RUN_TRAILER
from tests.support.samples import (
    PAGE_SIZE_REPOSITORY,
    get_bot_comment_text,
    make_config,
)

LIBRARY_REPOSITORY = {"library.py": "def get_old(): pass\n"} | make_config(
    checks={"tests": "for file in *.py; do python3 -B $file; done"}
)


def verify_pull(actions_runner, pull):
    verdict = actions_runner.run_job(pull.post_comment("/proofbot verify"))["verdict"]
    return verdict, get_bot_comment_text(pull)


def test_pull_request_that_fails_only_when_merged_requests_changes(actions_runner, fake_github):
    repo = fake_github.create_repo("acme/shop", LIBRARY_REPOSITORY)
    pull = repo.open_pull("feature", {"caller.py": "from library import get_old\n"})
    repo.commit_to_branch("main", {"library.py": "def get_new(): pass\n"})
    verdict, comment = verify_pull(actions_runner, pull)
    assert verdict == "CHANGES_REQUESTED"
    assert "ImportError" in comment
    assert "merge the base" in comment


def test_conflicting_pull_request_is_checked_at_its_head(actions_runner, fake_github):
    repo = fake_github.create_repo("acme/shop", LIBRARY_REPOSITORY)
    pull = repo.open_pull("feature", {"library.py": "def get_mine(): pass\n"})
    repo.commit_to_branch("main", {"library.py": "1 / 0\n"})
    verdict, comment = verify_pull(actions_runner, pull)
    assert verdict == "APPROVED"
    assert "conflicts with its base in `library.py`" in comment


@pytest.mark.parametrize("branch", ["main", "feature"])
def test_collaborator_change_to_tests_is_not_attributed_to_agent(
    actions_runner, fake_github, branch
):
    repo = fake_github.create_repo("acme/shop", PAGE_SIZE_REPOSITORY)
    pull = repo.open_pull("feature", {"notes.txt": "1\n"})
    repo.commit_to_branch("feature", {"notes.txt": "2\n"}, message=f"Edit\n\n{RUN_TRAILER}: r1")
    files = ("paging.py", "test_paging.py")
    repo.commit_to_branch(
        branch, {name: PAGE_SIZE_REPOSITORY[name].replace("100", "50") for name in files}
    )
    assert verify_pull(actions_runner, pull)[0] == "APPROVED"
