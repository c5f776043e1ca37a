"""A project that needs no installation, with its test command in a CI workflow."""

import json

from tests.environment.projects import build_workflow
from tests.support.fake_model import call_tool

TEST_COMMAND = "python3 -m unittest tests"
CONFIG_PATH = ".github/proofbot.yml"


def make_test_file(*assertions):
    methods = "".join(
        f"    def test_{index}(self):\n        assert {assertion}\n"
        for index, assertion in enumerate(assertions)
    )
    return {"tests.py": f"import os, unittest, shop\nclass Shop(unittest.TestCase):\n{methods}"}


def call_propose_config(**settings):
    return call_tool("propose_config", config=json.dumps(settings))


SHOP_FILES = {
    ".gitignore": "__pycache__/\n",
    "shop.py": "TOTAL = 3\n",
    **make_test_file("shop.TOTAL == 3"),
    **build_workflow(TEST_COMMAND),
}
