import pytest

from tests.proof.samples import SHOP_FILES


@pytest.fixture
def shop_checkout(local_runner):
    local_runner.commit_files(SHOP_FILES)
    return local_runner
