"""Builds the plans that contain a `configure` node. Recipe files cannot declare that node."""

from contextlib import suppress

from bot.agents.prompts import render_prompt
from bot.config.load import load_config
from bot.config.settings import Config
from bot.document.file_source import FileSource
from bot.errors import InputError
from bot.recipe.agent import Agent
from bot.recipe.model_ids import resolve_model_id
from bot.recipe.nodes import ConfigureNode, Recipe, StepNode
from bot.recipe.plan import Plan

SETUP_RECIPE = "setup"
SETUP_DESCRIPTION = "Detects and proves a config, and opens a pull request with it."
REPAIR_AGENT = "config-repairer"
MAX_PROPOSALS = 6


def build_setup_plan(files: FileSource, *, overwrite: bool, has_model: bool) -> Plan:
    """Return the plan that proposes a config. An existing one supplies the model and budget."""
    existing_config = Config()
    with suppress(InputError):  # The proposal may be the replacement of an invalid config.
        existing_config = load_config(files)
    config = Config(model=existing_config.model, budget=existing_config.budget)
    agent = Agent(
        REPAIR_AGENT, render_prompt("config-repair", max_proposals=MAX_PROPOSALS), access=("read",)
    )
    model = resolve_model_id(config.model, existing_config) or config.model
    repair_step = StepNode(id="repair", agent=agent.name, prompt=(), model=model)
    node = ConfigureNode(
        id="configure", overwrite=overwrite, repair_step=repair_step if has_model else None
    )
    return Plan(Recipe(SETUP_RECIPE, (node,)), config, {agent.name: agent} if has_model else {})


def build_proof_plan(config: Config) -> Plan:
    """Return the plan that proves `config`, and fails unless it is proved."""
    return Plan(Recipe("prove", (ConfigureNode(id="prove", proves_existing=True),)), config)


def find_configure_node(plan: Plan) -> ConfigureNode | None:
    return next((node for node in plan.recipe.steps if isinstance(node, ConfigureNode)), None)
