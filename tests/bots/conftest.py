import pytest

from tests.bots.samples import LocalBotDriver


@pytest.fixture
def local_bot(local_runner):
    return LocalBotDriver(local_runner)
