"""`/proofbot setup` on the App."""

from tests.proof.samples import CONFIG_PATH, SHOP_FILES
from tests.support.samples import get_bot_comment_text


def test_setup_opens_pull_request_with_config(make_app_server, fake_github):
    repo = fake_github.create_repo("acme/shop", SHOP_FILES)
    issue = repo.open_issue("Set up", "")
    app = make_app_server()
    app.deliver_event(issue.post_comment("/proofbot setup"))
    app.start_worker().wait_until_idle()
    [pull] = repo.pulls
    assert "unittest" in repo.git.run_git_text("show", f"{pull.head}:{CONFIG_PATH}")
    assert f"/pull/{pull.number}" in get_bot_comment_text(issue)
