"""Pushing a run's commits to its pull request or to a backup branch."""

import pytest

from tests.support.actions_runner import (
    create_repo_with_pull,
    make_recipe_file,
    script_implement_replies,
)
from tests.support.fake_model import call_bash, call_tool
from tests.support.samples import (
    CONFIG_PATH,
    FAILING_REPOSITORY,
    call_write_file,
    get_bot_comment_text,
    get_check_conclusion,
    make_command,
    submit_approval,
)

REPAIR_REPOSITORY = FAILING_REPOSITORY | make_recipe_file(
    "repair", make_command("repair", "echo 2 > value.txt")
)
WORKFLOW_PATH = ".github/workflows/ci.yml"


def run_fix_command(actions_runner, fake_model, pull, *replies, **env):
    fake_model.set_script("coder", list(replies))
    fake_model.set_script("reviewer", [submit_approval()])
    return actions_runner.run_job(pull.post_comment("/proofbot fix"), **env)


def make_fix_reply(side_effect):
    """Return a model reply that calls `side_effect` and then fixes value.txt."""

    def write_fix(_call):
        side_effect()
        return call_write_file("value.txt", "2\n")

    return write_fix


def list_backup_branches(repo):
    return [ref for ref in repo.list_refs() if ref.startswith("refs/heads/proofbot/")]


@pytest.mark.parametrize("branch", ["feat/機能", "#12-a,b(x)+y@z"])
def test_push_supports_special_characters_in_branch_name(actions_runner, fake_github, branch):
    pull = create_repo_with_pull(fake_github, REPAIR_REPOSITORY, branch=branch)
    actions_runner.run_job(pull.post_comment("/proofbot repair"))
    assert pull.repo.read_file(pull.repo.get_branch_head(branch), "value.txt") == "2\n"
    assert get_check_conclusion(pull.repo, pull.head, "proofbot/repair") == "success"


def test_push_rebases_onto_concurrent_user_push(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, FAILING_REPOSITORY)
    run_fix_command(
        actions_runner,
        fake_model,
        pull,
        make_fix_reply(lambda: pull.push_files({"theirs.txt": "by hand\n"})),
    )
    assert pull.repo.read_file(pull.head, "theirs.txt") == "by hand\n"
    assert pull.repo.read_file(pull.head, "value.txt") == "2\n"
    assert get_check_conclusion(pull.repo, pull.head) == "action_required", (
        "theirs.txt has not been reviewed"
    )
    assert all(
        check_run["conclusion"]
        for commit in pull.commits
        for check_run in pull.repo.list_check_runs(commit.sha)
    )


def test_push_does_not_restore_commits_removed_by_force_push(
    actions_runner, fake_github, fake_model
):
    pull = create_repo_with_pull(fake_github, FAILING_REPOSITORY)
    original_head = pull.head
    pull.push_files({"leak.txt": "oops\n"})
    run_fix_command(
        actions_runner,
        fake_model,
        pull,
        make_fix_reply(lambda: pull.force_push_commit(original_head)),
    )
    assert pull.repo.git.get_commit(pull.head).parents == [original_head]
    assert pull.repo.read_file(pull.head, "leak.txt") is None
    assert pull.repo.read_file(pull.head, "value.txt") == "2\n"


def test_conflicting_commits_go_to_backup_branch(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, FAILING_REPOSITORY)
    run_fix_command(
        actions_runner,
        fake_model,
        pull,
        make_fix_reply(lambda: pull.push_files({"value.txt": "5\n"})),
    )
    [backup_branch] = list_backup_branches(pull.repo)
    assert [pull.repo.read_file(ref, "value.txt") for ref in (pull.head, backup_branch)] == [
        "5\n",
        "2\n",
    ]
    assert "conflicts with a newer push" in get_bot_comment_text(pull)


def test_push_skips_pull_request_merged_during_run(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, FAILING_REPOSITORY)
    run_fix_command(actions_runner, fake_model, pull, make_fix_reply(pull.merge_pull))
    assert pull.repo.read_file("feature", "value.txt") == "3\n"
    assert list_backup_branches(pull.repo)


def test_signed_commit_preserves_file_modes(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, FAILING_REPOSITORY)
    pull.repo.signed_branches["feature"] = "ruleset"
    script = "echo 2 > value.txt; ln -s value.txt link; echo : > run; chmod +x run"
    assert (
        run_fix_command(actions_runner, fake_model, pull, call_bash(script))["verdict"]
        == "APPROVED"
    )
    assert pull.head in pull.repo.signed_commits
    modes = {entry.path: entry.mode for entry in pull.repo.git.list_tree_entries(pull.head)}
    assert (modes["link"], modes["run"]) == ("120000", "100755")
    assert get_check_conclusion(pull.repo, pull.head) == "success"


