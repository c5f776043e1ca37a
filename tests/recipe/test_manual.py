"""Consistency of the docs on recipes, agents and the config with the code."""

import calendar
import json
import re
from pathlib import Path

import pytest

from bot.bots import load as bot_file
from bot.config import load as config_file
from bot.config.settings import Config
from bot.recipe import tree
from bot.recipe.agent_file import load as agent_file
from bot.recipe.catalog import list_agent_names
from bot.recipe.inputs import BUILTIN_INPUTS
from bot.recipe.validation import validate_repository
from tests.support.files import MemoryFiles

DOCS = Path(__file__).parents[2] / "docs"


def read_pages(*names):
    return "\n".join((DOCS / f"{name}.md").read_text(encoding="utf-8") for name in names)


def list_code_blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_pages(name), re.DOTALL | re.MULTILINE)


def iter_schema_terms(schema):
    """Yield the property names and enum values of `schema`."""
    if isinstance(schema, dict):
        yield from (*schema.get("properties", ()), *schema.get("enum", ()))
    if isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from iter_schema_terms(part)


def test_manual_examples_have_no_diagnostics():
    [config], [agent] = list_code_blocks("config", "yaml"), list_code_blocks("agents", "markdown")
    recipes = dict(enumerate(list_code_blocks("recipes", "yaml")))
    files = {f".github/proofbot/recipes/{index}.yaml": text for index, text in recipes.items()}
    files |= {config_file.CONFIG_PATH: config, ".github/proofbot/agents/a.md": agent}
    assert recipes
    assert validate_repository(MemoryFiles(files)) == []


@pytest.mark.parametrize(("name", "count"), [("verdicts", 2), ("sandbox", 1), ("models", 1)])
def test_config_examples_on_other_pages_are_valid(name, count):
    config_examples = list_code_blocks(name, "yaml")[:count]
    assert len(config_examples) == count
    for config_example in config_examples:
        assert validate_repository(MemoryFiles({config_file.CONFIG_PATH: config_example})) == []


@pytest.mark.parametrize(
    ("schema", "pages"),
    [
        (tree.SCHEMA_PATH, ["recipes"]),
        (config_file.SCHEMA_PATH, ["config"]),
        (agent_file.SCHEMA_PATH, ["agents", "recipes", "kiro"]),
        (bot_file.SCHEMA_PATH, ["bots"]),
    ],
)
def test_manual_documents_every_schema_term(schema, pages):
    documented_terms = set(
        re.findall(r"[\w$-]+", " ".join(re.findall(r"`+([^`]+)`+", read_pages(*pages))))
    )
    exempt_terms = {"$schema", *map(str.lower, calendar.day_name)}
    assert (
        set(iter_schema_terms(json.loads(schema.read_bytes()))) - documented_terms - exempt_terms
        == set()
    )


@pytest.mark.parametrize(
    ("name", "schemas"),
    [
        ("recipes", [tree.SCHEMA_PATH]),
        ("agents", [agent_file.SCHEMA_PATH]),
        ("config", [config_file.SCHEMA_PATH]),
    ],
)
def test_manual_tables_list_only_schema_keys(name, schemas):
    rows = "".join(re.findall(r"^\| key \|.*\n((?:\|.*\n)+)", read_pages(name), re.MULTILINE))
    documented_keys = {
        key for row in rows.splitlines() for key in re.findall("`(.+?)`", row.split("|")[1])
    }
    assert documented_keys
    assert documented_keys <= {
        term for path in schemas for term in iter_schema_terms(json.loads(path.read_bytes()))
    }


def test_manual_names_bundled_agents_and_builtin_inputs():
    names = [*list_agent_names(MemoryFiles()), *BUILTIN_INPUTS]
    assert [name for name in names if f"`{name}`" not in read_pages("recipes", "agents")] == []


def test_config_schema_defaults_match_config_defaults():
    def collect_defaults(schema):
        if "properties" not in schema:
            return schema.get("default")
        defaults_by_key = {
            key: collect_defaults(property_schema)
            for key, property_schema in schema["properties"].items()
        }
        return {key: value for key, value in defaults_by_key.items() if value is not None}

    schema_defaults = collect_defaults(json.loads(config_file.SCHEMA_PATH.read_bytes()))
    assert "model" in schema_defaults
    assert (
        config_file.load_config(MemoryFiles({config_file.CONFIG_PATH: schema_defaults})) == Config()
    )
