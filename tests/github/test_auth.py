import time

import pytest

from bot.errors import InputError
from bot.github.auth import TOKEN_REFRESH_INTERVAL_SEC, GitHubApp, StaticTokenProvider
from bot.github.comments import CommentsApi
from bot.github.errors import GitHubError
from bot.github.site import GitHubEndpoints
from bot.masking import MASK, mask_secrets


@pytest.fixture
def app(fake_github, site):
    return GitHubApp(site, str(fake_github.app.id), fake_github.app.private_key)


def count_token_requests(fake_github):
    return sum(request.path.endswith("/access_tokens") for request in fake_github.requests)


@pytest.mark.parametrize(
    ("server_url", "api_url", "graphql_url"),
    [
        ("", "https://api.github.com", "https://api.github.com/graphql"),
        ("https://a.ghe.com", "https://api.a.ghe.com", "https://api.a.ghe.com/graphql"),
        ("https://git.test/", "https://git.test/api/v3", "https://git.test/api/graphql"),
    ],
)
def test_endpoints_are_derived_from_server_url(server_url, api_url, graphql_url):
    site = GitHubEndpoints.from_environment({"GITHUB_SERVER_URL": server_url})
    assert site.api_url == api_url
    assert site.graphql_url == graphql_url


def test_invalid_github_setting_is_named_in_error():
    with pytest.raises(InputError, match="GITHUB_API_URL"):
        GitHubEndpoints.from_environment({"GITHUB_API_URL": "git.test"})
    with pytest.raises(InputError, match="GITHUB_TOKEN"):
        StaticTokenProvider(" ")
    with pytest.raises(InputError, match="private key"):
        GitHubApp(GitHubEndpoints.from_environment({}), "1", "this-is-no-pem")


def test_client_reports_login_for_each_token_type(fake_github, connect, app):
    assert connect().client.login == "github-actions[bot]"
    assert not fake_github.requests
    assert connect(fake_github.create_user_token("maintainer")).client.login == "maintainer"
    assert connect(app.get_token_provider("acme/shop")).client.login == "proofbot[bot]"
    assert connect(app.get_token_provider("acme/shop").get_token()).client.login == "proofbot[bot]"
    assert app.owner == "maintainer"


def test_installation_token_is_masked_and_limited_to_one_repository(fake_github, connect, app):
    fake_github.create_repo("acme/other", {"a": "a"})
    provider = app.get_token_provider("acme/other", fake_github.app.installation_id)
    assert mask_secrets(provider.get_token()) == MASK
    assert len(fake_github.requests) == 1
    with pytest.raises(GitHubError, match="not accessible"):
        connect(provider).create_pull_request("work", "main", "Title", "", "pull", draft=False)


def test_installation_token_is_renewed_after_401_or_refresh_interval(
    fake_github, connect, app, pull
):
    provider = app.get_token_provider("acme/shop")
    conversation = CommentsApi(connect(provider), 1)
    conversation.post_comment("first", "One")
    fake_github.expire_tokens()
    conversation.post_comment("second", "Two")
    assert count_token_requests(fake_github) == 2
    assert len(pull.comments) == 2
    with pytest.MonkeyPatch.context() as patch:
        refresh_at = time.time() + TOKEN_REFRESH_INTERVAL_SEC
        patch.setattr("bot.github.auth.time", type("Clock", (), {"time": lambda: refresh_at}))
        provider.get_token()
    assert count_token_requests(fake_github) == 3


def test_token_provider_raises_if_app_is_not_installed(app):
    with pytest.raises(GitHubError, match="not installed on acme/absent"):
        app.get_token_provider("acme/absent").get_token()