def test_push_posts_workflow_changes_as_patch_without_permission(actions_runner, fake_github):
    script = f"echo 2 > value.txt; mkdir -p .github/workflows; echo 'on: push' > {WORKFLOW_PATH}"
    pull = create_repo_with_pull(
        fake_github, FAILING_REPOSITORY | make_recipe_file("repair", make_command("repair", script))
    )
    actions_runner.run_job(pull.post_comment("/proofbot repair"))
    assert [pull.repo.read_file(pull.head, path) for path in ("value.txt", WORKFLOW_PATH)] == [
        "2\n",
        None,
    ]
    assert "+on: push" in get_bot_comment_text(pull)
    assert "`workflows` permission" in get_bot_comment_text(pull)


@pytest.mark.parametrize(("action", "expected_value"), [("approve", "2\n"), ("deny", "3\n")])
def test_push_of_protected_path_requires_collaborator_approval(
    actions_runner, fake_github, action, expected_value
):
    script = "echo 2 > value.txt; echo x > .github/CODEOWNERS"
    pull = create_repo_with_pull(
        fake_github, FAILING_REPOSITORY | make_recipe_file("repair", make_command("repair", script))
    )
    assert actions_runner.run_job(pull.post_comment("/proofbot repair"))["status"] == "paused"
    assert ".github/CODEOWNERS" in get_bot_comment_text(pull)
    assert not [ref for ref in fake_github.pushes if ref.startswith("refs/heads/")]
    assert actions_runner.run_job(pull.post_comment(f"/proofbot {action}"))["status"] == "completed"
    assert pull.repo.read_file(pull.head, "value.txt") == expected_value
    assert not list_backup_branches(pull.repo)


def test_fork_commits_go_to_backup_branch_after_approval(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, REPAIR_REPOSITORY, author="stranger", fork=True)
    assert actions_runner.run_job(pull.post_comment("/proofbot repair"))["status"] == "paused"
    assert not list_backup_branches(pull.repo)
    actions_runner.run_job(pull.post_comment("/proofbot approve"))
    [backup_branch] = list_backup_branches(pull.repo)
    assert [pull.repo.read_file(ref, "value.txt") for ref in (pull.head, backup_branch)] == [
        "3\n",
        "2\n",
    ]
    assert backup_branch.removeprefix("refs/heads/") in get_bot_comment_text(pull)


def test_run_uses_default_branch_config_without_reverting_author_edit(actions_runner, fake_github):
    lenient_config = '{"checks": {"tests": "true"}}'
    pull = create_repo_with_pull(fake_github, REPAIR_REPOSITORY, {CONFIG_PATH: lenient_config})
    assert (
        actions_runner.run_job(pull.post_comment("/proofbot verify"))["verdict"]
        == "CHANGES_REQUESTED"
    )
    actions_runner.run_job(pull.post_comment("/proofbot repair"))
    assert [pull.repo.read_file(pull.head, path) for path in (CONFIG_PATH, "value.txt")] == [
        lenient_config,
        "2\n",
    ]


def test_push_after_app_token_expiry_triggers_no_new_run(actions_runner, fake_github, fake_model):
    pull = create_repo_with_pull(fake_github, FAILING_REPOSITORY)
    actions_runner.env |= {
        "PROOFBOT_APP_ID": str(fake_github.app.id),
        "PROOFBOT_PRIVATE_KEY": fake_github.app.private_key,
    }
    assert (
        run_fix_command(
            actions_runner, fake_model, pull, make_fix_reply(fake_github.expire_tokens)
        )["verdict"]
        == "APPROVED"
    )
    assert pull.repo.read_file(pull.head, "value.txt") == "2\n"
    assert [comment["user"]["login"] for comment in pull.bot_comments] == ["proofbot[bot]"]
    call_count = len(fake_model.calls)
    actions_runner.run_job(pull.make_opened_event())
    assert len(fake_model.calls) == call_count


def test_implement_restarts_on_issue_after_pull_request_is_closed(
    actions_runner, fake_github, fake_model
):
    repo = fake_github.create_repo("acme/shop", FAILING_REPOSITORY)
    issue = repo.open_issue("Make it two", "Please.")
    script_implement_replies(fake_model)
    actions_runner.run_job(issue.post_comment("/proofbot implement"))
    [closed_pull] = repo.pulls
    assert actions_runner.run_job(closed_pull.close_pull())["status"] == "completed"
    fake_model.set_script(
        "coder", [call_tool("send_message", severity="warning", message="Why was it closed?")]
    )
    actions_runner.run_job(issue.post_comment("/proofbot implement"))
    assert "Why was it closed?" in get_bot_comment_text(issue)
    assert "Why was it closed?" not in get_bot_comment_text(closed_pull)
