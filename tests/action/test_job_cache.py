"""What consecutive jobs, each with a new state directory, share through the Actions cache."""

import pytest

from tests.support.github.actions_cache import FakeActionsCache
from tests.support.samples import make_config

SETUP_COMMAND = 'mkdir env; cp requirements.txt env; echo "Installed $(cat env/*)."'
FILES = {
    ".gitignore": "env/\n",
    "requirements.txt": "left\n",
    "source/value.txt": "1\n",
} | make_config(setup=SETUP_COMMAND, checks={"tests": "cmp requirements.txt env/requirements.txt"})


@pytest.fixture
def cache(actions_runner, fake_github):
    actions_runner.cache = FakeActionsCache(fake_github)
    return actions_runner.cache


@pytest.fixture
def repo(fake_github):
    return fake_github.create_repo("acme/shop", FILES)


@pytest.fixture
def count_setups(actions_runner, capsys):
    """Return a function that runs a job, and counts the setups whose output is in its log."""

    def run_job(event, expected_verdict="APPROVED"):
        assert actions_runner.run_job(event).get("verdict") == expected_verdict
        log = capsys.readouterr()
        assert "::warning::" not in log.err
        return log.out.count("Installed left.") + log.out.count("Installed right.")

    return run_job


def make_verify_event(pull):
    """Return an event whose job has the pull request's own cache scope on GitHub."""
    return pull.post_review("/proofbot verify")


def test_job_reuses_setup_after_force_push_and_uploads_nothing(cache, repo, count_setups):
    pull = repo.open_pull("feature", {"source/value.txt": "2\n"})
    assert count_setups(make_verify_event(pull)) == 1
    pull.force_push_commit(repo.get_branch_head("main"))
    pull.push_files({"source/value.txt": "3\n"})
    assert count_setups(make_verify_event(pull)) == 0
    assert len(cache.entries) == 1


def test_setup_of_pull_request_reaches_no_other_scope(cache, repo, count_setups):
    """Every job may write the default branch's cache, and all trees have equal setup inputs."""
    cache.default_branch_writers.add("issue_comment")
    first, second = (repo.open_pull(name, {"source/value.txt": name}) for name in ("a", "b"))
    assert count_setups(first.post_comment("/proofbot verify")) == 1
    assert count_setups(second.post_comment("/proofbot verify")) == 1
    assert count_setups(repo.make_schedule_event(), None) == 1
    assert cache.downloaded_keys == []


def test_scheduled_job_saves_default_branch_once_a_day_for_new_pull_requests(
    cache, repo, count_setups
):
    assert count_setups(repo.make_schedule_event(), None) == 0  # the repository is idle
    first = repo.open_pull("a", {"requirements.txt": "right\n"})
    assert count_setups(first.post_comment("/proofbot verify")) == 1
    assert cache.entries == []  # this event has read-only access

    assert count_setups(repo.make_schedule_event(), None) == 1
    assert count_setups(repo.make_schedule_event(), None) == 0
    second = repo.open_pull("b", {"source/value.txt": "2\n"}, fork=True)
    assert count_setups(second.post_comment("/proofbot verify")) == 0


def test_job_processing_two_topics_runs_setup_for_each(
    actions_runner, cache, fake_github, repo, count_setups
):
    fake_github.inject_fault("GET", "/pulls/[12]$", 503, times=4)
    for name in ("a", "b"):
        pull = repo.open_pull(name, {"source/value.txt": name})
        actions_runner.run_job(pull.post_comment("/proofbot verify"), expected_error="503")
    assert count_setups(repo.make_schedule_event()) == 2


def test_lfs_objects_are_restored_and_encrypted(cache, fake_github, count_setups):
    files = {".gitattributes": "*.bin filter=lfs -text\n"}
    files |= make_config(checks={"tests": "grep -x weights model.bin"})
    repo = fake_github.create_repo("acme/shop", files)
    pull = repo.open_pull("feature", {"model.bin": repo.upload_lfs_object(b"weights\n")})
    count_setups(make_verify_event(pull))
    repo.lfs_objects.clear()
    pull.push_files({"value.txt": "2\n"})
    count_setups(make_verify_event(pull))
    [entry] = cache.entries
    assert b"weights" not in entry.content
