import pytest

from bot.runtime.resources import HostResources, ensure_state_directory
from bot.runtime.topic_database import TopicDatabase
from tests.dashboard.samples import make_owner_client


@pytest.fixture
def topic_database(cli_process):
    return TopicDatabase(HostResources(ensure_state_directory(cli_process.env), cli_process.env))


@pytest.fixture
def owner_client(topic_database):
    return make_owner_client(topic_database)
