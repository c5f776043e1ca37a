import pytest

from bot.github.auth import StaticTokenProvider
from bot.github.client import GitHubClient
from bot.github.comments import CommentsApi
from bot.github.repository import GitHubRepository
from bot.github.site import GitHubEndpoints


@pytest.fixture
def repo(fake_github):
    long_text = "".join(f"{line_number}\n" for line_number in range(1, 61))
    return fake_github.create_repo("acme/shop", {"long.txt": long_text})


@pytest.fixture
def pull(repo):
    return repo.open_pull("feature", {"value.txt": "one\ntwo\n"})


@pytest.fixture
def recorded_delays():
    """The durations that the client would have slept for."""
    return []


@pytest.fixture
def repository(fake_github, repo, recorded_delays):
    endpoints = GitHubEndpoints(fake_github.url, fake_github.api_url, fake_github.graphql_url)
    token_provider = StaticTokenProvider(fake_github.actions_token)
    client = GitHubClient(endpoints, token_provider, recorded_delays.append)
    return GitHubRepository(client, repo.full_name)


@pytest.fixture
def comments_api(repository, pull):
    return CommentsApi(repository, pull.number)
