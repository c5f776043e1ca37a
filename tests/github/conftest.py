import pytest

from bot.github.auth import StaticTokenProvider
from bot.github.client import GitHubClient
from bot.github.comments import CommentsApi
from bot.github.repository import GitHubRepository
from bot.github.site import GitHubEndpoints


@pytest.fixture
def site(fake_github):
    return GitHubEndpoints(fake_github.url, fake_github.api_url, fake_github.graphql_url)


@pytest.fixture
def repo(fake_github):
    return fake_github.create_repo(
        "acme/shop", {"long.txt": "".join(f"{number}\n" for number in range(1, 61))}
    )


@pytest.fixture
def pull(repo):
    return repo.open_pull("feature", {"value.txt": "one\ntwo\n"})


@pytest.fixture
def recorded_delays():
    """Return the list in which a client records its delays instead of sleeping."""
    return []


@pytest.fixture
def connect(fake_github, site, repo, recorded_delays):
    """Return a function that opens the repository with a new client, like a new job."""

    def open_with_token(token=fake_github.actions_token):
        provider = StaticTokenProvider(token) if isinstance(token, str) else token
        client = GitHubClient(site, provider, recorded_delays.append)
        return GitHubRepository(client, repo.full_name)

    return open_with_token


@pytest.fixture
def repository(connect):
    return connect()


@pytest.fixture
def conversation(repository, pull):
    return CommentsApi(repository, pull.number)
