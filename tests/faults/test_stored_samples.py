"""State that a released version stored can be loaded, and its runs continue."""

import re

import pytest

from bot.bots.index import list_bots
from bot.bots.memory import BotMemory
from bot.git.user_checkout import UserCheckout
from bot.runtime.topic_database import TopicDatabase
from bot.storage.database import Database
from bot.storage.encrypted_refs import StateCipher
from bot.storage.repository_registry import RepositoryRegistry
from tests.bots.samples import LocalBotDriver
from tests.faults import stored_samples
from tests.faults.stored_samples import SAMPLES_DIRECTORY
from tests.support.actions_runner import create_repo_with_pull, get_state_ref
from tests.support.cli_process import STATE_KEY
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import PASSING_REPOSITORY, get_check_conclusion


@pytest.fixture
def upgraded_runner(local_runner, tmp_path):
    """Return a runner with the sample database, the sample checkout, and a mirror of it."""
    local_runner.run_git(
        "clone", "--quiet", "--branch=main", str(SAMPLES_DIRECTORY / "checkout.bundle"), "."
    )
    local_runner.state_directory = tmp_path / "upgraded_runner"
    local_runner.state_directory.mkdir()
    database_path = local_runner.state_directory / "proofbot.db"
    stored_samples.copy_database(
        SAMPLES_DIRECTORY / "proofbot.db",
        database_path,
        stored_samples.CHECKOUT_PLACEHOLDER,
        local_runner.checkout,
    )
    local_runner.topic_database = TopicDatabase(local_runner.make_resources())
    mirror = local_runner.topic_database.resources.open_mirror(str(local_runner.checkout))
    UserCheckout(local_runner.checkout).copy_commits_to(
        mirror, local_runner.run_git("rev-parse", "main")
    )
    return local_runner


@pytest.fixture
def pull(fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    pull.repo.git.run_git(
        "fetch", "--update-head-ok", str(SAMPLES_DIRECTORY / "sealed.bundle"), "+refs/*:refs/*"
    )
    pull.repo.sync_pulls()
    for _ in range(100):  # Skip the ids that the sample's comments used.
        pull.repo.github_state.allocate_id()
    return pull


def test_paused_run_in_released_database_completes(upgraded_runner, fake_model):
    stored_samples.script_sample_replies(fake_model)
    [upgraded_runner.run_record] = upgraded_runner.topic_database.run_index.list_recent_runs(9)
    assert upgraded_runner.report.status == "paused"
    report = upgraded_runner.apply_control("tell", "Yes.")
    assert (report.status, report.verdict) == ("completed", "APPROVED")
    assert upgraded_runner.read_branch_file("value.txt") == "1\n2"
    assert upgraded_runner.read_branch_file("more") == ""
    assert fake_model.list_calls("code")[0].turn_index == 2


def test_bot_memory_in_released_database_is_searchable(upgraded_runner):
    memory = BotMemory.from_journal(LocalBotDriver(upgraded_runner).bot_state.journal)
    [entry] = memory.search_entries("shipping", 9)
    assert entry.text == stored_samples.MEMORY_TEXT


def test_migration_registers_repository_of_released_database(tmp_path):
    path, topic_prefix = tmp_path / "proofbot.db", "github/acme/shop"
    checkout_prefix = f"checkout/{stored_samples.CHECKOUT_PLACEHOLDER}"
    stored_samples.copy_database(
        SAMPLES_DIRECTORY / "proofbot.db", path, checkout_prefix, topic_prefix
    )
    database = Database.from_sqlite_file(path)
    assert RepositoryRegistry(database).list_keys_without_id() == ["acme/shop"]
    assert [bot.repository for bot in list_bots(database)] == ["acme/shop"]


def test_waiting_run_in_released_encrypted_state_completes(actions_runner, fake_model, pull):
    pull.repo.rename_repo("renamed")
    stored_samples.script_sample_replies(fake_model)
    review_comment = pull.post_review_comment("value.txt", 1, "Say why.")
    reply = call_tool("reply", commentId=review_comment.id, body="Done.", resolve=True)
    fake_model.set_script("responder", [call_bash("echo x > why"), reply])
    assert actions_runner.run_job(review_comment)["status"] == "completed"
    assert (pull.repo.read_file(pull.head, "why"), pull.resolved_thread_ids) == (
        "x\n",
        {review_comment.id},
    )
    assert get_check_conclusion(pull.repo, pull.head) == "success"


def test_samples_contain_no_host_paths(pull):
    repo, ref = pull.repo, get_state_ref(pull)
    encrypted_paths = (
        entry.path for entry in repo.git.list_tree_entries(ref) if entry.path != "format"
    )
    plaintexts = [
        StateCipher(STATE_KEY).decrypt_data(
            repo.git.read_blob(ref, path), f"{ref} ({repo.id}, {path})"
        )[0]
        for path in encrypted_paths
    ]
    for data in (*plaintexts, (SAMPLES_DIRECTORY / "proofbot.db").read_bytes()):
        assert not re.search(rb"/tmp/tmp|/root/|/Users/|/home/(?!proofbot)|/\.venv", data)
