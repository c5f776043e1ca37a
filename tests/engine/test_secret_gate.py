"""When a `command` node with secrets needs a user's approval."""

import pytest

from bot.cancellation import CancellationError, CancellationToken
from bot.engine.nodes.command import SecretCommandStarted
from bot.engine.run import list_runs
from bot.journal.journal import Journal
from bot.storage.ref_store import RefStore
from bot.workspace.workspace import Workspace
from tests.support.actions_runner import create_repo_with_pull, make_recipe_file
from tests.support.local_runner import get_node_statuses, list_node_outputs
from tests.support.samples import (
    get_bot_comment_text,
    make_command,
    make_config,
    make_parallel,
    make_repeat,
    make_reported_finding,
    make_review,
    submit_approval,
    submit_rejection,
)

SECRET = "s3cret-for-the-gate"
CHECKS = {"lint": "true", "tests": "grep -qx 2 value.txt"}
VERIFY = {"type": "verify", "id": "checks"}
LINT = VERIFY | {"checks": ["lint"]}
DEPLOY = make_command("deploy", "echo deployed", secrets=["TOKEN"])
ON_FAILURE = {"when": {"verdict": "CHANGES_REQUESTED"}}
TEST_FAILURE_TEXT = "The check `tests` failed"

GATED_RECIPES = {
    "concurrent branch": [make_parallel("all", DEPLOY, VERIFY)],
    "named check in a loop": [
        make_repeat(VERIFY | {"checks": ["tests"]}, max_iterations=1, on_max_iterations="continue"),
        DEPLOY,
    ],
    "tree changed after a pass": [LINT, make_command("edit", "echo 3 > value.txt"), DEPLOY],
    "text of another node": [
        VERIFY,
        make_command("build", "echo tests"),
        DEPLOY | {"when": {"containsText": "tests"}},
    ],
    "failure path that verifies again": [
        {"type": "sequence", "id": "repair", "steps": [VERIFY, DEPLOY]} | ON_FAILURE
    ],
}
UNGATED_RECIPES = {
    "skipped and later verify": [
        VERIFY | {"id": "early", "when": {"containsText": "x"}},
        DEPLOY,
        VERIFY,
    ],
    "passing named check": [LINT, DEPLOY],
    "condition on the verdict": [VERIFY, DEPLOY | ON_FAILURE],
    "condition on the output": [
        VERIFY,
        {"type": "sequence", "id": "undo", "steps": [DEPLOY], "when": {"containsText": "failed"}},
    ],
}


@pytest.fixture
def runner(local_runner):
    local_runner.env["TOKEN"] = SECRET
    local_runner.commit_files({"value.txt": "1\n"} | make_config(checks=CHECKS, secrets=["TOKEN"]))
    return local_runner


@pytest.mark.parametrize("steps", GATED_RECIPES.values(), ids=GATED_RECIPES)
def test_secret_command_requests_approval_with_the_failure(runner, steps):
    [request] = runner.run_recipe(*steps).approval_requests
    assert TEST_FAILURE_TEXT in request.action


@pytest.mark.parametrize("steps", UNGATED_RECIPES.values(), ids=UNGATED_RECIPES)
def test_secret_command_runs_without_a_failed_prerequisite(runner, steps):
    assert list_node_outputs(runner.run_recipe(*steps), "deploy") == ["deployed\n"]


def test_secret_command_requests_approval_after_unverified_result(runner):
    runner.commit_files(make_config(checks={"tests": "no-such-program"}, secrets=["TOKEN"]))
    [request] = runner.run_recipe(VERIFY, DEPLOY).approval_requests
    assert "UNVERIFIED" in request.action


@pytest.mark.parametrize("is_rejected", [True, False])
def test_only_an_earlier_rejection_stops_secret_command(runner, fake_model, is_rejected):
    runner.run_git("checkout", "-qb", "feature")
    runner.commit_files({"value.txt": "2\n"})
    rejection = submit_rejection(make_reported_finding("Wrong value"))
    fake_model.set_script("review", [rejection if is_rejected else submit_approval()])
    steps = [make_review(), DEPLOY] if is_rejected else [VERIFY, DEPLOY, make_review()]
    assert runner.run_recipe(*steps).status == ("paused" if is_rejected else "completed")


@pytest.mark.parametrize(
    ("action", "expected_status", "expected_start_count"),
    [("approve", "completed", 2), ("deny", "skipped", 1)],
)
def test_interrupted_secret_command_waits_for_a_decision(
    runner, monkeypatch, action, expected_status, expected_start_count
):
    cancel = CancellationToken()
    runner.start_run(DEPLOY, make_command("next", "true"))
    with monkeypatch.context() as patch, pytest.raises(CancellationError):
        patch.setattr(Workspace, "mark_secret_exposed", lambda _: cancel.request_cancellation())
        runner.advance_run(cancel)
    [request] = runner.apply_control("resume").approval_requests
    assert "interrupted" in request.action

    statuses = get_node_statuses(runner.apply_control(action))
    assert statuses == {"deploy": expected_status, "next": "completed"}
    start_entries = runner.run_state.journal.list_entries(SecretCommandStarted)
    assert len(start_entries) == expected_start_count


def test_retry_after_merge_conflict_does_not_repeat_secret_command(runner):
    edits = [make_command(f"edit{value}", f"echo {value} > value.txt") for value in (3, 4)]
    assert runner.run_recipe(make_parallel("all", DEPLOY, *edits)).status == "failed"
    [request] = runner.apply_control("retry").approval_requests
    assert "earlier attempt" in request.action


def test_action_gates_secret_command_and_pushes_its_start(actions_runner, fake_github, monkeypatch):
    config = make_config(checks=CHECKS, secrets=["TOKEN"])
    files = {"value.txt": "1\n"} | config | make_recipe_file("ship", VERIFY, DEPLOY)
    pull = create_repo_with_pull(fake_github, files)
    actions_runner.env["TOKEN"] = SECRET
    assert actions_runner.run_job(pull.post_comment("/proofbot ship"))["status"] == "paused"
    assert TEST_FAILURE_TEXT in get_bot_comment_text(pull)

    pushed_start_counts = []

    def read_pushed_state(workspace):
        store = workspace._pack_archive._log.journal.store
        refs = store._encrypted_refs
        journal = Journal(RefStore(refs, str(pull.number), refs.fetch_refs(str(pull.number))))
        [run] = list_runs(journal)
        pushed_start_counts.append(len(journal.list_entries(SecretCommandStarted, run_id=run.id)))

    monkeypatch.setattr(Workspace, "mark_secret_exposed", read_pushed_state)
    assert actions_runner.run_job(pull.post_comment("/proofbot approve"))["status"] == "completed"
    assert pushed_start_counts == [1]
