import os

import pytest

from tests.model.stub_server import StubHttpServer


@pytest.fixture(autouse=True)
def _clear_host_credentials(monkeypatch, tmp_path):
    """Clear the variables and the home directory that the SDK would read credentials from."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AWS_", "GOOGLE_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def stub_server():
    with StubHttpServer() as server:
        yield server
        server.shutdown()
