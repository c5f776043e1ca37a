"""Factories for custom agent files."""

from bot.recipe.catalog import load_agent
from tests.support.files import MemoryFiles

AGENT_PATH = ".kiro/agents/custom.json"


def make_agent_repository(files=None, **keys):
    return MemoryFiles({AGENT_PATH: {"prompt": "Help.", "tools": ["*"]} | keys} | (files or {}))


def make_agent(files=None, **keys):
    return load_agent("custom", make_agent_repository(files, **keys))


def make_permission_rules(*rules):
    """Return an agent's `permissions` for (capability, effect, match, exclude) tuples."""
    keys = ("capability", "effect", "match", "exclude")
    return {"permissions": {"rules": [dict(zip(keys, rule, strict=False)) for rule in rules]}}
