"""Registers the shared fixtures, marks integration tests, and makes Hypothesis deterministic."""

import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.fixtures", "tests.support.in_process_cli"]

# As in `bot.cli.main`: most objects come from imports, and scanning them slows every test.
gc.set_threshold(100_000)

# The executable that tests start as a subprocess.
os.environ.setdefault("PROOFBOT", str(Path(sys.executable).with_name("proofbot")))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A test that uses none of these but starts a process or a server needs an explicit marker.
INTEGRATION_FIXTURES = {
    "cli_process",
    "fake_github",
    "fake_model",
    "harness",
    "postgres_url",
    "sandbox_directories",
    "start_process",
    "stub_server",
    "workspace_factory",
}


def pytest_itemcollected(item):
    if INTEGRATION_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.integration)
