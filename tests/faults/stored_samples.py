"""Generates a sample of each stored format: `python -m tests.faults.stored_samples`.

The samples represent data that released versions stored. If one can no longer be loaded, write a
migration: do not regenerate the sample.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from tests.bots.samples import LocalBotDriver, make_bot_file
from tests.support.actions_runner import ActionsRunner, create_repo_with_pull, make_recipe_file
from tests.support.fake_model import FakeModel, call_bash
from tests.support.github import FakeGitHub
from tests.support.local_runner import LocalRunner
from tests.support.samples import (
    PASSING_REPOSITORY,
    call_send_message,
    make_reported_finding,
    make_review,
    make_step,
    submit_approval,
)

SAMPLES_DIRECTORY = Path(__file__).with_name("samples")
# Replaces the checkout's path in the samples.
CHECKOUT_PLACEHOLDER = "/sample/checkout"
MEMORY_TEXT = "We ship on Thursdays"
# Uses the pull request's number, because the fake GitHub's URL differs on each run.
WATCH_NODE = {
    "type": "watch",
    "id": "wait",
    "handler": "github-pr",
    "config": {"url": "{{pr_number}}"},
}
RESPOND_STEP = make_step("respond", "{{wait.output}}", agent="wf-pr-responder")


def script_sample_replies(fake_model):
    fake_model.set_script(
        "code",
        [
            call_bash("echo 2 >> value.txt"),
            call_send_message("warning", "More?"),
            call_bash(">more"),
        ],
    )
    fake_model.set_script(
        "reviewer", [submit_approval(make_reported_finding("A detail", severity="minor"))]
    )


def copy_database(source_path, target_path, old_checkout, new_checkout):
    """Copy a SQLite database, replacing the path `old_checkout` with `new_checkout`."""
    with closing(sqlite3.connect(f"file:{source_path}?mode=ro", uri=True)) as source:
        dump = "\n".join(source.iterdump()).replace(str(old_checkout), str(new_checkout))
    with closing(sqlite3.connect(target_path)) as target:
        target.executescript(f"PRAGMA page_size = 1024; {dump}")


def _write_database_sample(local_runner):
    local_runner.commit_files(PASSING_REPOSITORY | make_bot_file())
    assert local_runner.run_recipe(make_step("code"), make_review()).status == "paused"
    LocalBotDriver(local_runner).execute_bot_command("remember", MEMORY_TEXT)
    copy_database(
        local_runner.state_directory / "proofbot.db",
        SAMPLES_DIRECTORY / "proofbot.db",
        local_runner.checkout,
        CHECKOUT_PLACEHOLDER,
    )
    local_runner.run_git(
        "bundle", "create", "--quiet", str(SAMPLES_DIRECTORY / "checkout.bundle"), "main"
    )


def _write_encrypted_state_sample(actions_runner, fake_github):
    pull = create_repo_with_pull(
        fake_github,
        PASSING_REPOSITORY
        | make_recipe_file("keep", make_review(), WATCH_NODE, RESPOND_STEP, make_review("again")),
    )
    assert actions_runner.run_job(pull.post_comment("/proofbot keep"))["status"] == "waiting"
    pull.repo.git.run_git("bundle", "create", str(SAMPLES_DIRECTORY / "sealed.bundle"), "--all")


def _write_all_samples(root):
    for name in ("proofbot.db", "checkout.bundle", "sealed.bundle"):
        (SAMPLES_DIRECTORY / name).unlink()
    (root / "github").mkdir()
    with closing(FakeModel()) as fake_model, closing(FakeGitHub(root / "github")) as fake_github:
        script_sample_replies(fake_model)
        _write_database_sample(LocalRunner(root, fake_model))
        _write_encrypted_state_sample(ActionsRunner(root, fake_github, fake_model), fake_github)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        _write_all_samples(Path(directory).resolve())
