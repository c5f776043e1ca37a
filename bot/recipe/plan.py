"""The repository data that a run loads at its start and stores in its journal."""

from collections.abc import Iterable

from msgspec import Struct

from bot.config.settings import Config
from bot.recipe.agent import Agent
from bot.recipe.nodes import Node, Recipe, StepNode, walk_nodes


class Plan(Struct, frozen=True):
    """A recipe, the config and the agents that its steps use. Guidance maps file paths to text."""

    recipe: Recipe
    config: Config
    agents: dict[str, Agent] = {}
    guidance: dict[str, str] = {}
    review_guidance: dict[str, str] = {}

    @property
    def needs_model(self) -> bool:
        return bool(self.agents)

    @property
    def includes_review(self) -> bool:
        return self.has_code_reviewer(self.recipe.steps)

    def has_code_reviewer(self, nodes: Iterable[Node]) -> bool:
        steps = (node for node in walk_nodes(nodes) if isinstance(node, StepNode))
        return any(self.agents[step.agent].role == "code-reviewer" for step in steps)
