"""Tampering with Proofbot's state refs, which anyone with write access can change."""

import pytest

from tests.support.actions_runner import create_repo_with_pull, get_state_ref, make_recipe_file
from tests.support.fake_model import call_tool
from tests.support.samples import (
    FAILING_REPOSITORY,
    PASSING_REPOSITORY,
    get_bot_comment_text,
    get_check_conclusion,
    make_step,
)


def test_job_rejects_tampered_or_newer_state_without_overwriting(actions_runner, fake_github):
    pull = create_repo_with_pull(fake_github, PASSING_REPOSITORY)
    repo, ref = pull.repo, get_state_ref(pull)
    actions_runner.run_job(pull.post_comment("/proofbot status"))
    valid_commit = repo.list_refs()[ref]
    segment_path = next(
        entry.path
        for entry in repo.git.list_tree_entries(valid_commit)
        if entry.path.startswith("events-")
    )
    ciphertext = repo.git.read_blob(valid_commit, segment_path)
    changes = [
        ({segment_path: ciphertext[:-1] + bytes([ciphertext[-1] ^ 1])}, "cannot be opened"),
        ({segment_path: None}, "cannot be opened"),
        ({"head": ciphertext}, "cannot be opened"),
        ({"format": "2\n"}, "newer Proofbot"),
    ]
    for files, expected_error in changes:
        repo.git.run_git("update-ref", ref, valid_commit)
        altered_commit = repo.git.write_commit(ref, valid_commit, files, "Alter", "maintainer")
        actions_runner.run_job(pull.post_comment("/proofbot verify"), expected_error=expected_error)
        assert repo.list_refs()[ref] == altered_commit
        assert expected_error in get_bot_comment_text(pull)

    other_pull = repo.open_pull("other", {"value.txt": "4\n"})
    other_repo_pull = fake_github.create_repo("acme/other", PASSING_REPOSITORY).open_pull(
        "feature", {"value.txt": "4\n"}
    )
    for thread in (other_pull, other_repo_pull):
        thread.repo.git.run_git("fetch", str(repo.path), f"{valid_commit}:{get_state_ref(thread)}")
        actions_runner.run_job(
            thread.post_comment("/proofbot verify"), expected_error="cannot be opened"
        )
        assert not thread.repo.list_check_runs(thread.head)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_state_rollback_repeats_no_command_or_comment(
    actions_runner, fake_github, fake_model, is_deleted
):
    pull = create_repo_with_pull(
        fake_github, FAILING_REPOSITORY | make_recipe_file("one", make_step("one"))
    )
    repo, ref = pull.repo, get_state_ref(pull)
    fake_model.set_script("one", [call_tool("send_message", severity="warning", message="Which?")])
    actions_runner.run_job(pull.post_comment("/proofbot one"))
    older_commit = repo.list_refs()[ref]
    override_event = pull.post_comment(f"/proofbot status\n/proofbot override Urgent {pull.head}")
    pull.post_comment("/proofbot tell This one")
    actions_runner.run_job(override_event)
    call_count = len(fake_model.calls)

    repo.git.run_git("update-ref", *(["-d", ref] if is_deleted else [ref, older_commit]))
    pull.push_files({"value.txt": "4\n"})
    actions_runner.run_job(override_event)
    assert len(fake_model.calls) == call_count
    assert get_check_conclusion(repo, pull.head) is None
    assert get_bot_comment_text(pull).count("proofbot:answer") == 1
    assert get_bot_comment_text(pull).count("are not executed again") == 1
    outputs = actions_runner.run_job(pull.post_comment("/proofbot verify"))
    assert outputs["verdict"] == "CHANGES_REQUESTED"
