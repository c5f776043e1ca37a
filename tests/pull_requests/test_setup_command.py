"""`/proofbot setup`."""

import yaml

from tests.proof.samples import CONFIG_PATH, SHOP_FILES
from tests.support.actions_runner import make_recipe_file
from tests.support.samples import get_bot_comment_text, make_command, make_config


def test_setup_on_pull_request_proposes_config_of_default_branch(actions_runner, fake_github):
    repo = fake_github.create_repo("acme/shop", SHOP_FILES)
    pull = repo.open_pull("feature", {"shop.py": "TOTAL = 4\n"})
    assert actions_runner.run_job(pull.post_comment("/proofbot setup"))["status"] == "completed"
    setup_pull = repo.pulls[-1]
    assert repo.git.run_git_text("diff", "--name-only", "main", setup_pull.head).split() == [
        CONFIG_PATH
    ]
    config = yaml.safe_load(repo.git.run_git_text("show", f"{setup_pull.head}:{CONFIG_PATH}"))
    assert "unittest" in config["checks"]["tests"]
    assert "passes 1 test" in setup_pull.body
    assert f"/pull/{setup_pull.number}" in get_bot_comment_text(pull)


def test_setup_replaces_existing_config_only_with_force(actions_runner, fake_github):
    repo = fake_github.create_repo("acme/shop", SHOP_FILES | make_config(checks={"own": "true"}))
    issue = repo.open_issue("Set up", "")
    actions_runner.run_job(issue.post_comment("/proofbot setup"), expected_error="already exists")
    assert repo.pulls == []
    actions_runner.run_job(issue.post_comment("/proofbot setup force=true"))
    assert len(repo.pulls) == 1


def test_setup_opens_no_pull_request_without_tests(actions_runner, fake_github):
    repo = fake_github.create_repo("acme/shop", {"README.md": "Shop\n"})
    issue = repo.open_issue("Set up", "")
    actions_runner.run_job(issue.post_comment("/proofbot setup"))
    assert repo.pulls == []
    assert "No tests were found" in get_bot_comment_text(issue)


def test_repository_recipe_named_setup_takes_precedence(actions_runner, fake_github):
    files = make_recipe_file("setup", make_command("own", "echo own-$((6 * 7))"))
    issue = fake_github.create_repo("acme/shop", files).open_issue("Set up", "")
    actions_runner.run_job(issue.post_comment("/proofbot setup"))
    assert "own-42" in get_bot_comment_text(issue)


def test_repeated_setup_reuses_its_branch_and_pull_request(actions_runner, fake_github):
    repo = fake_github.create_repo("acme/shop", SHOP_FILES)
    issue = repo.open_issue("Set up", "")
    fake_github.inject_fault("POST", "/pulls$", 403)
    assert actions_runner.run_job(issue.post_comment("/proofbot setup"))["status"] == "failed"
    actions_runner.run_job(issue.post_comment("/proofbot retry"))
    dispatch_event = repo.make_dispatch_event({"recipe": "setup"})
    assert actions_runner.run_job(dispatch_event)["status"] == "completed"
    assert len(repo.pulls) == 1
    assert repo.git.run_git_text("branch").count("proofbot-setup") == 1
