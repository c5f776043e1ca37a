"""The App's state follows a repository's id, and not its name."""

import pytest
import sqlalchemy as sa

from bot.errors import ProofbotError
from bot.server.job_keys import build_polling_job
from tests.dashboard.samples import make_owner_client
from tests.support.samples import (
    PASSING_REPOSITORY,
    get_check_conclusion,
    make_reported_finding,
    submit_approval,
    submit_rejection,
)

CHANGED_FILES = {"value.txt": "2\n"}


@pytest.fixture
def repo(fake_github):
    return fake_github.create_repo("acme/shop", PASSING_REPOSITORY)


@pytest.fixture
def pull(repo):
    return repo.open_pull("feature", CHANGED_FILES)


@pytest.fixture
def app_with_finding(make_app_server, fake_model, pull):
    finding = make_reported_finding("Wrong value", reproduce="grep -qx 1 value.txt")
    fake_model.set_script("reviewer", [submit_rejection(finding)])
    app = make_app_server()
    app.deliver_event(pull.make_opened_event())
    app.start_worker().wait_until_idle()
    fake_model.set_script("reviewer", [submit_approval()])
    return app


def execute_sql(app, *statements):
    with app.server_context.database.begin_transaction() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


def test_finding_follows_renamed_repository_and_not_its_name(
    app_with_finding, fake_github, repo, pull
):
    app = app_with_finding
    repo.rename_repo("store")
    new_repo = fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
    new_pull = new_repo.open_pull("feature", CHANGED_FILES)
    app.deliver_event(new_pull.make_opened_event())
    app.deliver_event(pull.push_files({"other.txt": "1\n"}))
    app.wait_until_idle()

    assert get_check_conclusion(repo, pull.head) == "failure"
    assert get_check_conclusion(new_repo, new_pull.head) == "success"
    topic_database = app.server_context.topic_database
    keys = [run.repository for run in topic_database.run_index.list_recent_runs(9)]
    assert sorted(keys) == ["acme/shop", "acme/shop", f"acme/shop~{new_repo.id}"]
    assert "acme/store" in make_owner_client(topic_database).get("/runs").text


def test_finding_in_released_schema_survives_rename(app_with_finding, make_app_server, repo, pull):
    app_with_finding.stop_worker()
    execute_sql(
        app_with_finding,
        "DROP TABLE repositories",
        "UPDATE alembic_version SET version_num = '0001'",
    )
    app = make_app_server()
    repo.rename_repo("store")
    app.deliver_event(pull.push_files({"other.txt": "1\n"}))
    app.start_worker().wait_until_idle()
    assert get_check_conclusion(repo, pull.head) == "failure"


def test_access_check_follows_id_when_name_is_reused(make_app_server, fake_github, repo, pull):
    app = make_app_server()
    app.deliver_event(pull.make_opened_event())
    repo.rename_repo("store")
    new_repo = fake_github.create_repo("acme/shop", PASSING_REPOSITORY)
    app.deliver_event(new_repo.open_pull("feature", CHANGED_FILES).make_opened_event())
    assert app.server_context.open_repository("acme/shop").full_name == "acme/store"


def test_late_webhook_does_not_restore_old_name(make_app_server, repo, pull):
    app, late_event = make_app_server(), pull.post_comment("Before the rename.")
    app.deliver_event(pull.make_opened_event())
    repo.rename_repo("store")
    app.deliver_event(pull.post_comment("After the rename."))
    app.deliver_event(late_event)
    assert app.server_context.open_repository("acme/shop").full_name == "acme/store"


def test_poll_detects_rename_without_webhook(make_app_server, repo, pull):
    app = make_app_server()
    app.deliver_event(pull.post_comment("Not a command."))
    app.start_worker().wait_until_idle()
    repo.rename_repo("store")
    app.server_context.job_queue.schedule_job(build_polling_job("acme/shop"))
    app.wait_until_idle()
    assert app.server_context.repository_registry.get_record("acme/shop").name == "acme/store"


def test_repository_does_not_inherit_migrated_state_that_is_older(make_app_server, repo, pull):
    app = make_app_server()
    execute_sql(app, "INSERT INTO repositories VALUES ('acme/shop', 'acme/shop', NULL, NULL, 0, 1)")
    with pytest.raises(ProofbotError, match="was created after"):
        app.server_context.has_write_access("acme/shop", "maintainer")
    app.deliver_event(pull.make_opened_event())
    assert list(app.queued_jobs) == [f"webhooks/acme/shop~{repo.id}"]
